// Package probing keeps the tokens of probes out of usage.
//
// A probe's cost is known only when it ends, but a tick may read its tokens
// before that. So each probe is sent under a [Lease], which is taken in the
// transaction of a reading and settled, with the cost, in a later one. A tick
// sends one probe; a [Session] sends several, each between two readings.
package probing

import (
	"slices"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/fetch"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
)

// Snapshot is a reading of one target that has been stitched and is about to be stored.
type Snapshot struct {
	History *stitch.History
	// Servers has the target's one address, or each of its replicas, sorted by address.
	Servers     []Server
	HasReplicas bool
	Result      stitch.TickResult
	// ReadTimeout bounds any further reading of the target.
	ReadTimeout time.Duration
	Now         func() time.Time
}

// Server is one address, with the answer that it gave.
type Server struct {
	// Client is nil if none could be made; the answer then says why.
	Client *fetch.Client
	Answer observed.Answer
}

// canServe reports whether a server has just shown that it can serve a model,
// or any model if that is empty, without waking or loading it.
func (s Server) canServe(model string) bool {
	reading := sourceFor(s.Answer, model).Reading
	return reading != nil && !reading.Dormant && !s.Client.Address.IsFederation()
}

// sourceFor returns the process that would serve a model, or any model if it is
// empty. It returns the zero value if the answer has no reading of one.
func sourceFor(answer observed.Answer, model string) observed.Source {
	var first observed.Source
	for _, source := range answer.Sources {
		if source.Reading == nil {
			continue
		}
		if model == "" || source.Name == model || modelIndex(source.Reading, model) >= 0 {
			return source
		}
		// Any server but a router takes other names for its model, such as an adapter's.
		if first.Reading == nil && !answer.Router {
			first = source
		}
	}
	return first
}

// modelIndex returns the place in a reading's models of the one with that label, or -1.
func modelIndex(reading *observed.Reading, label string) int {
	return slices.IndexFunc(reading.Models, func(m observed.Model) bool { return m.Label == label })
}

// storedModels returns the ledger's names for the models of a source's reading,
// in their order. It returns none if the reading was refused.
func (s Snapshot) storedModels(address, source string) []string {
	for _, result := range s.Result.Sources {
		if result.Address == address && result.Name == source {
			return result.Models
		}
	}
	return nil
}
