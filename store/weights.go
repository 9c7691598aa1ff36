package store

import (
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
)

// weightsName is the catalog's entry for the weights. They are kept as a target's series, so that
// they are checked, copied and salvaged like one. No real target's name begins with a space.
const weightsName = " weights"

// Weight is the tokens that a gateway shows for one user in an hour or a day.
// It is never usage: a query divides the servers' tokens by it.
type Weight struct {
	WeightKey
	PromptTokens     int64 `json:"prompt_tokens"`
	GenerationTokens int64 `json:"generation_tokens"`
}

// WeightKey says when and where a weight was served, and to whom. Any of its texts may be empty.
type WeightKey struct {
	FromMs  int64  `json:"from_ms"`
	UntilMs int64  `json:"until_ms"`
	User    string `json:"user,omitempty"`
	Team    string `json:"team,omitempty"`
	// Target served the tokens. Where none is known, Address may say where the gateway sent them.
	Target  string `json:"target,omitempty"`
	Address string `json:"address,omitempty"`
	Model   string `json:"model,omitempty"`
	// Gateway is the target that showed the weight. It is empty for one that was imported.
	Gateway string `json:"gateway,omitempty"`
}

// Range returns the weight's time.
func (k *WeightKey) Range() timerange.Range {
	return timerange.Range{FromMs: k.FromMs, UntilMs: k.UntilMs}
}

func (w *Weight) cells() cells {
	return cells{
		startMs: &w.FromMs,
		endMs:   &w.UntilMs,
		numbers: []*int64{&w.PromptTokens, &w.GenerationTokens},
		texts:   []*string{&w.User, &w.Team, &w.Target, &w.Address, &w.Model, &w.Gateway},
	}
}

// HasWeights reports whether a gateway was ever read, or weights imported.
func (tx *Tx) HasWeights() bool { return tx.Has(weightsName) }

// EachWeight visits the weights that overlap a window, in the order in which they were stored.
// The weight is reused, and must not be changed.
func (tx *Tx) EachWeight(window timerange.Range, visit func(*Weight)) error {
	t, err := tx.Target(weightsName)
	if err != nil {
		return err
	}
	visitIfInside := func(w *Weight) {
		if w.Range().Overlaps(window) {
			visit(w)
		}
	}
	if err := eachRecord(tx, t, seriesName.isWeights, window, (*Weight).cells, visitIfInside); err != nil {
		return err
	}
	for i := range t.PendingWeights {
		visitIfInside(&t.PendingWeights[i])
	}
	return nil
}

func (s seriesName) isWeights() bool { return s.Kind == weightSeries }

// GatewayState returns the state that [Tx.AddWeights] was last given. The store does not look inside.
func (tx *Tx) GatewayState() ([]byte, error) {
	t, err := tx.Target(weightsName)
	if err != nil {
		return nil, err
	}
	return t.Recorder, nil
}

// AddWeights adds what gateways have shown at a tick, none of it in a closed month. A weight stays pending
// until its time has ended, so that all the ticks of an hour add up to one row.
func (tx *Tx) AddWeights(weights []Weight, state []byte, nowMs int64) error {
	t, err := tx.Target(weightsName)
	if err != nil {
		return err
	}
	sums := sumByKey(slices.Concat(t.PendingWeights, weights))
	var ended []Weight
	t.PendingWeights = nil
	for _, w := range sums {
		if w.UntilMs <= nowMs {
			ended = append(ended, w)
		} else {
			t.PendingWeights = append(t.PendingWeights, w)
		}
	}
	t.Recorder = state
	return tx.Save(t, Batch{weights: ended})
}

// sumByKey adds up the weights that have the same key, in the order of their first. It leaves out those with no tokens.
func sumByKey(weights []Weight) (sums []Weight) {
	indexes := map[WeightKey]int{}
	for _, w := range weights {
		at, found := indexes[w.WeightKey]
		switch {
		case found:
			sums[at].PromptTokens += w.PromptTokens
			sums[at].GenerationTokens += w.GenerationTokens
		case w.PromptTokens+w.GenerationTokens > 0:
			indexes[w.WeightKey] = len(sums)
			sums = append(sums, w)
		}
	}
	return sums
}
