package recorder

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/store"
)

// nameFor names a target that was given only as an address: as the ledger knows
// that address, or else after the address itself.
func nameFor(tx *store.Tx, address endpoint.Address, stored addressIndex) string {
	for _, target := range stored[address.Key()] {
		// A replica's address does not stand for its whole target.
		if address.Is(target.Address) {
			return target.Name
		}
	}
	// A socket in another folder, or /federate with another match, may have the short name.
	name := plain.Text(address.DefaultName())
	fullName := plain.Text(address.Key())
	if tx != nil && tx.Has(name) && endpoint.CheckName(fullName) == nil {
		return fullName
	}
	return name
}

// findUnderDefaultName returns the target that has the run's address and that
// address's default name, if the run's own name has no history yet. Otherwise it returns nil.
func (run *targetRun) findUnderDefaultName(others addressIndex) *store.Target {
	if !run.input.hasAddress() || run.history.Target.Span() != (store.Span{}) {
		return nil
	}
	for _, other := range others[run.input.address.Key()] {
		if other.Name == run.input.address.DefaultName() {
			return other
		}
	}
	return nil
}

func checkNamesDiffer(runs []*targetRun) error {
	taken := map[string]bool{}
	for _, run := range runs {
		name := run.input.Name
		if name != "" && taken[name] {
			return fmt.Errorf("%w: two servers have the name %s; give each its own, as NAME=ADDRESS", ErrBadTarget, name)
		}
		taken[name] = true
	}
	return nil
}

// addressIndex holds stored targets by the keys of their address and of their
// replicas. The target that was read last comes first.
type addressIndex map[string][]*store.Target

// indexByAddress reads the ledger's targets, but for those to leave out. tx may be nil.
func indexByAddress(tx *store.Tx, leaveOut map[string]bool) addressIndex {
	index := addressIndex{}
	if tx == nil {
		return index
	}
	for _, name := range tx.Names() {
		if leaveOut[name] {
			continue
		}
		target, err := tx.Target(name)
		if err != nil {
			continue // its damage is reported when it is itself recorded
		}
		index.add(target)
	}
	for _, same := range index {
		slices.SortFunc(same, func(a, b *store.Target) int { return cmp.Compare(b.Live.LastAttemptMs, a.Live.LastAttemptMs) })
	}
	return index
}
