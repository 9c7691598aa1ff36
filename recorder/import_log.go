package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/backlog"
	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/recorder/internal/requestlog/follow"
	"github.com/tokrec/tokrec/recorder/internal/requestlog/llamalog"
	"github.com/tokrec/tokrec/recorder/internal/requestlog/llamaswap"
	"github.com/tokrec/tokrec/store"
)

// ErrNoLog is the error of [Recorder.ImportLog] for a target whose ticks read no request records.
var ErrNoLog = errors.New("no tick has read a log of it; give it one, as with `tokrec record NAME --log FILE`")

// LogImport is what [Recorder.ImportLog] has added.
type LogImport struct {
	Target                                                 string
	Requests, PromptTokens, CachedTokens, GenerationTokens int64
	// EstimatedTokens are those whose time or kind the log does not give.
	EstimatedTokens int64
	// From is the start of the first row, and zero if none was added.
	From time.Time
}

// ImportLog counts what a target's log, or llama-swap's records, held before its
// first reading, in place of its opening balance. A run that is interrupted can
// be repeated, and a repeat after a whole one adds nothing. progress may be nil.
func (r Recorder) ImportLog(ctx context.Context, target Target, progress func(requests int64)) (LogImport, error) {
	runs, err := r.newRuns([]Target{target})
	if err != nil {
		return LogImport{}, err
	}
	defer closeRuns(runs)
	run := runs[0]
	stored, err := run.importLog(ctx, progress)
	if err != nil {
		return LogImport{}, fmt.Errorf("cannot import the log of %s: %w", plain.Text(cmp.Or(run.input.Name, target.Address)), err)
	}
	imported := LogImport{
		Target: run.input.Name, Requests: stored.Values[store.Requests], CachedTokens: stored.Values[store.CachedTokens],
		PromptTokens:     stored.Values[store.UncachedTokens] + stored.Values[store.CachedTokens],
		GenerationTokens: stored.Values[store.GenerationTokens], EstimatedTokens: stored.Values[store.EstimatedTokens],
	}
	if imported.Requests > 0 {
		imported.From = time.UnixMilli(stored.StartMs)
	}
	return imported, nil
}

func (run *targetRun) importLog(ctx context.Context, progress func(requests int64)) (stored store.Interval, err error) {
	var state logState
	var isDone bool
	requests := &backlog.Import{Context: ctx, DB: run.recorder.DB, Progress: progress}
	err = run.recorder.DB.View(ctx, func(tx *store.Tx) (err error) {
		if err := load(tx, []*targetRun{run}); err != nil || run.outcome.Err != nil {
			return cmp.Or(err, run.outcome.Err)
		}
		state = decodeLogState(run.history.Log)
		if state.Cursor == nil && state.Activity == nil {
			return ErrNoLog
		}
		isDone = backlog.IsDone(run.history.Target)
		if isDone {
			return nil
		}
		if run.history.LeavesAProcessToAnother() {
			return errors.New("another target reads its server, and it would count twice; import the log of that one, which `tokrec status` names")
		}
		requests.HasCursor = state.First != nil || state.FirstActivity != nil
		return requests.Load(tx, run.history.Target)
	})
	if err != nil || isDone {
		return stored, err
	}

	parser := llamalog.Parser{Dates: requests, LacksCounters: state.LacksCounters}
	if state.Parser.Ollama != nil {
		parser.ExpectOllama()
	}
	if state.Activity != nil {
		err = run.readActivityHistory(ctx, state.FirstActivity, requests)
	} else {
		err = follow.History(ctx, state.Path, state.First, parser.Line)
	}
	if err != nil {
		return stored, err
	}
	return requests.Finish(&parser)
}

func (run *targetRun) readActivityHistory(ctx context.Context, until *llamaswap.Cursor, requests *backlog.Import) error {
	client, err := run.clients.get(run.input.address)
	if err != nil {
		return err
	}
	server := llamaswap.Server{HTTP: client.HTTP, URL: client.Address.BaseURL(), PageTimeout: run.input.timeout()}
	return server.History(ctx, until, func(request requestlog.Request, at time.Time) {
		requests.SetTime(at)
		requests.Add(request, true)
	})
}

// refuseOpeningOfLog returns an error for an opening balance that [Recorder.ImportLog] can count better.
func refuseOpeningOfLog(tx *store.Tx, t *store.Target, e store.Event) error {
	if e.Kind != store.Opening || e.FromMs != t.Live.FirstCountedMs || t.Imported != (store.Span{}) {
		return nil
	}
	history, err := loadHistory(tx, t.Name)
	if err != nil || decodeLogState(history.Log).First == nil {
		return err
	}
	return fmt.Errorf("the opening balance of %s lacks the requests and cached tokens that its log has; count those with `tokrec import --log-of %s`",
		plain.Text(t.Name), plain.Quoted(t.Name))
}
