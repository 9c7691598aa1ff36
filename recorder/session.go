package recorder

import (
	"cmp"
	"context"
	"slices"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/probing"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
)

// sessionReader takes the readings of a probe session, through the same pipeline as a tick.
type sessionReader struct {
	recorder Recorder
	run      *targetRun
	noStore  bool
	// onProblem, if set, gets each problem that needs a person, once. seen holds those that it has had.
	onProblem func(problem.Problem)
	seen      []problem.Problem
}

func (r Recorder) newSessionReader(target Target) (*sessionReader, error) {
	runs, err := r.newRuns([]Target{target})
	if err != nil {
		return nil, err
	}
	return &sessionReader{recorder: r, run: runs[0]}, nil
}

// read is a [probing.ReadFunc].
func (s *sessionReader) read(ctx context.Context, beforeStitch func(*stitch.History), afterStitch func(probing.Snapshot)) error {
	reading := pipeline{
		recorder: s.recorder, manual: true, noStore: s.noStore,
		beforeStitch: func(run *targetRun) { beforeStitch(run.history) },
		afterStitch:  func(run *targetRun) { afterStitch(run.snapshot()) },
	}
	err := reading.run(ctx, []*targetRun{s.run})
	for _, p := range s.run.outcome.Problems {
		// A state that keeps the probe from running is its error.
		if s.onProblem != nil && p.Kind.Entry().NeedsPerson && p.Kind != problem.Unreadable && !slices.Contains(s.seen, p) {
			s.onProblem(p)
			s.seen = append(s.seen, p)
		}
	}
	return cmp.Or(err, s.run.outcome.Err)
}
