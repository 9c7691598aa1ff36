package importer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/store"
)

// Options are those that all sources share.
type Options struct {
	// Prefix goes before each target's name.
	Prefix string
	// Models gives a model's real name by its target's name in the source.
	Models map[string]string
	// Replace deletes the imported history of each target that the source has.
	Replace bool
	// TrustRestarts counts a source that looks like several processes as one that restarts.
	TrustRestarts bool
}

// TargetName returns the name of the target that a source calls name. Control characters are written as escapes.
func (o Options) TargetName(name string) (string, error) {
	target := strings.TrimSpace(plain.Text(o.Prefix + strings.TrimSpace(name)))
	return target, endpoint.CheckName(target)
}

// Result is what an import has done. The zero value is ready for use.
type Result struct {
	Warnings []string

	counts map[string]*Counts
	warned map[warningKey]bool
}

// Counts says what became of one target's observations.
type Counts struct {
	Target string
	// Taken were new. Live are from the target's first live reading on.
	Taken, AlreadyStored, Live int
	// FirstMs and LastMs are the times of the earliest and the latest.
	FirstMs, LastMs int64
}

// Of returns a target's counts, to be added to.
func (r *Result) Of(target string) *Counts {
	if r.counts == nil {
		r.counts = map[string]*Counts{}
	}
	if r.counts[target] == nil {
		r.counts[target] = &Counts{Target: target}
	}
	return r.counts[target]
}

// Targets returns each target's counts, by name.
func (r *Result) Targets() []Counts {
	var all []Counts
	for _, name := range slices.Sorted(maps.Keys(r.counts)) {
		all = append(all, *r.counts[name])
	}
	return all
}

// Warnf adds a warning.
func (r *Result) Warnf(format string, values ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, values...))
}

type warningKey struct{ target, subject string }

// WarnOnce adds a warning about a target, unless it has had one on that subject.
func (r *Result) WarnOnce(target, subject, text string) {
	key := warningKey{target, subject}
	if r.warned[key] {
		return
	}
	if r.warned == nil {
		r.warned = map[warningKey]bool{}
	}
	r.warned[key] = true
	r.Warnf("%s: %s", target, text)
}

// WarnOfOtherNames warns if an imported target that was never recorded overlaps
// another target's recording. They may be one server under two names, which is
// the one way for an import to count something twice. what names the source's data.
func (r *Result) WarnOfOtherNames(tx *store.Tx, what string) {
	var imported, live store.Target
	for _, name := range tx.Names() {
		t, err := tx.Target(name)
		if err != nil {
			continue // damage is reported by whatever needs that target
		}
		isInSource := r.counts[name] != nil
		liveMs := t.Live.FirstCountedMs
		switch {
		case isInSource && liveMs == 0 && t.Imported.LastReadingMs > imported.Imported.LastReadingMs:
			imported = *t
		case !isInSource && liveMs != 0 && (live.Name == "" || liveMs < live.Live.FirstCountedMs):
			live = *t
		}
	}
	if live.Name != "" && live.Live.FirstCountedMs < imported.Imported.LastReadingMs {
		r.Warnf("the %s of %s overlap the recording of %s; if that is one server, the overlap now counts twice: "+
			"`tokrec db forget --target` the first, `tokrec db rename` the second to its name, and import again", what, imported.Name, live.Name)
	}
}
