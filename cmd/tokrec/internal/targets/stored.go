package targets

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/wildcard"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// catalog is the database's targets, sorted by name.
type catalog []storedTarget

type storedTarget struct {
	name, address string
	lastAttemptMs int64
	// lastTickMs is 0 for a target that is retired, or that no tick has read at an address.
	lastTickMs int64
	// damage, unless nil, kept all but the name from being read.
	damage error
}

// readCatalog returns an empty catalog for a database that does not exist yet.
func readCatalog(ctx context.Context, db store.DB) (all catalog, _ error) {
	err := db.View(ctx, func(tx *store.Tx) error {
		all = catalogOf(tx)
		return nil
	})
	if err != nil && !errors.Is(err, store.ErrNoDatabase) {
		return nil, err
	}
	return all, nil
}

func catalogOf(tx *store.Tx) (all catalog) {
	for _, name := range tx.Names() {
		t, err := tx.Target(name)
		if err != nil {
			all = append(all, storedTarget{name: name, damage: err})
			continue
		}
		stored := storedTarget{name: name, address: t.Address, lastAttemptMs: t.Live.LastAttemptMs}
		if t.Address != "" && !t.Retired {
			stored.lastTickMs = t.LastTickMs
		}
		all = append(all, stored)
	}
	return all
}

// named returns the zero value for a name that is not there.
func (c catalog) named(name string) storedTarget {
	for _, t := range c {
		if t.name == name {
			return t
		}
	}
	return storedTarget{}
}

// nameFor returns the name of the target that was last read at an address such
// as :8000. A target's name, and any other text, is returned as it is.
func (c catalog) nameFor(text string) string {
	address, err := endpoint.Parse(text)
	if err != nil || c.named(text).name != "" {
		return text
	}
	latest := storedTarget{name: text}
	for _, t := range c {
		if address.Is(t.address) && t.lastAttemptMs > latest.lastAttemptMs {
			latest = t
		}
	}
	return latest.name
}

// Filter returns the values of a --target filter with each address replaced by
// the name of its target. It opens the database only if there is an address.
func Filter(ctx context.Context, db store.DB, texts []string) ([]string, error) {
	isAddress := func(text string) bool {
		_, err := endpoint.Parse(text)
		return err == nil
	}
	if !slices.ContainsFunc(texts, isAddress) {
		return texts, nil
	}
	stored, err := readCatalog(ctx, db)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(texts))
	for i, text := range texts {
		names[i] = stored.nameFor(text)
	}
	return names, nil
}

// OfLastTick returns the names of the targets that the latest tick read at an address.
func OfLastTick(ctx context.Context, db store.DB) (names []string, _ error) {
	stored, err := readCatalog(ctx, db)
	if err != nil {
		return nil, err
	}
	var latestMs int64
	for _, t := range stored {
		latestMs = max(latestMs, t.lastTickMs)
	}
	for _, t := range stored {
		if t.lastTickMs == latestMs && latestMs != 0 {
			names = append(names, t.name)
		}
	}
	return names, nil
}

// Existing returns the name of the stored target that a name or an address stands for.
func Existing(ctx context.Context, db store.DB, text string) (name string, err error) {
	err = db.View(ctx, func(tx *store.Tx) error {
		name = catalogOf(tx).nameFor(text)
		if !tx.Has(name) {
			return NotFound(text, tx.Names())
		}
		return nil
	})
	return name, err
}

// Matching returns, sorted, the stored targets that names, addresses and patterns
// with * stand for. Each must match one at least. A target's own name is never a pattern.
func Matching(ctx context.Context, db store.DB, texts []string) (names []string, err error) {
	err = db.View(ctx, func(tx *store.Tx) error {
		stored := catalogOf(tx)
		for _, text := range texts {
			if name := stored.nameFor(text); tx.Has(name) {
				names = append(names, name)
				continue
			}
			matches := slices.DeleteFunc(tx.Names(), func(name string) bool { return !wildcard.Match(text, name) })
			if len(matches) == 0 {
				return NotFound(text, tx.Names())
			}
			names = append(names, matches...)
		}
		return nil
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// NotFound is the error for a name that the database does not hold. It offers those of the known names that are near.
func NotFound(name string, known []string) error {
	return fmt.Errorf("the database has no target %q%s; `tokrec status` lists those it has", name, wildcard.Suggestion(name, known))
}

// Unrecorded names the configured targets that the database does not have.
func Unrecorded(ctx context.Context, db store.DB, c *config.Config) (labels []string, _ error) {
	stored, err := readCatalog(ctx, db)
	if err != nil {
		return nil, err
	}
	hasName := map[string]bool{}
	hasAddress := map[*recorder.Target]bool{}
	for _, t := range stored {
		hasName[t.name] = true
		if address, err := endpoint.Parse(t.address); err == nil {
			hasAddress[c.AtAddress(address)] = true
		}
	}
	for i, t := range c.Targets {
		isRecorded := hasName[t.Name] || t.Name == "" && hasAddress[&c.Targets[i]]
		if !isRecorded {
			labels = append(labels, Label(t))
		}
	}
	return labels, nil
}
