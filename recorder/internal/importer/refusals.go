package importer

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/leftout"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/returns"
	"github.com/tokrec/tokrec/store"
)

// FormatTime writes a time for a message, so that a flag reads it back to the millisecond.
func FormatTime(timeMs int64) string { return time.UnixMilli(timeMs).UTC().Format(time.RFC3339Nano) }

// CheckCanAddUntil refuses new history that ends at a time if `db accept` has counted the
// target's opening balance, since that balance may hold the same tokens.
func (h *History) CheckCanAddUntil(lastMs int64) error {
	t := h.Target()
	openedMs := t.Live.FirstCountedMs
	if openedMs == 0 {
		return nil
	}
	events, err := h.tx.AppendEvents(nil, t, openedMs, openedMs+1)
	if err != nil {
		return err
	}
	isVoided := slices.ContainsFunc(events, func(e store.Event) bool { return e.Kind == store.Voided && e.UntilMs > openedMs })
	mayRepeat := slices.ContainsFunc(events, func(e store.Event) bool {
		return e.Kind == store.Accepted && leftout.HasTokens(e) && observed.ParseIdentity(e.Process).StartedMs <= lastMs
	})
	if isVoided || !mayRepeat {
		return nil
	}
	return fmt.Errorf("the opening balance of %s was accepted, and the imported history may hold the same tokens; "+
		"first take the balance out with `tokrec db void --target %s --since %s --until %s --yes`",
		t.Name, plain.Quoted(t.Name), FormatTime(openedMs), FormatTime(openedMs+1))
}

// CheckCanReplaceFrom refuses a replacement that begins at a time if the history has tokens
// from before it. A source drops its old data, so the ledger may have the only copy.
func (h *History) CheckCanReplaceFrom(firstMs int64) error {
	t := h.Target()
	firstMs = min(firstMs, t.Imported.LastAttemptMs+1)
	var tokens int64
	_, err := h.tx.ImportedBetween(t, 0, firstMs, func(i *store.Interval) {
		tokens += i.Values[store.UncachedTokens] + i.Values[store.CachedTokens] + i.Values[store.GenerationTokens]
	})
	if err != nil || tokens == 0 {
		return err
	}
	return fmt.Errorf("--replace would lose %s of %s from before %s, which this import lacks; "+
		"import everything from %s on, or first give that time up with `tokrec db forget --target %s --before %s --yes`",
		plain.Count(tokens, "token"), t.Name, FormatTime(firstMs),
		FormatTime(t.Imported.FirstAttemptMs), plain.Quoted(t.Name), FormatTime(firstMs))
}

// FlagReturns gives the stored part of a time an unusual event, unless it has that event already. The caller saves the history.
func (h *History) FlagReturns(source string, during timerange.Range) error {
	t := h.Target()
	stored := during.Within(timerange.Range{FromMs: t.Imported.FirstAttemptMs, UntilMs: t.Imported.LastAttemptMs})
	if stored.Ms() == 0 {
		return nil
	}
	events, err := h.tx.AppendEvents(nil, t, stored.FromMs, math.MaxInt64)
	flag := returns.Event(source, stored)
	if !slices.Contains(events, flag) {
		h.stitched.Batch.Events = append(h.stitched.Batch.Events, flag)
	}
	return err
}
