package recorder

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// loadToWrite is load for a writer. A name that is new, for an address known
// only by its default name, takes that history over instead of splitting it.
func (r Recorder) loadToWrite(ctx context.Context, w *store.Writer, visits []*visit) error {
	loadAll := func(tx *store.Tx) error { return load(tx, visits) }
	err := r.DB.View(ctx, loadAll)
	if err != nil || !slices.ContainsFunc(visits, func(v *visit) bool { return v.unnamed != nil }) {
		return err
	}
	formerNames := map[*visit]string{}
	err = w.Update(ctx, func(tx *store.Tx) (err error) {
		for _, v := range visits {
			if v.unnamed != nil && err == nil {
				formerNames[v] = v.unnamed.Name
				err = tx.Rename(v.unnamed, v.Name)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := r.DB.View(ctx, loadAll); err != nil {
		return err
	}
	for v, name := range formerNames {
		v.warn("named", "it was recorded as "+name+" until now, and that history has taken the new name")
	}
	return nil
}

// load names the visits and gives each its history. One whose record is
// damaged gets an error instead. With a nil tx the histories are blank.
func load(tx *store.Tx, visits []*visit) error {
	known := sync.OnceValue(func() map[string][]*store.Target { return knownAddresses(tx) })
	for _, v := range visits {
		stored, err := v.find(tx, known)
		if err == nil {
			v.history, err = stitch.Load(tx, stored)
		}
		v.outcome, v.troubles, v.unnamed = Outcome{Target: v.Name, Err: err}, nil, nil
		if err != nil || v.Saved != nil {
			continue
		}
		if !v.address.Is(stored.Address) {
			v.history.Readdress()
		}
		stored.Address = v.address.String()
	}
	if tx != nil && slices.ContainsFunc(tx.Names(), func(name string) bool { return !isVisited(visits, name) }) {
		noteTwins(visits, known())
	}
	return checkNamesDiffer(visits)
}

func isVisited(visits []*visit, name string) bool {
	return slices.ContainsFunc(visits, func(v *visit) bool { return v.Name == name })
}

func noteTwins(visits []*visit, known map[string][]*store.Target) {
	for _, v := range visits {
		if v.Saved != nil || v.outcome.Err != nil {
			continue
		}
		for _, twin := range known[v.address.Key()] {
			if isNew := v.history.Target.Span() == (store.Span{}); isNew && twin.Name == v.address.DefaultName() && !isVisited(visits, twin.Name) {
				v.unnamed = twin
			} else if !twin.Retired && !isVisited(visits, twin.Name) {
				v.warn("twin", "its address is also recorded as "+twin.Name+", and reading both counts it twice; "+
					"keep to one name, and end the other with `tokrec db retire`")
				break
			}
		}
	}
}

func (v *visit) find(tx *store.Tx, known func() map[string][]*store.Target) (*store.Target, error) {
	if v.Name == "" {
		v.Name = plain.Text(v.address.DefaultName())
		switch same := known()[v.address.Key()]; {
		case len(same) > 0:
			v.Name = same[0].Name
		case v.address.Socket != "" && tx != nil && tx.Has(v.Name):
			v.Name = plain.Text(v.address.Socket) // a socket in another folder has the short name
		}
	}
	if tx == nil {
		return &store.Target{Name: v.Name}, nil
	}
	return tx.Target(v.Name)
}

// knownAddresses returns the ledger's targets by the key of their address,
// the one that was read last first. tx may be nil.
func knownAddresses(tx *store.Tx) map[string][]*store.Target {
	known := map[string][]*store.Target{}
	if tx == nil {
		return known
	}
	for _, name := range tx.Names() {
		t, err := tx.Target(name)
		if err != nil {
			continue // it is reported when it is itself read
		}
		if address, err := endpoint.Parse(t.Address); err == nil {
			known[address.Key()] = append(known[address.Key()], t)
		}
	}
	for _, same := range known {
		slices.SortFunc(same, func(a, b *store.Target) int { return cmp.Compare(b.Live.LastAttemptMs, a.Live.LastAttemptMs) })
	}
	return known
}

func loadHistory(tx *store.Tx, name string) (*stitch.History, error) {
	t, err := tx.Target(name)
	if err != nil {
		return nil, err
	}
	return stitch.Load(tx, t)
}

// save stores the visits in one transaction. If one's records are damaged, the
// others are stored without it.
func save(ctx context.Context, w *store.Writer, visits []*visit) error {
	for len(visits) > 0 {
		failed := -1
		err := w.Update(ctx, func(tx *store.Tx) error {
			for i, v := range visits {
				failed = i
				if err := v.history.Save(tx); err != nil {
					return err
				}
			}
			failed = -1
			return nil
		})
		if _, damaged := errors.AsType[*store.Damage](err); !damaged || failed < 0 {
			return err
		}
		visits[failed].outcome.Err = err
		visits = slices.Delete(slices.Clone(visits), failed, failed+1)
	}
	return nil
}
