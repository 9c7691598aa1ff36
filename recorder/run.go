package recorder

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/fetch"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/probing"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// targetRun is one target while it goes through the pipeline. A probe session sends the
// same one through several times, and so keeps its connections.
type targetRun struct {
	recorder Recorder
	input    parsedTarget
	clients  *clientPool
	runState
	report
}

// runState is what the steps of the pipeline hand to each other. Loading resets it.
type runState struct {
	history *stitch.History
	// sameServer is the target's server under its default name, if the target's own name is new to the ledger.
	sameServer *store.Target
	// hasLastList says that an earlier tick listed the target's replicas, even if it found none.
	hasLastList bool

	observation stitch.Observation
	// finishLog gives the reading of the log the result of the stitching.
	finishLog func(stitch.TickResult)
	result    stitch.TickResult
	// refusal is why a saved scrape was not stitched. What was learnt of it is still stored.
	refusal error
	// tickLease is set if the tick is to probe this target.
	tickLease *probing.Lease
}

func (r Recorder) newRuns(targets []Target) ([]*targetRun, error) {
	inputs, err := parseTargets(targets)
	if err != nil {
		return nil, err
	}
	runs := make([]*targetRun, len(inputs))
	for i, input := range inputs {
		runs[i] = &targetRun{recorder: r, input: input, clients: newClientPool(input.Target, r.Transport)}
	}
	return runs, checkNamesDiffer(runs)
}

func (run *targetRun) close() { run.clients.close() }

func closeRuns(runs []*targetRun) {
	for _, run := range runs {
		run.close()
	}
}

// isWithinMinInterval reports whether the target was read too recently to be read again.
// Only a reading keeps a server awake, so a failed attempt does not count.
func (run *targetRun) isWithinMinInterval(nowMs int64) bool {
	stored := run.history.Target
	if run.input.Saved != nil || stored.State != store.Up {
		return false
	}
	sinceReadingMs := nowMs - stored.Live.LastReadingMs
	return sinceReadingMs >= 0 && sinceReadingMs < run.input.MinInterval.Milliseconds()
}

// skip leaves the target unread at this tick, without making its next reading look overdue.
func (run *targetRun) skip() {
	stored := run.history.Target
	stored.UsualGapMs = max(stored.UsualGapMs, run.input.MinInterval.Milliseconds())
	run.outcome.Skipped = true
	run.outcome.State = stored.State
}

// read sets run.observation from the target's servers and its log. It touches nothing of another target's.
func (run *targetRun) read(ctx context.Context, isManual bool) error {
	if err := run.fetch(ctx); err != nil {
		return err
	}
	run.observation.Manual = isManual
	// The log has a timeout of its own, so that it is still read when the server has used up its time.
	logCtx, cancel := context.WithTimeout(ctx, run.input.timeout())
	defer cancel()
	run.finishLog = run.readLog(logCtx)
	return nil
}

// fetch sets run.observation. A server that does not answer is an observation
// too, and no error, unless the end of ctx cut the attempt short.
func (run *targetRun) fetch(ctx context.Context) error {
	if run.input.Saved != nil {
		run.observation = stitch.Observation{
			AtMs:    cmp.Or(run.input.SavedAt, run.recorder.now()).UnixMilli(),
			Answers: []observed.Answer{fetch.Saved(run.input.Saved, run.input.UserLabel)},
		}
		return nil
	}

	// Most servers show their metrics without a key, so the reading is tried all the same.
	if err := run.clients.readKey(); err != nil {
		run.problems.Raise(problem.NoKey, err.Error())
	}
	var answers []observed.Answer
	if run.input.hasReplicas() {
		var err error
		if answers, err = run.askReplicas(ctx); err != nil {
			return err
		}
	} else {
		answers = []observed.Answer{run.ask(ctx, run.input.address)}
	}
	anyFailed := slices.ContainsFunc(answers, func(a observed.Answer) bool { return a.State != store.Up })
	if ctx.Err() != nil && anyFailed {
		return ctx.Err()
	}
	run.observation = stitch.Observation{
		AtMs:           run.recorder.now().UnixMilli(),
		Answers:        answers,
		HasReplicas:    run.input.hasReplicas(),
		IsListedByHand: len(run.input.replicas) > 0,
		MinIntervalMs:  run.input.MinInterval.Milliseconds(),
	}
	return nil
}

// stitch adds the observation to the history, and says in the outcome what it came to.
func (run *targetRun) stitch() {
	behind := time.Duration(run.history.Target.Span().LastAttemptMs-run.observation.AtMs) * time.Millisecond
	if behind > store.ClockSlack {
		run.problems.Raise(problem.FutureTimestamps, plain.Duration(behind))
	}

	run.result = run.history.Record(run.observation)
	run.finishLog(run.result)

	if run.observation.HasReplicas && len(run.observation.Answers) == 0 {
		run.result.Detail = run.finder().WhyEmpty()
		run.history.Target.Detail = run.result.Detail
	}
	run.describe(run.observation, run.result)
	run.noteGateway()
}

// snapshot returns what a probe needs to know of the reading that has just been stitched.
func (run *targetRun) snapshot() probing.Snapshot {
	snapshot := probing.Snapshot{
		History: run.history, Result: run.result, HasReplicas: run.observation.HasReplicas,
		ReadTimeout: run.input.timeout(), Now: run.recorder.now,
	}
	for _, answer := range run.observation.Answers {
		snapshot.Servers = append(snapshot.Servers, probing.Server{Client: run.clients.existing(answer.Address), Answer: answer})
	}
	return snapshot
}
