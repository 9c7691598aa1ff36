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

// WeightSums adds up the weights that have the same key. Its zero value is ready to use.
type WeightSums struct {
	// Weights are in the order in which their keys were first added.
	Weights []Weight
	index   map[WeightKey]int
}

// Add adds a weight, unless it has no tokens.
func (s *WeightSums) Add(w Weight) {
	if at, found := s.index[w.WeightKey]; found {
		s.Weights[at].PromptTokens += w.PromptTokens
		s.Weights[at].GenerationTokens += w.GenerationTokens
		return
	}
	if w.PromptTokens == 0 && w.GenerationTokens == 0 {
		return
	}
	if s.index == nil {
		s.index = map[WeightKey]int{}
	}
	s.index[w.WeightKey] = len(s.Weights)
	s.Weights = append(s.Weights, w)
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
	var sums WeightSums
	for _, w := range slices.Concat(t.PendingWeights, weights) {
		sums.Add(w)
	}
	var ended []Weight
	t.PendingWeights = nil
	for _, w := range sums.Weights {
		if w.UntilMs <= nowMs {
			ended = append(ended, w)
		} else {
			t.PendingWeights = append(t.PendingWeights, w)
		}
	}
	t.Recorder = state
	return tx.Save(t, Batch{weights: ended})
}
