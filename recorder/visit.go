package recorder

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/fetch"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// visit is one target's part in a tick or a probe.
type visit struct {
	Target
	address endpoint.Address
	client  *fetch.Client
	history *stitch.History
	// unnamed is the same server under its default name, if Name is new to the ledger.
	unnamed *store.Target

	seen    stitch.Observation
	answer  stitch.Answer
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
			v.address, err = endpoint.Parse(t.Address)
			if err == nil && taken[v.address.Key()] != nil {
				err = fmt.Errorf("%s is given twice, which would count it twice; leave one out", v.address)
			}
			taken[v.address.Key()] = v
		}
		if err == nil && (t.Name != "" || t.Saved != nil) {
			err = endpoint.CheckName(t.Name)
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

// observe reads the server. It touches nothing that another visit does.
func (r Recorder) observe(ctx context.Context, v *visit) {
	if v.Saved != nil {
		v.answer = fetch.Saved(v.Saved)
		v.seen = stitch.Observation{AtMs: cmp.Or(v.SavedAt, r.now()).UnixMilli(), Answers: []stitch.Answer{v.answer}}
		return
	}
	if err := r.connect(v); err != nil {
		v.answer = stitch.Answer{Status: stitch.Status{State: store.Unreachable, Detail: err.Error(), NeedsPerson: true}}
	} else {
		ctx, cancel := context.WithTimeout(ctx, v.timeout())
		defer cancel()
		last := v.history.Target
		v.answer = v.client.Observe(ctx, last.State != store.Up || last.Engine == engine.LlamaCpp || last.Engine == "" || v.history.IsRouter)
	}
	v.answer.Address = v.address.Key()
	v.seen = stitch.Observation{AtMs: r.now().UnixMilli(), Answers: []stitch.Answer{v.answer}, MinIntervalMs: v.MinInterval.Milliseconds()}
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
	if behind := time.Duration(h.Target.Span().LastAttemptMs-v.seen.AtMs) * time.Millisecond; behind > store.ClockSlack {
		v.warn("clock", "the clock is "+plain.Duration(behind)+" behind the last stamp; "+
			"if the clock is right now, run `tokrec db rewind`")
	}
	finishLog := v.readLog()
	stitched := h.Record(v.seen)
	own := stitch.SourceResult{Status: stitched.Status}
	routedResults := stitched.Sources
	if !v.answer.Router {
		own, routedResults = stitched.Sources[0], nil
	}
	finishLog(own)

	v.outcome.describe(own)
	v.outcome.Alert = stitched.NeedsPerson && v.begins(string(stitched.State))
	v.outcome.Router = h.IsRouter && stitched.State == store.Up
	for _, model := range routedResults {
		routed := Outcome{Target: v.Name}
		routed.describe(model)
		routed.Models = []string{model.Name}
		routed.Alert = model.NeedsPerson && v.begins(string(model.State)+" "+model.Name)
		v.outcome.Routed = append(v.outcome.Routed, routed)
	}
	// Cron has heard nothing of what a probe's own reading found.
	if !v.seen.Manual {
		h.Warned = v.troubles
	}
}

// begins notes a trouble, and reports whether the last tick was free of it.
func (v *visit) begins(trouble string) bool {
	v.troubles = append(v.troubles, trouble)
	return !slices.Contains(v.history.Warned, trouble)
}

func (v *visit) warn(subject, text string) {
	v.outcome.Warnings = append(v.outcome.Warnings, Warning{text, v.begins(subject)})
}
