package gateway

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/spread"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/internal/wallclock"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// Options are what the config says about weights.
type Options struct {
	// Zone is where hours and days begin.
	Zone *time.Location
	// Aliases holds, by a target's name, other addresses by which gateways know it.
	Aliases map[string][]string
}

// Reading is what one address of a gateway has shown.
type Reading struct {
	*observed.Gateway
	// Target is the gateway's name, and Address the key of its address, which a saved scrape lacks.
	Target, Address string
	AtMs            int64
}

// state is what a tick leaves for the next.
type state struct {
	// Baselines are by the gateway's address, so that they outlast a new name.
	Baselines map[string]baseline `json:"baselines"`
	// Unmatched holds the addresses that stored weights have in place of a target.
	Unmatched map[string]bool `json:"unmatched"`
}

// baseline is a gateway's last reading.
type baseline struct {
	AtMs      int64 `json:"at_ms"`
	StartedMs int64 `json:"started_ms"`
	// NewestStartMs is the latest start time that the address has shown.
	NewestStartMs int64            `json:"newest_start_ms"`
	Counters      map[uint64]int64 `json:"counters"`
}

// baselineLifeMs is how long the baseline of an address that is no longer read is kept.
const baselineLifeMs = 400 * 24 * 3600_000

// Record stores as weights what a gateway's counters have gained since its last reading.
func Record(tx *store.Tx, r Reading, o Options) error {
	s := state{Baselines: map[string]baseline{}, Unmatched: map[string]bool{}}
	stored, err := tx.GatewayState()
	if err == nil && len(stored) > 0 {
		err = json.Unmarshal(stored, &s)
	}
	if err != nil {
		return err
	}
	servers := loadServers(tx, o.Aliases)
	if err := s.matchEarlierWeights(tx, servers); err != nil {
		return err
	}

	source := cmp.Or(r.Address, r.Target)
	last := s.Baselines[source]
	next, gains := last.advance(r)
	s.Baselines[source] = next
	maps.DeleteFunc(s.Baselines, func(_ string, b baseline) bool { return b.AtMs < r.AtMs-baselineLifeMs })

	// A process that began since the last reading gained nothing before it began.
	// After the clock has stepped back, all that is known is that the gains came before now.
	during := timerange.Range{FromMs: min(max(last.AtMs, r.StartedMs), r.AtMs-1), UntilMs: r.AtMs}
	var weights []store.Weight
	for _, gain := range gains {
		key := store.WeightKey{User: gain.User, Team: gain.Team, Model: gain.Model, Gateway: r.Target}
		address := seenFrom(r.Address, gain.Address)
		key.Target = servers.byAddress[address]
		if key.Target == "" && address != "" {
			key.Address = address
			s.Unmatched[address] = true
		}
		whole := store.Weight{WeightKey: key, PromptTokens: gain.PromptTokens, GenerationTokens: gain.GenerationTokens}
		weights = appendSpread(weights, whole, during, o.Zone)
	}
	weights = slices.DeleteFunc(weights, func(w store.Weight) bool { return w.FromMs < tx.ClosedUntilMs() })

	encoded, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return tx.AddWeights(weights, encoded, r.AtMs)
}

// advance returns the baseline that a reading makes, and what each counter has gained.
// A series that is new, or has fallen, began at zero, and so did all after a restart.
func (b baseline) advance(r Reading) (next baseline, gains []observed.UserCounter) {
	next = baseline{AtMs: r.AtMs, StartedMs: r.StartedMs, NewestStartMs: max(b.NewestStartMs, r.StartedMs), Counters: map[uint64]int64{}}
	isOtherProcess := r.StartedMs != b.StartedMs
	// A process that is not the newest is one of several behind the address, and its counters are not new.
	isOlderProcess := isOtherProcess && r.StartedMs != 0 && r.StartedMs <= b.NewestStartMs
	isOpening := b.AtMs == 0 || isOlderProcess
	for _, counter := range r.Counters {
		if _, isRepeated := next.Counters[counter.ID]; isRepeated {
			continue
		}
		value := counter.PromptTokens + counter.GenerationTokens
		next.Counters[counter.ID] = value
		before := b.Counters[counter.ID]
		if isOtherProcess || value < before {
			before = 0
		}
		if isOpening || value == before {
			continue
		}
		counter.PromptTokens = max(counter.PromptTokens-before, 0)
		counter.GenerationTokens = max(counter.GenerationTokens-before, 0)
		gains = append(gains, counter)
	}
	return next, gains
}

// appendSpread spreads a weight evenly over some time, as a server's interval is, into whole hours and days.
func appendSpread(weights []store.Weight, whole store.Weight, during timerange.Range, zone *time.Location) []store.Weight {
	for atMs := during.FromMs; atMs < during.UntilMs; {
		period := wallclock.Day(atMs, zone)
		if period.Within(during) != period {
			period = wallclock.Hour(atMs, zone)
		}
		share := func(tokens int64) int64 {
			return spread.Before(tokens, during.FromMs, during.UntilMs, period.UntilMs) - spread.Before(tokens, during.FromMs, during.UntilMs, atMs)
		}
		part := store.Weight{WeightKey: whole.WeightKey, PromptTokens: share(whole.PromptTokens), GenerationTokens: share(whole.GenerationTokens)}
		part.FromMs = period.FromMs
		part.UntilMs = period.UntilMs
		weights = append(weights, part)
		atMs = period.UntilMs
	}
	return weights
}

// seenFrom returns the key of a server's address as tokrec would reach it. A gateway's localhost is the gateway's host.
func seenFrom(gateway, server string) string {
	port, isLocal := strings.CutPrefix(server, "localhost:")
	gateway, _, _ = strings.Cut(gateway, "/")
	hostEnd := strings.LastIndex(gateway, ":")
	if !isLocal || hostEnd < 0 {
		return server
	}
	return gateway[:hostEnd+1] + port
}

// matchEarlierWeights gives the weights of open months to the targets that have since been given their address.
func (s *state) matchEarlierWeights(tx *store.Tx, servers servers) error {
	unmatched := len(s.Unmatched)
	maps.DeleteFunc(s.Unmatched, func(address string, _ bool) bool { return servers.byAddress[address] != "" })
	if len(s.Unmatched) == unmatched {
		return nil
	}
	return tx.RelabelWeights(timerange.Range{FromMs: tx.ClosedUntilMs(), UntilMs: math.MaxInt64}, func(k *store.WeightKey) {
		if target := servers.byAddress[k.Address]; target != "" && k.FromMs >= tx.ClosedUntilMs() {
			k.Target = target
			k.Address = ""
		}
	})
}
