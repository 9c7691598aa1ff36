package recorder

import (
	"context"
	"errors"
	"fmt"

	"github.com/tokrec/tokrec/recorder/internal/probe"
)

// WaitHealthy returns once the target's /health answers, or with what it last saw when ctx ends.
func (r Recorder) WaitHealthy(ctx context.Context, target Target) error {
	s, err := r.newSession(target, "", true)
	if err != nil {
		return err
	}
	v := s.visit
	if err := errors.Join(load(nil, []*visit{v}), r.connect(v)); err != nil {
		return err
	}
	defer v.close()
	if err := probe.WaitHealthy(ctx, probe.Server{BaseURL: v.address.BaseURL(), HTTP: v.client.HTTP, Now: r.now}); err != nil {
		return fmt.Errorf("%s did not become healthy: %w", v.Name, err)
	}
	return nil
}
