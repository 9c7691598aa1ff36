package recorder

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/counters"
	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/logged"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/requestlog/follow"
	"github.com/tokrec/tokrec/recorder/internal/requestlog/llamalog"
	"github.com/tokrec/tokrec/recorder/internal/requestlog/llamaswap"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// logState is what is kept of a target's log between ticks. It is stored in the tick's transaction.
type logState struct {
	Path string `json:"path,omitempty"`
	// NamedMs is the clock's time when a run was last given the log.
	NamedMs int64 `json:"named_ms,omitempty"`
	// Cursor is nil until the log has been read.
	Cursor *follow.Cursor `json:"cursor,omitempty"`
	Parser llamalog.State `json:"parser,omitzero"`
	// Missing says that the file did not exist at the last try, and has never been read.
	Missing bool `json:"missing,omitempty"`
	WasRead bool `json:"was_read,omitempty"`
	// LacksCounters is that of the last reading.
	LacksCounters bool `json:"lacks_counters,omitempty"`
	// Break is why the log has lost lines, until it has been whole for a tick.
	Break breakCause `json:"break,omitempty"`
	// ReadsWithoutGrowth counts the latest readings of Ollama after which its log had not grown.
	ReadsWithoutGrowth int `json:"still_reads,omitempty"`
	// Activity is the cursor in the records of the llama-swap at Address.
	Address  string            `json:"address,omitempty"`
	Activity *llamaswap.Cursor `json:"activity,omitempty"`
	// First and FirstActivity are the first cursors, if nothing had been counted
	// before them. What lies before them is for [Recorder.ImportLog].
	First         *follow.Cursor    `json:"first,omitempty"`
	FirstActivity *llamaswap.Cursor `json:"first_activity,omitempty"`
}

// decodeLogState returns a blank state for one that cannot be read, so that the log begins again at its end.
func decodeLogState(stored []byte) (state logState) {
	if json.Unmarshal(stored, &state) != nil {
		return logState{}
	}
	return state
}

// readLog adds the server's request records to run.observation. The pipeline calls
// it after the answers are fetched and before they are stitched, and ctx ends at
// the target's timeout. The function returned gets the result of the stitching.
func (run *targetRun) readLog(ctx context.Context) (afterStitch func(stitch.TickResult)) {
	state := decodeLogState(run.history.Log)
	read := run.readRecords(ctx, &state)
	run.observation.Logged = read
	run.history.Log = nil
	return func(result stitch.TickResult) {
		if read == nil {
			return
		}
		switch {
		case result.IsLogged:
		case read.Problem != "":
			// The counters have taken over, so the lines after the cursor must never be counted.
			state.Cursor = nil
		case hasCountedReading(result):
			state.Parser.PromptsWereCounted()
		}
		run.history.Log, _ = json.Marshal(state) // numbers and strings always encode
	}
}

// readRecords returns nil for a target that has no request records to read.
func (run *targetRun) readRecords(ctx context.Context, state *logState) *logged.Read {
	if run.input.Saved != nil {
		return nil
	}
	if run.observation.HasReplicas {
		run.observation.WhyUncounted = whyReplicasAreUncounted(run.observation.Answers)
		return nil
	}

	if run.input.Log != "" || state.Path != "" {
		readWithoutMetrics(&run.observation.Answers[0])
	}
	reading := firstReading(run.observation.Answers[0])
	engineName := run.engineName(reading)
	quirks := engine.QuirksOf(engineName)
	if reading != nil {
		state.LacksCounters = reading.LacksCounters
	}
	state.LacksCounters = state.LacksCounters || quirks.Usage != engine.FromCounters
	path := cmp.Or(run.input.Log, run.rememberedLog(*state))
	if run.input.Log != "" && reading != nil && !quirks.HasLog {
		run.problems.Raise(problem.LogIgnored, engineName+" needs none; remove `log` from the config")
	}
	switch {
	case run.observation.Answers[0].IsMerged():
		if run.input.Log != "" {
			run.problems.Raise(problem.LogIgnored, "its address shows several servers; make each a target of its own")
		}
		return nil
	case quirks.Usage == engine.FromActivity:
		return run.readActivity(ctx, state, reading != nil)
	case engineName != "" && !quirks.HasLog:
		return nil
	case quirks.Usage == engine.FromLog && reading != nil && (path == "" || isOllamaTooOld(reading.Version)):
		run.observation.WhyUncounted = whyOllamaIsUncounted(reading.Version, path != "")
		return nil
	case path == "" && state.Path != "":
		run.problems.Raise(problem.UsageSourceChanged, "ticks no longer give its log, so usage comes from its counters again; "+
			"if that is a mistake, add `--log "+plain.Quoted(state.Path)+"` to the schedule, or set `log` in the config")
		return nil
	case path == "":
		return nil
	}
	return run.readLines(ctx, state, path, quirks.Usage == engine.FromLog)
}

// readWithoutMetrics gives a reading to each llama.cpp in an answer that was
// started without --metrics, since its log is enough.
func readWithoutMetrics(answer *observed.Answer) {
	up := observed.Status{State: store.Up}
	if answer.WithoutMetrics != nil {
		answer.Sources = []observed.Source{{Status: answer.Status}}
		answer.Status = up
	}
	for i, source := range answer.Sources {
		if source.WithoutMetrics != nil {
			answer.Sources[i] = observed.Source{Name: source.Name, Status: up, Reading: source.WithoutMetrics}
		}
	}
}

func whyReplicasAreUncounted(answers []observed.Answer) string {
	for _, answer := range answers {
		if reading := firstReading(answer); reading != nil && reading.LacksCounters {
			return reading.Engine + " has no token counters, so its usage as a replica is unknown; make each server a target of its own"
		}
	}
	return ""
}

func firstReading(answer observed.Answer) *observed.Reading {
	for _, source := range answer.Sources {
		if source.Reading != nil {
			return source.Reading
		}
	}
	return nil
}

// engineName returns the engine that answered, or else the last that did, or "".
func (run *targetRun) engineName(reading *observed.Reading) string {
	switch {
	case reading != nil:
		return reading.Engine
	case run.observation.Answers[0].Router: // with no model loaded
		return ""
	}
	return run.history.Target.Engine
}

func hasCountedReading(result stitch.TickResult) bool {
	for _, source := range result.Sources {
		if source.Verdict != counters.NoReading && source.Verdict != counters.Opened {
			return true
		}
	}
	return false
}

// rememberedLog returns the log that the target's ticks are given, for a run
// between them that is not: a probe, or a `record` typed by hand. Once a tick
// with the log is overdue, the log is taken to have been removed, if the engine
// has counters to go back to.
func (run *targetRun) rememberedLog(state logState) string {
	isOverdue := store.Overdue(run.observation.AtMs-state.NamedMs, run.history.Target.UsualGapMs)
	if isOverdue && !run.observation.Manual && !state.LacksCounters {
		return ""
	}
	return state.Path
}
