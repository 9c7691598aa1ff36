package recorder

import (
	"cmp"
	"context"

	"github.com/tokrec/tokrec/recorder/internal/probing"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
)

// sessionReader takes the readings of a probe session, through the same pipeline as a tick.
type sessionReader struct {
	recorder Recorder
	run      *targetRun
	noStore  bool
	// onWarning, if set, gets each warning once. reported holds the texts that it has had.
	onWarning func(Warning)
	reported  map[string]bool
}

func (r Recorder) newSessionReader(target Target) (*sessionReader, error) {
	runs, err := r.newRuns([]Target{target})
	if err != nil {
		return nil, err
	}
	return &sessionReader{recorder: r, run: runs[0], reported: map[string]bool{}}, nil
}

// read is a [probing.ReadFunc].
func (s *sessionReader) read(ctx context.Context, beforeStitch func(*stitch.History), afterStitch func(probing.Snapshot)) error {
	reading := pipeline{
		recorder: s.recorder, manual: true, noStore: s.noStore,
		beforeStitch: func(run *targetRun) { beforeStitch(run.history) },
		afterStitch:  func(run *targetRun) { afterStitch(run.snapshot()) },
	}
	err := reading.run(ctx, []*targetRun{s.run})
	for _, warning := range s.run.outcome.Warnings {
		if s.onWarning != nil && !s.reported[warning.Text] {
			s.onWarning(warning)
		}
		s.reported[warning.Text] = true
	}
	return cmp.Or(err, s.run.outcome.Err)
}
