package importer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/store"
)

// Options say how to import.
type Options struct {
	// Prefix goes before each target's name.
	Prefix string
	// Models gives a model's real name by its target's name in the source. Samples that name their model keep that.
	Models map[string]string
	// Replace rebuilds the imported history of each target that the source has.
	Replace bool
	// TrustRestarts takes every fall for a restart, also where the counters look like those of several processes.
	TrustRestarts bool

	// SkipBad passes over bad lines of a file. Otherwise the first stops the import.
	SkipBad bool
	// OnLines, if set, is called now and then with the number of lines read.
	OnLines func(lines int)
}

// TargetName returns the name of the target that a source calls name. Control characters are written as escapes.
func (o Options) TargetName(name string) (string, error) {
	target := strings.TrimSpace(plain.Text(o.Prefix + strings.TrimSpace(name)))
	return target, endpoint.CheckName(target)
}

// Result is what an import has done. The zero value is ready for use.
type Result struct {
	// Targets are sorted by name.
	Targets  []*Counts
	BadLines int
	// Warnings tell of unfinished lines, the first few bad lines, and tokens that are left out or may count twice.
	Warnings []string

	warned map[warningKey]bool
}

// Counts says what became of one target's lines, or of its steps in an import from Prometheus.
type Counts struct {
	Name string
	// Taken were new. AlreadyStored includes repeats within the files. Live are from the target's first live reading on.
	Taken, AlreadyStored, Live int
	// FirstMs and LastMs are the times of the earliest and the latest.
	FirstMs, LastMs int64
}

// Of returns a target's counts, to be added to.
func (r *Result) Of(target string) *Counts {
	at, found := r.find(target)
	if !found {
		r.Targets = slices.Insert(r.Targets, at, &Counts{Name: target})
	}
	return r.Targets[at]
}

func (r *Result) find(target string) (int, bool) {
	return slices.BinarySearchFunc(r.Targets, target, func(c *Counts, name string) int { return strings.Compare(c.Name, name) })
}

// Warnf adds a warning.
func (r *Result) Warnf(format string, values ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, values...))
}

type warningKey struct{ target, subject string }

// WarnOnce adds a warning about a target, unless it has had one on that subject.
func (r *Result) WarnOnce(target, subject, text string) {
	if !r.warned[warningKey{target, subject}] {
		r.Warnf("%s: %s", target, text)
		r.Mute(target, subject)
	}
}

// Mute keeps [Result.WarnOnce] from warning of a subject.
func (r *Result) Mute(target, subject string) {
	if r.warned == nil {
		r.warned = map[warningKey]bool{}
	}
	r.warned[warningKey{target, subject}] = true
}

// WarnOfOtherNames warns if an imported target that was never recorded overlaps
// another target's recording. They may be one server under two names, which the
// index of processes cannot always tell. what names the source's data.
func (r *Result) WarnOfOtherNames(tx *store.Tx, what string) {
	var imported, live store.Target
	for _, name := range tx.Names() {
		t, err := tx.Target(name)
		if err != nil {
			continue // damage is reported by whatever needs that target
		}
		_, isInSource := r.find(name)
		liveMs := t.Live.FirstCountedMs
		switch {
		case r.warned[warningKey{name, string(problem.CountedElsewhere)}]: // the index has told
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
