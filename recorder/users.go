package recorder

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/gateway"
	"github.com/tokrec/tokrec/store"
)

// ImportedUsers is what a file of users held: its Rows and Users, the Targets and Models that it names, and its First and Last day.
type ImportedUsers = gateway.Imported

// ImportUsers stores the weights in a CSV file, in place of those of the targets and days that it covers. All of it lands or none.
func (r Recorder) ImportUsers(ctx context.Context, content io.Reader) (ImportedUsers, error) {
	return gateway.Import(ctx, r.DB, content, r.now(), r.gatewayOptions())
}

// CheckUserLabel says why a label cannot be a [Target]'s UserLabel, or returns nil.
func CheckUserLabel(label string) error { return gateway.CheckUserLabel(label) }

func (r Recorder) gatewayOptions() gateway.Options {
	return gateway.Options{Zone: cmp.Or(r.Zone, time.Local), Aliases: r.Aliases}
}

// noteGateway marks the run's target as a gateway or as a server, by what has just answered.
func (run *targetRun) noteGateway() {
	target := run.history.Target
	for _, answer := range run.observation.Answers {
		switch {
		case answer.Gateway != nil:
			target.IsGateway = true
			target.Live.LastReadingMs = target.Live.LastAttemptMs
			target.Engine = answer.Gateway.Engine
			run.outcome.Engine = answer.Gateway.Engine
			run.outcome.Router = false
			run.outcome.IsGateway = true
			run.outcome.Users = max(run.outcome.Users, answer.Gateway.Users)
		case len(answer.Sources) > 0:
			target.IsGateway = false
		}
	}
}

// saveWeights stores what the run's answers show of users, if they are a gateway's.
func (run *targetRun) saveWeights(tx *store.Tx) error {
	for _, answer := range run.observation.Answers {
		if answer.Gateway == nil {
			continue
		}
		reading := gateway.Reading{Gateway: answer.Gateway, Target: run.input.Name, Address: answer.Address, AtMs: run.observation.AtMs}
		if err := gateway.Record(tx, reading, run.recorder.gatewayOptions()); err != nil {
			return err
		}
	}
	return nil
}
