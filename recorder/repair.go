package recorder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/leftout"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// Repair names the time of one target that [Recorder.Accept] or [Recorder.Void] works on.
type Repair struct {
	Target string
	// The time is [Since, Until).
	Since, Until time.Time
	// Note is stored as the detail of each event.
	Note string
	// DryRun returns the events, or the error of a closed month, and changes nothing.
	DryRun bool
}

// Accept counts the tokens that opening and switched events in the time left
// out, as far as no target can have counted them already. It returns an accepted
// event for each. Repeating it changes nothing.
func (r Recorder) Accept(ctx context.Context, repair Repair) ([]store.Event, error) {
	return r.repair(ctx, repair, accept)
}

// Void takes the usage in the time out, and dismisses the events in it that
// left tokens out. It returns a voided event, or none if nothing was left to do.
func (r Recorder) Void(ctx context.Context, repair Repair) ([]store.Event, error) {
	return r.repair(ctx, repair, void)
}

// repairFunc changes a target's intervals, given its events in the repair's time, and returns the events to add.
type repairFunc func(tx *store.Tx, t *store.Target, repair Repair, events []store.Event) ([]store.Event, error)

var errRollBack = errors.New("nothing is to be stored")

func (r Recorder) repair(ctx context.Context, repair Repair, change repairFunc) (added []store.Event, err error) {
	sinceMs, untilMs := repair.Since.UnixMilli(), repair.Until.UnixMilli()
	edit := r.DB.Edit
	if repair.DryRun {
		edit = r.DB.Rehearse
	}
	err = edit(ctx, func(tx *store.Tx) error {
		// Make the rows final first, or a later tick could withdraw tokens from them again.
		if err := editHistories(tx, repair.Target, func(h *stitch.History) { h.SettleBefore(untilMs) }); err != nil {
			return err
		}
		t, err := tx.Target(repair.Target)
		if err != nil {
			return err
		}
		events, err := tx.AppendEvents(nil, t, sinceMs, untilMs)
		if err != nil {
			return err
		}
		if added, err = change(tx, t, repair, events); err != nil {
			return err
		}
		if len(added) == 0 {
			return errRollBack
		}
		// An event goes with the history that it changed, should that be imported again.
		for _, e := range added {
			if err := tx.Save(t, store.Batch{Imported: isImported(t, e.FromMs), Events: []store.Event{e}}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil && !errors.Is(err, errRollBack) {
		return nil, err
	}
	return added, nil
}

// isImported reports whether a time lies in a target's imported history.
func isImported(t *store.Target, atMs int64) bool { return atMs <= t.Imported.LastAttemptMs }

func accept(tx *store.Tx, t *store.Target, repair Repair, events []store.Event) (accepted []store.Event, err error) {
	for _, leftOut := range openLeftOut(t, events) {
		when := time.UnixMilli(leftOut.FromMs).In(repair.Since.Location()).Format(time.DateTime)
		if leftOut.Shared {
			return nil, fmt.Errorf("the tokens left out at %s come from several processes at one address, and may be counted already; "+
				"choose a time without them, or dismiss them with `tokrec db void`", when)
		}
		e, err := stitch.Uncounted(tx, t, leftOut)
		if err != nil {
			return nil, fmt.Errorf("cannot count the tokens left out at %s: %w", when, err)
		}
		e.Kind = store.Accepted
		e.Detail = repair.Note
		if held := leftOut.PromptTokens + leftOut.GenerationTokens - e.PromptTokens - e.GenerationTokens; held > 0 && repair.Note == "" {
			e.Detail = plain.Count(held, "more token") + " may have been counted before, from an earlier reading of that process"
		}
		err = tx.Replace(t, isImported(t, e.FromMs), e.FromMs, e.FromMs, func(rows []store.Interval) ([]store.Interval, error) {
			return stitch.Accept(rows, e)
		})
		if err != nil {
			return nil, fmt.Errorf("cannot count the tokens left out at %s: %w", when, err)
		}
		// The next event's marks are read from the stored target.
		if err := tx.Save(t, store.Batch{}); err != nil {
			return nil, err
		}
		accepted = append(accepted, e)
	}
	return accepted, nil
}

// openLeftOut returns the opening and switched events that left tokens out, and that nobody has accepted or voided.
func openLeftOut(t *store.Target, events []store.Event) []store.Event {
	return slices.DeleteFunc(leftout.Events(t, events), func(e store.Event) bool {
		return e.Kind != store.Opening && e.Kind != store.Switched || !leftout.HasTokens(e)
	})
}

func void(tx *store.Tx, t *store.Target, repair Repair, events []store.Event) ([]store.Event, error) {
	// What is recorded later is not voided, so the event ends with the history.
	e := store.Event{
		Kind: store.Voided, Detail: repair.Note, CachedTokens: store.Unknown, Requests: store.Unknown,
		FromMs:  max(repair.Since.UnixMilli(), t.Span().FirstAttemptMs),
		UntilMs: min(repair.Until.UnixMilli(), t.Span().LastAttemptMs+1),
	}
	if e.FromMs >= e.UntilMs {
		return nil, nil
	}
	for _, imported := range []bool{true, false} {
		err := tx.Replace(t, imported, e.FromMs, e.UntilMs, func(rows []store.Interval) ([]store.Interval, error) {
			return stitch.Void(rows, &e), nil
		})
		if err != nil {
			return nil, err
		}
	}
	if e.PromptTokens+e.GenerationTokens == 0 && e.Requests <= 0 && len(openLeftOut(t, events)) == 0 {
		return nil, nil
	}
	return []store.Event{e}, nil
}
