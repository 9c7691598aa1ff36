package stitch

import (
	"slices"
	"strings"

	"github.com/tokrec/tokrec/store"
)

// run is what a model's sources ran at its last run event.
type run struct {
	Model     string `json:"model"`
	Version   string `json:"version,omitempty"`
	ModelFile string `json:"model_file,omitempty"`
}

// noteRuns adds a run event for each row that begins a process or, where a model
// has several, a time in which they run something else than before.
func (h *History) noteRuns(t *tick, rows []store.Interval) {
	for i := range rows {
		if !slices.ContainsFunc(t.parts, func(p part) bool { return p.Model == rows[i].Model && p.source != nil }) {
			continue // no reading says what served it
		}
		now, isNewProcess := runOf(t, rows[i].Model)
		hasSeveral := t.replicas > 1 || t.sourcesByModel[now.Model] > 1
		at := slices.IndexFunc(h.Runs, func(r run) bool { return r.Model == now.Model })
		switch {
		case at < 0 && now.Version == "" && now.ModelFile == "" && !hasSeveral:
			continue // its restart events say as much
		case at < 0:
			h.Runs = append(h.Runs, now)
		case h.Runs[at] != now || isNewProcess && !hasSeveral:
			h.Runs[at] = now
		default:
			continue
		}
		h.Batch.Events = append(h.Batch.Events, store.Event{
			Kind: store.Run, FromMs: rows[i].StartMs, UntilMs: rows[i].StartMs,
			Model: now.Model, Version: now.Version, ModelFile: now.ModelFile,
		})
	}
}

// runOf returns what a model's sources run in this tick, and whether one of their processes is new.
func runOf(t *tick, model string) (_ run, isNewProcess bool) {
	var versions, modelFiles []string
	for i := range t.parts {
		if p := &t.parts[i]; p.Model == model && p.source != nil {
			versions = addToSortedSet(versions, p.source.Version)
			modelFiles = addToSortedSet(modelFiles, p.source.ModelFile)
			isNewProcess = isNewProcess || p.isNewProcess
		}
	}
	return run{model, strings.Join(versions, ", "), strings.Join(modelFiles, ", ")}, isNewProcess
}

// addToSortedSet adds a text to a sorted set, unless it is empty.
func addToSortedSet(sorted []string, text string) []string {
	at, found := slices.BinarySearch(sorted, text)
	if found || text == "" {
		return sorted
	}
	return slices.Insert(sorted, at, text)
}
