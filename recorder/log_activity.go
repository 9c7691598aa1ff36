package recorder

import (
	"context"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/logged"
	"github.com/tokrec/tokrec/recorder/internal/requestlog/llamaswap"
	"github.com/tokrec/tokrec/store"
)

// readActivity reads llama-swap's records, if it has answered.
func (run *targetRun) readActivity(ctx context.Context, state *logState, isUp bool) *logged.Read {
	read := &logged.Read{Name: "llama-swap's activity"}
	*state = logState{Address: state.Address, Activity: state.Activity, FirstActivity: state.FirstActivity}
	answer := run.observation.Answers[0]
	if !isUp {
		read.Problem = answer.Detail
		return read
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
		read.From = logged.AtCreation
		progress, err = server.Read(ctx, llamaswap.Cursor{SinceUnix: stored.Live.LastAttemptMs / 1000})
	default:
		read.From = logged.AtEnd
		progress.Cursor, err = server.Begin(ctx)
		if err == nil && stored.Live.FirstCountedMs == 0 {
			state.FirstActivity = new(progress.Cursor)
		}
	}
	if err != nil {
		read.Problem = err.Error()
		return read
	}
	if progress.Restarted && state.Address != answer.Address {
		// This is another llama-swap, whose records may be from long ago.
		read.From = logged.AtEnd
		state.FirstActivity = nil
		progress = llamaswap.Progress{Cursor: progress.Cursor.SkipBacklog()}
	}
	state.Address = answer.Address
	state.Activity = &progress.Cursor
	read.Tally = progress.Tally
	read.Interrupted = progress.Interrupted
	read.Restarted = progress.Restarted
	read.LostRequests = progress.LostRows
	if progress.LostRows > 0 {
		read.Gap = "llama-swap dropped the records of " + plain.Count(progress.LostRows, "request") + " before they were read; " +
			"record more often, or set `store: {path: FILE}` in llama-swap's config"
	}
	return read
}
