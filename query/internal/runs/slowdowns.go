package runs

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

const (
	// leastLoss is the share of its decode speed that a model must lose. Smaller changes come with the prompts' lengths.
	leastLoss = 0.2
	// leastTokens is how many tokens a run must have generated for its speed to be compared.
	leastTokens = 1000
	// lookBack bounds how much of the earlier run is read.
	lookBack = 14 * 24 * time.Hour
)

// Slowdown is a run that was slower than the one before, of a model that has not recovered since.
type Slowdown struct {
	*Run
	// Loss is the share of the decode speed that was lost.
	Loss float64
	// Change is the new version or model file. It is empty after a plain restart.
	Change string
}

// Slowdowns returns, for each of a target's models, the first slowdown that began at or after a time.
func Slowdowns(tx *store.Tx, target *store.Target, sinceMs int64) (found []Slowdown, _ error) {
	all, err := since(tx, target, sinceMs-lookBack.Milliseconds(), false)
	byModel := map[string][]*Run{}
	for _, run := range all {
		if run.withProbes.Counts.Of(store.GenerationTokens) >= leastTokens && run.Speed(tally.DecodeTokensPerSecond) != nil {
			byModel[run.Model] = append(byModel[run.Model], run)
		}
	}
	for _, run := range all {
		own := byModel[run.Model]
		at := slices.Index(own, run)
		if at < 1 || run.FromMs < sinceMs {
			continue
		}
		before := own[at-1]
		// A run begins with the first reading after an import too, though nothing has changed.
		if importedMs := target.Imported.LastAttemptMs; before.UntilMs <= importedMs && run.FromMs >= importedMs {
			continue
		}
		slowdown := Slowdown{Run: run, Loss: run.lossAgainst(before), Change: run.changeFrom(before)}
		mayBeLoad := slowdown.Change == "" && run.hasOverlaps()
		if min(slowdown.Loss, own[len(own)-1].lossAgainst(before)) >= leastLoss && !mayBeLoad {
			found = append(found, slowdown)
			delete(byModel, run.Model)
		}
	}
	return found, err
}

func (r *Run) lossAgainst(before *Run) float64 {
	return 1 - *r.Speed(tally.DecodeTokensPerSecond) / *before.Speed(tally.DecodeTokensPerSecond)
}

// changeFrom goes only by what the earlier run is known to have had.
func (r *Run) changeFrom(before *Run) string {
	switch {
	case r.Version != before.Version && before.Version != "":
		return r.Version
	case r.ModelFile != before.ModelFile && before.ModelFile != "":
		return r.ModelFile
	}
	return ""
}

// hasOverlaps reports whether a reading showed several requests at once, which slow each other down.
func (r *Run) hasOverlaps() bool {
	_, most := r.Usage.Gauge(store.Running)
	return most != nil && *most > 1
}
