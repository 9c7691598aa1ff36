package backlog

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/intervals"
	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/recorder/internal/requestlog/llamalog"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// Finish stores the rest, with the undated requests at the first reading, and settles the opening balances.
// log has read the lines, if there were any. It returns the sum of the rows that this import has stored.
func (i *Import) Finish(log *llamalog.Parser) (store.Interval, error) {
	i.endRow()
	// Imported rows are known again only by their times.
	mayBeStored := i.rowStart.IsZero() && i.target.Imported != store.Span{}
	if len(i.undated.Usages) > 0 && (!i.HasCursor || mayBeStored) {
		return i.stored, errors.New("its lines have no times, so those from before its first reading cannot be told from those that are counted; " +
			"`tokrec db accept` counts its opening balance instead")
	}
	for _, opening := range i.openings { // `db accept` needs a row for any rest
		i.undated.Add(requestlog.Request{Model: opening.Model, Continuation: true, CachedUnknown: true})
	}
	for _, row := range i.rowsOf(&i.undated, i.endMs-1, i.endMs) {
		intervals.MarkEstimated(&row)
		i.rows = append(i.rows, row)
	}
	if i.requests > 0 || len(i.rows) > 0 {
		i.commit(log)
	}
	return i.stored, i.err
}

// commit stores the rows that the history lacks. With the last rows comes the whole log, and the history ends.
func (i *Import) commit(whole *llamalog.Parser) {
	rows := i.rows
	i.rows = nil
	if i.err != nil {
		return
	}
	i.err = i.DB.Edit(i.Context, func(tx *store.Tx) error {
		t, err := tx.Target(i.target.Name)
		if err != nil || IsDone(t) {
			return err
		}
		t.Live.FirstCountedMs = i.endMs // so that the two histories meet, even if the live one has no rows yet
		span := &t.Imported
		batch := store.Batch{Imported: true}
		batch.Intervals = slices.DeleteFunc(rows, func(row store.Interval) bool { return row.EndMs <= span.LastAttemptMs })
		for _, row := range batch.Intervals {
			span.FirstAttemptMs = cmp.Or(span.FirstAttemptMs, row.StartMs)
			span.FirstCountedMs = cmp.Or(span.FirstCountedMs, row.StartMs)
			span.LastAttemptMs = row.EndMs
			i.stored.StartMs = cmp.Or(i.stored.StartMs, row.StartMs)
			for field := range (row.Known & store.CountFields()).All() {
				i.stored.Add(field, row.Values[field])
			}
		}
		if whole != nil {
			span.LastAttemptMs = i.endMs
			batch.Events = i.events(whole, span.FirstCountedMs)
		}
		span.LastReadingMs = span.LastAttemptMs
		if err := tx.Save(t, batch); err != nil || whole == nil {
			return err
		}
		live, err := i.claimOpenings(tx)
		if err != nil {
			return err
		}
		return live.Save(tx)
	})
}

// claimOpenings enters the opening balances in the index of processes, so that no
// other import counts them again. It returns the history to save for that.
func (i *Import) claimOpenings(tx *store.Tx) (*stitch.History, error) {
	stored, err := tx.Target(i.target.Name)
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
	for _, opening := range i.openings {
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

// events settles each opening balance. What the log lacks of one, as after a
// rotation, becomes the opening balance of the imported history, which begins at startMs.
func (i *Import) events(log *llamalog.Parser, startMs int64) (events []store.Event) {
	for _, opening := range i.openings {
		if rest := unlogged(log, opening); rest.Sum() > 0 {
			events = append(events, store.Event{
				Kind: store.Opening, FromMs: startMs, UntilMs: startMs, Model: opening.Model, Detail: "it was served before the log's first line",
				PromptTokens: rest.Prompt, CachedTokens: store.Unknown, GenerationTokens: rest.Generation, Requests: store.Unknown,
			})
		}
		opening.Kind = store.Accepted
		opening.Detail = "counted from the log"
		events = append(events, opening)
	}
	if log.Suppressed {
		events = append(events, requestlog.LostEvent(startMs, i.endMs, "journald has suppressed lines of the log"))
	}
	return events
}

// unlogged returns what an opening balance has beyond the log of its process. The ticks count the requests that were still open.
func unlogged(log *llamalog.Parser, opening store.Event) requestlog.Tokens {
	counted := requestlog.Tokens{Prompt: opening.PromptTokens - max(opening.CachedTokens, 0), Generation: opening.GenerationTokens}
	name := ""
	if slices.ContainsFunc(log.Tally.Usages, func(u *requestlog.Usage) bool { return u.Model == opening.Model }) {
		name = opening.Model // that of a router
	}
	check, _, _ := requestlog.CrossCheck{}.Log(&log.Tally, name, nil)
	check, _ = check.Compare(requestlog.Counters{Rise: counted, Step: counted.RoundingSteps(), OpenPromptTokens: log.Open()[name].PromptTokens}, true)
	return check.Suspected
}
