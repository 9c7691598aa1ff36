package recorder

import (
	"context"
	"fmt"

	"github.com/tokrec/tokrec/recorder/internal/probe"
)

// WaitHealthy returns once the target's /health answers, or with what it last saw when ctx ends.
func (r Recorder) WaitHealthy(ctx context.Context, target Target) error {
	runs, err := r.newRuns([]Target{target})
	if err != nil {
		return err
	}
	defer closeRuns(runs)
	if err := load(nil, runs); err != nil {
		return err
	}
	run := runs[0]
	client, err := run.clients.get(run.input.address)
	if err != nil {
		return err
	}
	server := probe.Server{BaseURL: client.Address.BaseURL(), HTTP: client.HTTP, Now: r.now}
	if err := probe.WaitHealthy(ctx, server); err != nil {
		return fmt.Errorf("%s did not become healthy: %w", run.input.Name, err)
	}
	return nil
}
