package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/probe"
	"github.com/tokrec/tokrec/recorder/internal/probing"
)

// StallOptions describe a stall.
type StallOptions = probe.StallOptions

// Stall says how a long prefill held up other requests. Its JSON is that of `tokrec stall`.
type Stall struct {
	Target string `json:"target"`
	// Replica is the address that was measured, if the target has replicas.
	Replica string `json:"replica,omitempty"`
	probe.StallResult
}

// Stall sends a long prompt while a stream is generating. It stores only the
// tokens that it cost, to keep them out of usage. If storing them fails, it
// returns both the measurement and the error.
func (r Recorder) Stall(ctx context.Context, target Target, o StallOptions) (_ Stall, err error) {
	reader, err := r.newSessionReader(target)
	if err != nil {
		return Stall{}, err
	}
	defer reader.run.close()
	session := probing.NewSession(reader.read, o.Model)
	defer func() { err = errors.Join(err, session.End(ctx)) }()

	o.Timeout = cmp.Or(o.Timeout, time.Hour)
	lease, err := session.Next(ctx, o.Timeout)
	if err != nil {
		return Stall{}, err
	}
	o.Model = session.Model()
	result, err := lease.Stall(ctx, o)
	switch {
	case err == nil:
		return Stall{lease.Target, lease.Replica, result}, nil
	case ctx.Err() != nil:
		return Stall{}, ctx.Err()
	}
	return Stall{}, fmt.Errorf("cannot measure a stall on %s: %w", lease.Target, err)
}
