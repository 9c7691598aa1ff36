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
func nameFor(tx *store.Tx, address endpoint.Address, stored []*store.Target) string {
	for _, target := range stored {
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
func (run *targetRun) findUnderDefaultName(tx *store.Tx, runs []*targetRun) *store.Target {
	if !run.input.hasAddress() || run.history.Target.Span() != (store.Span{}) {
		return nil
	}
	name := run.input.address.DefaultName()
	if slices.ContainsFunc(runs, func(other *targetRun) bool { return other.input.Name == name }) {
		return nil
	}
	other, err := tx.Target(name)
	if err != nil || !run.input.address.Is(other.Address) {
		return nil
	}
	return other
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

// targetsByLastAttempt returns the ledger's targets, the one that was tried last first. tx may be nil.
func targetsByLastAttempt(tx *store.Tx) (targets []*store.Target) {
	if tx == nil {
		return nil
	}
	for _, name := range tx.Names() {
		// A target's damage is reported when it is itself recorded.
		if target, err := tx.Target(name); err == nil {
			targets = append(targets, target)
		}
	}
	slices.SortFunc(targets, func(a, b *store.Target) int { return cmp.Compare(b.Live.LastAttemptMs, a.Live.LastAttemptMs) })
	return targets
}
