package backlog

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tokrec/tokrec/internal/leftout"
	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// Target is what an import needs to know of the first reading.
type Target struct {
	Name string
	// FirstMs is the start of the live history.
	FirstMs int64
	// HasCursor says that the requests will end where the ticks' begin. Otherwise only their times tell.
	HasCursor bool

	// model and modelFile are what a single server ran then.
	model, modelFile string
	// openings are the opening balances that nobody has settled.
	openings []store.Event
	// hasHistory says that some rows are imported already.
	hasHistory bool
}

// LoadTarget returns a target's first reading, or why nothing can be imported before it.
func LoadTarget(tx *store.Tx, t *store.Target, hasCursor bool) (Target, error) {
	target := Target{Name: t.Name, FirstMs: t.Live.FirstCountedMs, HasCursor: hasCursor, hasHistory: t.Imported != store.Span{}}
	events, err := tx.AppendEvents(nil, t, target.FirstMs, target.FirstMs+1)
	switch {
	case err != nil:
		return target, err
	case target.FirstMs == 0:
		return target, errors.New("it has had no reading yet; start it, and run `tokrec record` first")
	case len(t.Importer) > 0:
		return target, errors.New("its earlier history has been imported from another source, and would count twice")
	case slices.ContainsFunc(events, func(e store.Event) bool { return e.Kind == store.Accepted }):
		return target, errors.New("its opening balance has been counted with `tokrec db accept`, and would count twice")
	}
	target.openings = slices.DeleteFunc(leftout.Events(events), func(e store.Event) bool { return e.Kind != store.Opening || !leftout.HasTokens(e) })
	if len(t.Models) > 0 {
		target.model = t.Models[0]
	}
	if at := slices.IndexFunc(events, func(e store.Event) bool { return e.Kind == store.Run }); at >= 0 {
		target.model = events[at].Model
		target.modelFile = events[at].ModelFile
	}
	_, err = target.claimOpenings(tx)
	return target, err
}

// claimOpenings enters the opening balances in the index of processes, so that no
// other import counts them again. It returns the history to save for that.
func (t Target) claimOpenings(tx *store.Tx) (*stitch.History, error) {
	stored, err := tx.Target(t.Name)
	if err != nil {
		return nil, err
	}
	live, err := stitch.Load(tx, stored)
	if err == nil {
		err = stitch.ShareIndex(tx, live)
	}
	if err != nil {
		return nil, err
	}
	for _, opening := range t.openings {
		uncounted, err := live.Accept(opening)
		if err != nil {
			return nil, err
		}
		if uncounted.PromptTokens < opening.PromptTokens || uncounted.GenerationTokens < opening.GenerationTokens {
			return nil, errors.New("another target has counted some of that server's history, which would count twice")
		}
	}
	return live, nil
}

// modelOf returns the name under which usage is stored. A single server's log names only the model's file.
func (t Target) modelOf(usage *requestlog.Usage) string {
	if usage.ModelFile != "" && t.modelFile != "" && usage.ModelFile != t.modelFile {
		return usage.ModelFile
	}
	return cmp.Or(usage.Model, t.model, t.Name)
}

// Whole is what a log showed as a whole. It is zero for records that have no counters beside them.
type Whole struct {
	Tally requestlog.Tally
	// Open are the requests that were running at its end, which the ticks count.
	Open map[string]requestlog.Open
	// Suppressed says that journald has left lines out.
	Suppressed bool
}

// Finish stores the rest, with the undated requests at the first reading, and settles the opening balances.
func (i *Import) Finish(whole Whole) error {
	if err := context.Cause(i.ctx); err != nil {
		return err
	}
	if !i.rowStart.IsZero() {
		i.dated.Merge(&i.undated)
		i.undated = requestlog.Tally{}
	}
	i.endRow()
	if len(i.undated.Usages) > 0 && (!i.target.HasCursor || i.target.hasHistory) {
		return errors.New("its lines have no times, so those from before its first reading cannot be told from those that are counted; " +
			"`tokrec db accept` counts its opening balance instead")
	}
	for _, opening := range i.target.openings { // `db accept` needs a row for any rest
		i.undated.Add(requestlog.Request{Model: opening.Model, Continuation: true, CachedUnknown: true})
	}
	for _, row := range i.rowsOf(&i.undated, i.target.FirstMs-1, i.target.FirstMs) {
		row.Values[store.EstimatedTokens] = row.Values[store.UncachedTokens] + row.Values[store.CachedTokens] + row.Values[store.GenerationTokens]
		i.rows = append(i.rows, row)
	}
	if i.requests == 0 && len(i.rows) == 0 {
		return nil
	}
	return cmp.Or(context.Cause(i.ctx), i.commit(&ending{i.target, whole}))
}

// ending gives the events that are stored with the last rows.
type ending struct {
	Target
	Whole
}

// events settles each opening balance. What the log lacks of one, as after a
// rotation, becomes the opening balance of the imported history, which begins at startMs.
func (e *ending) events(startMs int64) (events []store.Event) {
	for _, opening := range e.openings {
		if rest := e.unlogged(opening); rest.Sum() > 0 {
			events = append(events, store.Event{
				Kind: store.Opening, FromMs: startMs, UntilMs: startMs, Model: opening.Model, Detail: "it was served before the log's first line",
				PromptTokens: rest.Prompt, CachedTokens: store.Unknown, GenerationTokens: rest.Generation, Requests: store.Unknown,
			})
		}
		opening.Kind = store.Accepted
		opening.Detail = "counted from the log"
		events = append(events, opening)
	}
	if e.Suppressed {
		events = append(events, store.Event{
			Kind: store.Lost, FromMs: startMs, UntilMs: e.FirstMs, Detail: "journald has suppressed lines of the log",
			PromptTokens: store.Unknown, CachedTokens: store.Unknown, GenerationTokens: store.Unknown, Requests: store.Unknown,
		})
	}
	return events
}

// unlogged returns what an opening balance has beyond the log of its process.
func (e *ending) unlogged(opening store.Event) requestlog.Tokens {
	counted := requestlog.Tokens{Prompt: opening.PromptTokens - max(opening.CachedTokens, 0), Generation: opening.GenerationTokens}
	name := ""
	if slices.ContainsFunc(e.Tally.Usages, func(u *requestlog.Usage) bool { return u.Model == opening.Model }) {
		name = opening.Model // that of a router
	}
	check, _, _ := requestlog.CrossCheck{}.Log(&e.Tally, name, nil)
	check, _ = check.Compare(requestlog.Counters{Rise: counted, Step: counted.RoundingSteps(), OpenPromptTokens: e.Open[name].PromptTokens}, true)
	return check.Suspected
}
