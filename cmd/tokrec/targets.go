package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

const keyVariable = "TOKREC_API_KEY"

// targets turns a command's arguments into targets; with none, all configured ones.
func (w *workspace) targets(command string, specs []string) ([]recorder.Target, error) {
	if len(specs) == 0 && len(w.config.Targets) == 0 {
		return nil, usagef("no target is given or configured; name a server, as in `tokrec %s :8000` "+
			"or `tokrec %[1]s brain=http://gpu1:8000`", command)
	}
	if len(specs) == 0 {
		return slices.Clone(w.config.Targets), nil
	}
	targets := make([]recorder.Target, len(specs))
	for i, spec := range specs {
		var err error
		name, place := w.splitSpec(spec)
		switch file, isSaved := strings.CutPrefix(place, "@"); {
		case isSaved && command != "record":
			err = usagef("only `tokrec record` reads a saved scrape; give `tokrec %s` a server's address", command)
		case isSaved:
			targets[i], err = w.savedTarget(name, file)
		default:
			targets[i], err = w.liveTarget(name, place)
		}
		if err != nil {
			return nil, err
		}
	}
	return targets, nil
}

// splitSpec takes [NAME=]PLACE apart. An = inside a URL or a file's name is not the one.
func (w *workspace) splitSpec(spec string) (name, place string) {
	name, place, ok := strings.Cut(spec, "=")
	if !ok || w.config.Named(spec) != nil || strings.HasPrefix(name, "@") || strings.Contains(name, "://") {
		return "", spec
	}
	return name, place
}

func (w *workspace) liveTarget(name, place string) (recorder.Target, error) {
	if configured := w.config.Named(place); configured != nil && name == "" {
		return *configured, nil
	}
	address, err := endpoint.Parse(place)
	if err != nil && name == "" {
		if stored := w.storedAddress(place); stored != "" {
			return w.liveTarget(place, stored)
		}
		if !strings.ContainsAny(place, ":/@") {
			return recorder.Target{}, usagef("no target with an address is named %q; give a configured name, or an address like :8000 or host:8000", place)
		}
	}
	if err != nil {
		return recorder.Target{}, usagef("%w", err)
	}
	target := recorder.Target{Name: name}
	if configured := w.config.AtAddress(address); configured != nil {
		if target = *configured; name != "" {
			target.Name = name
		}
	}
	// A configured address keeps its spelling, so that its key never goes from https to http.
	if target.Address == "" {
		target.Address = address.String()
	}
	if target.APIKeyFile == "" && target.APIKeyEnv == "" {
		target.APIKey = os.Getenv(keyVariable)
	}
	return target, nil
}

// storedAddress returns the address at which the database last saw a name, or "".
func (w *workspace) storedAddress(name string) (address string) {
	_ = w.db.View(context.Background(), func(tx *store.Tx) error { // without a database no name is known
		t, err := tx.Target(name)
		if err == nil {
			address = t.Address
		}
		return err
	})
	return address
}

// warnOfRenamed tells of an address that the config knows under another name.
func (w *workspace) warnOfRenamed(targets []recorder.Target) {
	for _, t := range targets {
		address, err := endpoint.Parse(t.Address)
		if configured := w.config.AtAddress(address); err == nil && configured != nil && configured.Name != "" && configured.Name != t.Name {
			w.warn("%s: its address is configured as %s, and reading both counts it twice; keep to one name", t.Name, configured.Name)
		}
	}
}

func (w *workspace) savedTarget(name, file string) (recorder.Target, error) {
	// Twice a body's limit leaves room for UTF-16; a longer file is refused as a body is.
	const maxBytes = 65 << 20
	source, defaultName := w.stdin, "stdin"
	if file != "-" {
		f, err := os.Open(expandHome(file))
		if err != nil {
			return recorder.Target{}, fmt.Errorf("cannot read the saved scrape: %w", err)
		}
		defer f.Close()
		source, defaultName = f, plain.Text(filepath.Base(file))
	}
	content, err := io.ReadAll(io.LimitReader(source, maxBytes))
	if err != nil {
		return recorder.Target{}, fmt.Errorf("cannot read the saved scrape: %w", err)
	}
	if name == "" {
		name = defaultName
	}
	return recorder.Target{Name: name, Saved: content}, nil
}

// storedName lets an address such as :8000 stand for the target that was last read there.
func storedName(db store.DB, text string) string {
	address, err := endpoint.Parse(text)
	if err != nil {
		return text
	}
	name, latestMs := text, int64(0)
	_ = db.View(context.Background(), func(tx *store.Tx) error { // the command itself reports any trouble
		if tx.Has(text) {
			return nil
		}
		for _, candidate := range tx.Names() {
			if t, err := tx.Target(candidate); err == nil && address.Is(t.Address) && t.Live.LastAttemptMs > latestMs {
				name, latestMs = candidate, t.Live.LastAttemptMs
			}
		}
		return nil
	})
	return name
}

func storedNames(db store.DB, texts []string) (names []string) {
	for _, text := range texts {
		names = append(names, storedName(db, text))
	}
	return names
}
