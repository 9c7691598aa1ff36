package recorder

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/probe"
	"github.com/tokrec/tokrec/store"
)

// session is a series of probes of one target, each between two readings.
type session struct {
	recorder Recorder
	visit    *visit
	noStore  bool
	// model is the name that requests carry.
	model string
	// open is the claim that the next reading settles.
	open *claim
}

func (r Recorder) newSession(target Target, model string, noStore bool) (*session, error) {
	visits, err := newVisits([]Target{target})
	if err != nil {
		return nil, err
	}
	return &session{recorder: r, visit: visits[0], model: model, noStore: noStore}, nil
}

// next reads the server and claims it for a probe that takes timeout at most.
func (s *session) next(ctx context.Context, timeout time.Duration) (*claim, error) {
	var refusal error
	err := s.read(ctx, func() {
		if refusal = s.refusal(); refusal == nil {
			s.open = s.recorder.claim(s.visit, s.model, timeout)
		}
	})
	if err = errors.Join(err, refusal); err != nil {
		return nil, err
	}
	if s.model == "" && s.open.server.Router {
		s.model = s.open.model
	} else if s.model == "" {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		// A server that lists nothing may still answer, and if not, the probe says why.
		if s.model, err = probe.FirstModel(ctx, s.open.server); err != nil {
			s.model = s.open.model
		}
	}
	return s.open, nil
}

// refusal is rule 10: no probe wakes or loads a model.
func (s *session) refusal() error {
	v := s.visit
	reading, _ := v.readingOf(s.model)
	switch {
	case v.client == nil:
		return fmt.Errorf("cannot probe %s: %s", v.Name, v.outcome.Detail)
	case v.outcome.State == store.Asleep, reading != nil && reading.Dormant:
		return fmt.Errorf("cannot probe %s: it is asleep, and tokrec wakes nothing; send it a request first", v.Name)
	case v.outcome.Router && reading == nil:
		return fmt.Errorf("cannot probe %s: the router has no such model loaded, awake and showing metrics, "+
			"and tokrec loads nothing; send the model a request first", v.Name)
	}
	return nil
}

// end takes the last reading, also after an interrupt.
func (s *session) end(ctx context.Context) error {
	defer s.visit.close()
	if s.open == nil || s.noStore {
		return nil
	}
	return s.read(context.WithoutCancel(ctx), func() {})
}

// read settles the open claim and takes a reading. then runs before they are stored.
func (s *session) read(ctx context.Context, then func()) error {
	visits := []*visit{s.visit}
	observe := func() error {
		v := s.visit
		if v.outcome.Err != nil {
			return v.outcome.Err
		}
		if s.recorder.observe(ctx, v); ctx.Err() != nil {
			return ctx.Err()
		}
		if s.open != nil {
			s.open.settle(v.history)
		}
		s.open, v.seen.Manual = nil, true
		v.stitch()
		then()
		return nil
	}
	if s.noStore {
		if err := load(nil, visits); err != nil {
			return err
		}
		return observe()
	}

	w, err := s.recorder.DB.Lock(ctx)
	if err != nil {
		return err
	}
	defer w.Unlock()
	if err := s.recorder.loadToWrite(ctx, w, visits); err != nil {
		return err
	}
	if err := observe(); err != nil {
		return err
	}
	return w.Update(context.WithoutCancel(ctx), s.visit.history.Save)
}
