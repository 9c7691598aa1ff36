package stitch

import (
	"errors"
	"slices"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// loadImportedEnd returns where a target's imported history ends.
func loadImportedEnd(tx *store.Tx, t *store.Target) (importedEnd, error) {
	marks, err := importedMarks(tx, t)
	end := importedEnd{ReadMs: t.Imported.LastReadingMs}
	for i, m := range marks {
		if i == 0 || m.Totals.tokens() < end.Tokens {
			end.Tokens = m.Totals.tokens()
		}
	}
	return end, err
}

// importedMarks returns the counters of the processes that a target's imported history ends with.
func importedMarks(tx *store.Tx, t *store.Target) (marks []mark, err error) {
	h, err := LoadImported(tx, t)
	if err != nil {
		return nil, err
	}
	for _, s := range h.Sources {
		if s.ReadMs != 0 && !s.Unlisted {
			marks = append(marks, s.mark())
		}
	}
	if len(marks) > 0 || t.Imported.LastReadingMs == 0 {
		return marks, nil
	}
	// Format 1 kept no state for an import, but each row has its line's counters.
	var last store.Interval
	_, err = tx.ImportedHistory(t, func(row *store.Interval) {
		if row.EndMs >= last.EndMs {
			last = *row
		}
	})
	return []mark{{ReadMs: last.EndMs, Totals: totals{
		{Field: store.UncachedTokens, Value: last.Value(store.ShownPromptTokens)},
		{Field: store.GenerationTokens, Value: last.Value(store.ShownGenerationTokens)},
		{Field: store.Requests, Value: last.Value(store.ShownRequests)},
	}}}, err
}

// Uncounted returns an opening or switched event of a target with its tokens
// reduced to those that no target can have counted: the part above every mark
// and imported line that may be of the same process.
func Uncounted(tx *store.Tx, target *store.Target, e store.Event) (store.Event, error) {
	own, err := Load(nil, target)
	if err != nil {
		return e, err
	}
	followsSalvage := own.SalvagedMs != 0 && e.FromMs > own.SalvagedMs
	if e.Kind == store.Opening && followsSalvage && observed.ParseIdentity(e.Process).StartedMs <= own.SalvagedMs {
		return e, errors.New("a salvage has lost how far their process was counted, so most of them may be counted already; " +
			"choose a time without them, or dismiss them with `tokrec db void`")
	}
	var counted store.Event
	for _, name := range tx.Names() {
		t, err := tx.Target(name)
		if err != nil {
			return e, err
		}
		marks, err := marksThatMayHold(tx, t, own, e)
		if err != nil {
			return e, err
		}
		for _, m := range marks {
			counted.PromptTokens = max(counted.PromptTokens, m.PromptTokens)
			counted.CachedTokens = max(counted.CachedTokens, m.CachedTokens)
			counted.GenerationTokens = max(counted.GenerationTokens, m.GenerationTokens)
			counted.Requests = max(counted.Requests, m.Requests)
		}
	}
	above := func(shown, counted int64) int64 {
		if shown == store.Unknown {
			return shown
		}
		return max(shown-counted, 0)
	}
	e.PromptTokens = above(e.PromptTokens, counted.PromptTokens)
	e.CachedTokens = min(above(e.CachedTokens, counted.CachedTokens), e.PromptTokens)
	e.GenerationTokens = above(e.GenerationTokens, counted.GenerationTokens)
	e.Requests = above(e.Requests, counted.Requests)
	return e, nil
}

// marksThatMayHold returns, as events, the counters up to which t has counted a
// process that may be the event's. own is the history that has the event.
func marksThatMayHold(tx *store.Tx, t *store.Target, own *History, e store.Event) (counted []store.Event, err error) {
	isOwn := t.Name == own.Target.Name
	live, err := Load(nil, t)
	if err != nil {
		return nil, err
	}
	identity := observed.ParseIdentity(e.Process)
	// consider takes a mark by its identity. With none to go by, it takes one that
	// the event's counters could have grown from, if the mark is a candidate.
	consider := func(m mark, promptIncludesCached, isCandidate bool) {
		shown := m.counters(e.Model, promptIncludesCached)
		mayBeSame := isCandidate && shown.PromptTokens <= e.PromptTokens && shown.GenerationTokens <= e.GenerationTokens
		if m.Identity.Known() && identity.Known() {
			// Servers are often started together, so a start time has its tolerance only within one source.
			mayBeSame = m.Identity == identity || isOwn && !own.HasReplicas && e.Source == "" && m.Identity.Same(identity)
		} else if identity.StartedMs > m.ReadMs {
			mayBeSame = false
		}
		if mayBeSame {
			counted = append(counted, shown)
		}
	}
	for _, s := range live.Sources {
		sharesAddress := s.Address != "" && len(own.sourcesAt(s.Address)) > 0
		for i, m := range slices.Concat(s.Marks, []mark{s.mark()}) {
			isLast := i == len(s.Marks)
			wasLeft := m.Released || isLast && (s.Unlisted || t.Retired)
			// A later mark of another target shows that it has been reading this process too.
			if m.ReadMs < e.FromMs || !isOwn && isLast && m.Identity.Known() && !s.hasReleased(m.Identity) {
				consider(m, s.PromptIncludesCached, wasLeft || isOwn || sharesAddress)
			}
		}
	}
	if !isOwn || t.Imported.LastReadingMs >= e.FromMs {
		return counted, nil
	}
	marks, err := importedMarks(tx, t)
	for _, m := range marks {
		consider(m, true, true)
	}
	return counted, err
}

func (s *source) hasReleased(identity observed.Identity) bool {
	return slices.ContainsFunc(s.Marks, func(m mark) bool { return m.Released && m.Identity.Same(identity) })
}

// counters returns the mark's totals for a model, in the form that events have them.
func (m *mark) counters(model string, promptIncludesCached bool) store.Event {
	own := slices.DeleteFunc(slices.Clone(m.Totals), func(c observed.Counter) bool { return c.Model != "" && c.Model != model })
	e := store.Event{
		PromptTokens: own.field(store.UncachedTokens), CachedTokens: own.field(store.CachedTokens),
		GenerationTokens: own.field(store.GenerationTokens), Requests: own.field(store.Requests),
	}
	if !promptIncludesCached {
		e.PromptTokens += e.CachedTokens
	}
	return e
}
