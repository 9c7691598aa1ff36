package recorder

import (
	"context"

	"github.com/tokrec/tokrec/recorder/internal/requestlog/llamaswap"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// readActivity reads llama-swap's records, if it has answered.
func (run *targetRun) readActivity(ctx context.Context, state *logState, isUp bool) *stitch.Logged {
	logged := &stitch.Logged{Name: "llama-swap's activity"}
	*state = logState{Address: state.Address, Activity: state.Activity}
	answer := run.observation.Answers[0]
	if !isUp {
		logged.Problem = answer.Detail
		return logged
	}
	client := run.clients.existing(answer.Address)
	server := llamaswap.Server{HTTP: client.HTTP, URL: client.Address.BaseURL()}
	stored := run.history.Target
	var progress llamaswap.Progress
	var err error
	switch {
	case state.Activity != nil:
		progress, err = server.Read(ctx, *state.Activity)
	case stored.State == store.Down && stored.Live.LastReadingMs == 0:
		logged.From = stitch.AtCreation
		progress, err = server.Read(ctx, llamaswap.Cursor{SinceUnix: stored.Live.LastAttemptMs / 1000})
	default:
		logged.From = stitch.AtEnd
		progress.Cursor, err = server.Begin(ctx)
	}
	if err != nil {
		logged.Problem = err.Error()
		return logged
	}
	if progress.Restarted && state.Address != answer.Address {
		// This is another llama-swap, whose records may be from long ago.
		logged.From = stitch.AtEnd
		progress = llamaswap.Progress{Cursor: progress.Cursor.SkipBacklog()}
	}
	state.Address = answer.Address
	state.Activity = &progress.Cursor
	logged.Tally = progress.Tally
	logged.Interrupted = progress.Interrupted
	logged.Restarted = progress.Restarted
	logged.LostRequests = progress.LostRows
	logged.Gap = progress.LostRows > 0
	return logged
}
