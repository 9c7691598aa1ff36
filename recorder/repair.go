package recorder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/leftout"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/recorder/internal/book"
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
	return r.repair(ctx, repair, (*repairer).accept)
}

// Void takes the usage in the time out, and dismisses the events in it that
// left tokens out. It returns a voided event, or none if nothing was left to do.
func (r Recorder) Void(ctx context.Context, repair Repair) ([]store.Event, error) {
	return r.repair(ctx, repair, (*repairer).void)
}

// repairer is a repair within its transaction.
type repairer struct {
	Repair
	tx     *store.Tx
	target *store.Target
	// histories are the target's, and events those in the repair's time.
	histories []*stitch.History
	events    []store.Event
}

var errRollBack = errors.New("nothing is to be stored")

// repair runs change, which edits the target's rows and returns the events to add.
func (r Recorder) repair(ctx context.Context, repair Repair, change func(*repairer) ([]store.Event, error)) (added []store.Event, err error) {
	sinceMs, untilMs := repair.Since.UnixMilli(), repair.Until.UnixMilli()
	edit := r.DB.Edit
	if repair.DryRun {
		edit = r.DB.Rehearse
	}
	err = edit(ctx, func(tx *store.Tx) error {
		histories, err := loadHistories(tx, repair.Target)
		if err != nil {
			return err
		}
		// The events and rows that still wait are stored first, so that no later tick changes them again.
		for _, h := range histories {
			h.SettleBefore(untilMs)
		}
		if err := saveHistories(tx, histories); err != nil {
			return err
		}
		work := &repairer{Repair: repair, tx: tx, target: histories[0].Target, histories: histories}
		if work.events, err = tx.AppendEvents(nil, work.target, sinceMs, untilMs); err != nil {
			return err
		}
		if added, err = change(work); err != nil {
			return err
		}
		if len(added) == 0 {
			return errRollBack
		}
		// An event goes with the history that it changed, should that be imported again.
		for _, e := range added {
			batch := &work.historyAt(e.FromMs).Batch
			batch.Events = append(batch.Events, e)
		}
		return saveHistories(tx, histories)
	})
	if err != nil && !errors.Is(err, errRollBack) {
		return nil, err
	}
	return added, nil
}

// historyAt returns the history in which a time lies.
func (r *repairer) historyAt(atMs int64) *stitch.History {
	if atMs <= r.target.Imported.LastAttemptMs {
		return r.histories[0]
	}
	return r.histories[len(r.histories)-1]
}

func (r *repairer) accept() (accepted []store.Event, err error) {
	if err := stitch.ShareIndex(r.tx, r.histories...); err != nil {
		return nil, err
	}
	for _, leftOut := range leftout.Events(r.events) {
		if leftOut.Kind != store.Opening && leftOut.Kind != store.Switched || !leftout.HasTokens(leftOut) {
			continue
		}
		if err := refuseOpeningOfLog(r.tx, r.target, leftOut); err != nil {
			return nil, err
		}
		e, err := r.acceptEvent(leftOut)
		if err != nil {
			when := time.UnixMilli(leftOut.FromMs).In(r.Since.Location()).Format(time.DateTime)
			return nil, fmt.Errorf("cannot count the tokens left out at %s: %w", when, err)
		}
		accepted = append(accepted, e)
	}
	return accepted, nil
}

func (r *repairer) acceptEvent(leftOut store.Event) (store.Event, error) {
	if leftOut.Shared {
		return leftOut, errors.New("they come from several processes at one address, and may be counted already; " +
			"choose a time without them, or dismiss them with `tokrec db void`")
	}
	e, err := r.historyAt(leftOut.FromMs).Accept(leftOut)
	if err != nil {
		return e, err
	}
	e.Kind = store.Accepted
	e.Detail = r.Note
	if held := leftOut.PromptTokens + leftOut.GenerationTokens - e.PromptTokens - e.GenerationTokens; held > 0 && r.Note == "" {
		e.Detail = plain.Count(held, "more token") + " may have been counted before, from an earlier reading of that process"
	}
	var isAdded bool
	err = r.tx.EditIntervals(r.target, timerange.Range{FromMs: e.FromMs, UntilMs: e.FromMs + 1}, func(rows []store.Interval) []store.Interval {
		isAdded = isAdded || book.Accept(rows, e)
		return rows
	})
	if err == nil && !isAdded {
		err = fmt.Errorf("the reading of %s that left them out is no longer stored", e.Model)
	}
	return e, err
}

func (r *repairer) void() ([]store.Event, error) {
	// What is recorded later is not voided, so the event ends with the history.
	span := r.target.Span()
	window := timerange.Range{FromMs: r.Since.UnixMilli(), UntilMs: r.Until.UnixMilli()}.
		Within(timerange.Range{FromMs: span.FirstAttemptMs, UntilMs: span.LastAttemptMs + 1})
	if window.Ms() == 0 {
		return nil, nil
	}
	e := store.Event{Kind: store.Voided, FromMs: window.FromMs, UntilMs: window.UntilMs, Detail: r.Note, CachedTokens: store.Unknown, Requests: store.Unknown}
	err := r.tx.EditIntervals(r.target, window, func(rows []store.Interval) []store.Interval { return book.Void(rows, &e) })
	if err != nil {
		return nil, err
	}
	for _, h := range r.histories {
		h.Processes.ReleaseAccepted(window.FromMs, window.UntilMs)
	}
	dismissesAny := slices.ContainsFunc(leftout.Events(r.events), func(open store.Event) bool {
		return open.Kind == store.Unusual || (open.Kind == store.Opening || open.Kind == store.Switched) && leftout.HasTokens(open)
	})
	if e.PromptTokens+e.GenerationTokens == 0 && e.Requests <= 0 && !dismissesAny {
		return nil, nil
	}
	// The users of that time would otherwise be given the rest of their day's tokens.
	voided := timerange.Range{FromMs: r.Since.UnixMilli(), UntilMs: r.Until.UnixMilli()}
	isVoided := func(w *store.Weight) bool { return w.Target == r.target.Name && w.Range().Within(voided) == w.Range() }
	return []store.Event{e}, r.tx.DeleteWeights(voided, isVoided)
}
