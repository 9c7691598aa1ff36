package recorder

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// loadForWriting loads the runs' histories. If a target has a new name, and its
// address is stored under its default name, that history is renamed first, so
// that naming a server does not split its history in two.
func (r Recorder) loadForWriting(ctx context.Context, writer *store.Writer, runs []*targetRun) error {
	loadAll := func(tx *store.Tx) error { return load(tx, runs) }
	if err := r.DB.View(ctx, loadAll); err != nil {
		return err
	}
	formerNames := map[*targetRun]string{}
	for _, run := range runs {
		if run.sameServer != nil {
			formerNames[run] = run.sameServer.Name
		}
	}
	if len(formerNames) == 0 {
		return nil
	}

	err := writer.Update(ctx, func(tx *store.Tx) error {
		for run := range formerNames {
			if err := tx.Rename(run.sameServer, run.input.Name); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := r.DB.View(ctx, loadAll); err != nil {
		return err
	}
	for run, name := range formerNames {
		run.warn("named", "it was recorded as "+name+" until now, and that history has taken the new name")
	}
	return nil
}

// load names the runs' targets and gives each its history. One whose record is
// damaged gets an error in its outcome instead. With a nil tx the histories are blank.
func load(tx *store.Tx, runs []*targetRun) error {
	// Most ticks need no other target's record, so those are read only on demand.
	storedByAddress := sync.OnceValue(func() addressIndex { return indexByAddress(tx) })
	inThisRun := map[string]bool{}
	for _, run := range runs {
		if run.input.Name == "" {
			run.input.Name = nameFor(tx, run.input.address, storedByAddress())
		}
		inThisRun[run.input.Name] = true
		run.runState = runState{}
		run.report = report{outcome: Outcome{Target: run.input.Name}}
		run.outcome.Err = run.loadHistory(tx)
	}

	ledgerHasOthers := tx != nil && slices.ContainsFunc(tx.Names(), func(name string) bool { return !inThisRun[name] })
	if ledgerHasOthers {
		for _, run := range withoutErrors(runs) {
			run.findOtherNames(storedByAddress(), inThisRun)
		}
	}
	return checkNamesDiffer(runs)
}

func (run *targetRun) loadHistory(tx *store.Tx) (err error) {
	if tx == nil {
		run.history, err = stitch.Load(nil, &store.Target{Name: run.input.Name})
	} else {
		run.history, err = loadHistory(tx, run.input.Name)
	}
	if err != nil {
		return err
	}
	run.lastWarnings = run.history.Warned
	if run.input.Saved == nil {
		if !run.input.address.Is(run.history.Target.Address) {
			run.history.Readdress()
		}
		run.history.Target.Address = run.input.address.String()
	}
	return nil
}

func loadHistory(tx *store.Tx, name string) (*stitch.History, error) {
	stored, err := tx.Target(name)
	if err != nil {
		return nil, err
	}
	return stitch.Load(tx, stored)
}

// nameFor names a target that was given only as an address: as the ledger knows
// that address, or else after the address itself.
func nameFor(tx *store.Tx, address endpoint.Address, stored addressIndex) string {
	if same := stored[address.Key()]; len(same) > 0 {
		return same[0].Name
	}
	name := plain.Text(address.DefaultName())
	if address.Socket != "" && tx != nil && tx.Has(name) {
		return plain.Text(address.Socket) // a socket in another folder has the short name
	}
	return name
}

// findOtherNames looks for stored targets, outside this run, that have the run's address.
func (run *targetRun) findOtherNames(stored addressIndex, inThisRun map[string]bool) {
	if run.input.Saved != nil {
		return
	}
	isNewName := run.history.Target.Span() == store.Span{}
	for _, other := range stored[run.input.address.Key()] {
		switch {
		case inThisRun[other.Name]:
		case isNewName && other.Name == run.input.address.DefaultName():
			run.sameServer = other
		case !other.Retired:
			run.warn("twin", "its address is also recorded as "+other.Name+", and reading both counts it twice; "+
				"keep to one name, and end the other with `tokrec db retire`")
			return
		}
	}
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

// addressIndex holds stored targets by the key of their address, the one that was read last first.
type addressIndex map[string][]*store.Target

// indexByAddress reads every target of the ledger. tx may be nil.
func indexByAddress(tx *store.Tx) addressIndex {
	index := addressIndex{}
	if tx == nil {
		return index
	}
	for _, name := range tx.Names() {
		target, err := tx.Target(name)
		if err != nil {
			continue // its damage is reported when it is itself recorded
		}
		if address, err := endpoint.Parse(target.Address); err == nil {
			index[address.Key()] = append(index[address.Key()], target)
		}
	}
	for _, same := range index {
		slices.SortFunc(same, func(a, b *store.Target) int { return cmp.Compare(b.Live.LastAttemptMs, a.Live.LastAttemptMs) })
	}
	return index
}
