package book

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
func (b Book) noteRuns(parts []Part, rows []store.Interval) {
	for i := range rows {
		if !slices.ContainsFunc(parts, func(p Part) bool { return p.Model == rows[i].Model && p.Source != nil }) {
			continue // no reading says what served it
		}
		now, isNewProcess, hasSeveral := runOf(parts, rows[i].Model)
		at := slices.IndexFunc(b.Runs, func(r run) bool { return r.Model == now.Model })
		switch {
		case at < 0 && now.Version == "" && now.ModelFile == "" && !hasSeveral:
			continue // its restart events say as much
		case at < 0:
			b.Runs = append(b.Runs, now)
		case b.Runs[at] != now || isNewProcess && !hasSeveral:
			b.Runs[at] = now
		default:
			continue
		}
		b.Batch.Events = append(b.Batch.Events, store.Event{
			Kind: store.Run, FromMs: rows[i].StartMs, UntilMs: rows[i].StartMs,
			Model: now.Model, Version: now.Version, ModelFile: now.ModelFile,
		})
	}
}

// runOf returns what a model's sources run in this tick, whether one of their processes is new, and whether they are several.
func runOf(parts []Part, model string) (_ run, isNewProcess, hasSeveral bool) {
	var versions, modelFiles []string
	for i := range parts {
		if p := &parts[i]; p.Model == model && p.Source != nil {
			version, modelFile := p.Source.Runs()
			versions = addToSortedSet(versions, version)
			modelFiles = addToSortedSet(modelFiles, modelFile)
			isNewProcess = isNewProcess || p.IsNewProcess
			hasSeveral = hasSeveral || p.HasSiblings
		}
	}
	return run{model, strings.Join(versions, ", "), strings.Join(modelFiles, ", ")}, isNewProcess, hasSeveral
}

// addToSortedSet adds a text to a sorted set, unless it is empty.
func addToSortedSet(sorted []string, text string) []string {
	at, found := slices.BinarySearch(sorted, text)
	if found || text == "" {
		return sorted
	}
	return slices.Insert(sorted, at, text)
}
