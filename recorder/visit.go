package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/fetch"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// visit is one target's part in a tick or a probe.
type visit struct {
	Target
	address fetch.Address
	client  *fetch.Client
	history *stitch.History

	seen    stitch.Observation
	outcome Outcome
	// troubles name what this attempt found that a person should hear of.
	troubles []string
}

// newVisits checks what can be checked without the ledger.
func newVisits(targets []Target) ([]*visit, error) {
	visits := make([]*visit, len(targets))
	taken := map[string]*visit{}
	for i, t := range targets {
		v := &visit{Target: t}
		var err error
		if t.Saved == nil {
			v.address, err = fetch.ParseAddress(t.Address)
			if err == nil && taken[v.address.Key()] != nil {
				err = fmt.Errorf("%s is given twice, which would count it twice; leave one out", v.address)
			}
			taken[v.address.Key()] = v
		}
		if err == nil && (t.Name != "" || t.Saved != nil) {
			err = CheckName(t.Name)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadTarget, err)
		}
		visits[i] = v
	}
	return visits, checkNamesDiffer(visits)
}

func checkNamesDiffer(visits []*visit) error {
	taken := map[string]bool{}
	for _, v := range visits {
		if taken[v.Name] {
			return fmt.Errorf("%w: two servers have the name %s; give each its own, as NAME=ADDRESS", ErrBadTarget, v.Name)
		}
		taken[v.Name] = v.Name != ""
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
			v.history, err = stitch.Load(stored)
		}
		v.outcome = Outcome{Target: v.Name, Err: err}
		if err != nil || v.Saved != nil {
			continue
		}
		if old, err := fetch.ParseAddress(stored.Address); err != nil || old.Key() != v.address.Key() {
			v.history.Readdress()
		}
		stored.Address = v.address.String()
	}
	if tx != nil && slices.ContainsFunc(tx.Names(), func(name string) bool { return !isVisited(visits, name) }) {
		warnOfTwins(visits, known())
	}
	return checkNamesDiffer(visits)
}

func isVisited(visits []*visit, name string) bool {
	return slices.ContainsFunc(visits, func(v *visit) bool { return v.Name == name })
}

func warnOfTwins(visits []*visit, known map[string][]*store.Target) {
	for _, v := range visits {
		if v.Saved != nil || v.outcome.Err != nil {
			continue
		}
		for _, twin := range known[v.address.Key()] {
			if !twin.Retired && !isVisited(visits, twin.Name) {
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

// observe reads the server. It touches nothing that another visit does.
func (r Recorder) observe(ctx context.Context, v *visit) {
	if v.Saved != nil {
		v.seen = fetch.Saved(v.Saved)
		v.seen.AtMs = cmp.Or(v.SavedAt, r.now()).UnixMilli()
		return
	}
	if err := r.connect(v); err != nil {
		v.seen = stitch.Observation{Attempt: stitch.Attempt{State: store.Unreachable, Detail: err.Error() + "; " + fetch.CertificateAdvice}}
	} else {
		ctx, cancel := context.WithTimeout(ctx, v.timeout())
		defer cancel()
		last := v.history.Target
		v.seen = v.client.Observe(ctx, last.State != store.Up || last.Engine == engine.LlamaCpp || last.Engine == "" || v.history.IsRouter)
	}
	v.seen.AtMs, v.seen.MinIntervalMs = r.now().UnixMilli(), v.MinInterval.Milliseconds()
}

func (r Recorder) connect(v *visit) (err error) {
	if v.client != nil {
		return nil
	}
	// Most servers show their metrics without a key, so the reading is tried all the same.
	key, err := v.apiKey()
	if err != nil {
		v.warn("key", err.Error())
	}
	v.client, err = fetch.NewClient(v.address, key, v.CAFile, r.Transport)
	return err
}

func (v *visit) close() {
	if v.client != nil {
		v.client.Close()
	}
}

// stitch adds the observation to the history, and says in the outcome what it came to.
func (v *visit) stitch() {
	h := v.history
	if behind := time.Duration(h.Target.Span().LastAttemptMs-v.seen.AtMs) * time.Millisecond; behind > time.Hour {
		v.warn("clock", "the clock is "+plain.Duration(behind)+" behind the last stamp; "+
			"if the clock is right now, run `tokrec db rewind`")
	}
	finishLog := v.readLog()
	stitched := h.Record(v.seen)
	finishLog(stitched.Result)

	v.outcome.describe(stitched.Result, &h.Server)
	v.outcome.Alert = needsPerson(stitched.Result) && v.begins(string(stitched.State))
	v.outcome.Router = h.IsRouter && stitched.State == store.Up
	for _, model := range stitched.Models {
		routed := Outcome{Target: v.Name}
		routed.describe(model.Result, h.Process(model.Model))
		routed.Models = []string{model.Model}
		routed.Alert = needsPerson(model.Result) && v.begins(string(model.State)+" "+model.Model)
		v.outcome.Routed = append(v.outcome.Routed, routed)
	}
	// Cron has heard nothing of what a probe's own reading found.
	if !v.seen.Extra {
		h.Warned = v.troubles
	}
}

func needsPerson(result stitch.Result) bool {
	return result.State == store.Unauthorized || result.State == store.NoMetrics || strings.HasSuffix(result.Detail, fetch.CertificateAdvice)
}

// begins notes a trouble, and reports whether the last tick was free of it.
func (v *visit) begins(trouble string) bool {
	v.troubles = append(v.troubles, trouble)
	return !slices.Contains(v.history.Warned, trouble)
}

func (v *visit) warn(subject, text string) {
	v.outcome.Warnings = append(v.outcome.Warnings, Warning{text, v.begins(subject)})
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
