package probing

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/probe"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// ReadFunc takes one reading of a target and stores it. It calls beforeStitch
// and afterStitch on the way, and what they change is stored with the reading.
type ReadFunc func(ctx context.Context, beforeStitch func(*stitch.History), afterStitch func(Snapshot)) error

// Session is a series of probes of one target, each between two readings.
type Session struct {
	read  ReadFunc
	model string
	// address is the key of the probed server's address, once one is chosen.
	address string
	// open is the lease that the next reading settles.
	open *Lease
}

// NewSession returns a session that probes a model, or the server's first if model is empty.
func NewSession(read ReadFunc, model string) *Session {
	return &Session{read: read, model: model}
}

// Model returns the name that requests are to carry. It is known after the first [Session.Next].
func (s *Session) Model() string { return s.model }

// Next settles the last lease, reads the target, and takes a lease for probes
// that take timeout at most. A server whose metrics cannot be read is leased
// too, since it may still answer, and its counters will then include the probe.
func (s *Session) Next(ctx context.Context, timeout time.Duration) (*Lease, error) {
	var refusal error
	err := s.read(ctx, s.settle, func(snapshot Snapshot) {
		var server Server
		server, refusal = s.choose(snapshot)
		if refusal != nil {
			refusal = fmt.Errorf("cannot probe %s: %w", snapshot.History.Target.Name, refusal)
			return
		}
		s.address = server.Answer.Address
		s.open = snapshot.lease(server, s.model, timeout)
	})
	if err := errors.Join(err, refusal); err != nil {
		return nil, err
	}
	if s.model == "" {
		s.model = s.open.firstModel(ctx, timeout)
	}
	// These servers' readings do not say whether the model is loaded and awake now.
	switch quirks := engine.QuirksOf(s.open.server.Engine); {
	case quirks.LoadsOnRequest() && !s.open.isReady(ctx, s.model):
		return nil, fmt.Errorf("cannot probe %s: %w", s.open.Target, probe.ErrNotLoaded)
	case quirks.Sleeping.Path != "" && !s.open.isReady(ctx, s.model):
		return nil, fmt.Errorf("cannot probe %s: %w", s.open.Target, errAsleep)
	}
	return s.open, nil
}

// End settles the last lease with one more reading, also after an interrupt.
func (s *Session) End(ctx context.Context) error {
	if s.open == nil {
		return nil
	}
	return s.read(context.WithoutCancel(ctx), s.settle, func(Snapshot) {})
}

func (s *Session) settle(history *stitch.History) {
	if s.open != nil {
		s.open.Settle(history)
	}
	s.open = nil
}

// choose returns the server to probe. Of replicas it takes the first that can
// serve the model, and keeps to that one, so that the runs can be compared.
func (s *Session) choose(snapshot Snapshot) (Server, error) {
	if !snapshot.HasReplicas {
		return snapshot.Servers[0], s.checkProbeable(snapshot.Servers[0])
	}
	for _, server := range snapshot.Servers {
		if server.Answer.Address == s.address || (s.address == "" && server.canServe(s.model)) {
			return server, s.checkProbeable(server)
		}
	}
	switch {
	case s.address != "":
		return Server{}, fmt.Errorf("its replica %s has left the list; run again to probe another", s.address)
	case snapshot.Result.State != store.Up:
		return Server{}, errors.New(snapshot.Result.Detail)
	}
	return Server{}, errors.New("no replica has the model loaded and awake, and tokrec wakes nothing; send it a request first")
}

var errAsleep = errors.New("it is asleep, and tokrec wakes nothing; wake it first")

// checkProbeable refuses a probe that cannot be sent, or that would wake or load a model.
func (s *Session) checkProbeable(server Server) error {
	reading := sourceFor(server.Answer, s.model).Reading
	switch {
	case server.Client == nil:
		return errors.New(server.Answer.Detail)
	case server.Client.Address.IsFederation():
		return errors.New("its address is Prometheus's, which serves no model; probe the server's own address with --no-store")
	case reading != nil && reading.Dormant && engine.QuirksOf(reading.Engine).LoadsOnRequest():
		return probe.ErrNotLoaded
	case server.Answer.State == store.Asleep, reading != nil && reading.Dormant:
		return errAsleep
	case server.Answer.Gateway != nil:
		return errors.New("it is a gateway, and its probes would count as a server's usage; probe the servers behind it")
	case server.Answer.Router && reading == nil:
		return errors.New("the router has no such model loaded, awake and showing metrics, " +
			"and tokrec loads nothing; send the model a request first")
	}
	return nil
}

// firstModel returns the name by which the leased server's API knows its first model.
func (l *Lease) firstModel(ctx context.Context, timeout time.Duration) string {
	if l.server.Router {
		return l.model
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	model, err := probe.FirstModel(ctx, l.server)
	if err != nil {
		// A server that lists nothing may still answer, and if not, the probe says why.
		return l.model
	}
	return model
}
