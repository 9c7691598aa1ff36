package recorder

import (
	"context"
	"encoding/json"

	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// logState is what is kept of a target's log between ticks.
type logState struct {
	Path   string            `json:"path"`
	Cursor requestlog.Cursor `json:"cursor"`
	// Requests were logged since the last reading, and Grew says that anything was.
	Requests int64 `json:"requests,omitempty"`
	Grew     bool  `json:"grew,omitempty"`
	// InStep says that the cursor has stood at a reading, or at a time when the server was down.
	InStep bool `json:"in_step,omitempty"`
	// Stale says that tokens were served since the log last grew, so its silence proves nothing.
	Stale bool `json:"stale,omitempty"`
}

// readLog adds what the target's log shows to run.observation. The pipeline calls
// it after the answers are fetched and before they are stitched, and ctx ends at
// the target's timeout. The function returned gets the result of the stitching.
//
// The log is also read while the server is down, since its restart will wipe it.
func (run *targetRun) readLog(_ context.Context) (afterStitch func(stitch.TickResult)) {
	nothing := func(stitch.TickResult) {}
	answer := run.observation.Answers[0]
	var reading *stitch.Reading
	if !answer.Router && len(answer.Sources) > 0 {
		reading = answer.Sources[0].Reading
	}
	switch {
	case run.input.Log == "":
		return nothing
	case answer.State == store.Up && (reading == nil || !engine.QuirksOf(reading.Engine).HasLog):
		run.warn("log", "its log is not read, because only a single llama.cpp server needs one; remove `log` from the config")
		return nothing
	}

	var state logState
	if json.Unmarshal(run.history.Log, &state) != nil || state.Path != run.input.Log {
		state = logState{Path: run.input.Log}
	}
	requests, cursor, err := requestlog.Read(run.input.Log, state.Cursor)
	if err != nil {
		if reading != nil {
			run.warn("log", "requests are unknown: "+err.Error())
		}
		return nothing
	}
	if state.Requests += requests; answer.State == store.Down {
		if state.Requests = run.history.WithoutProbes(state.Requests); !state.InStep {
			requests, state = 0, logState{Path: run.input.Log, InStep: true} // they were served before recording began
		}
	}
	state.Grew = state.Grew || cursor.Offset > 0 && (cursor.Offset != state.Cursor.Offset || cursor.Hash != state.Cursor.Hash) || requests > 0
	state.Cursor = cursor
	logged := stitch.Logged{Requests: state.Requests, Whole: !state.InStep, Silent: !state.Grew}
	if state.Stale = state.Stale && !state.Grew; !state.Stale {
		run.observation.Logged = &logged
	}

	return func(tick stitch.TickResult) {
		if len(tick.Sources) > 0 && tick.Sources[0].Verdict != stitch.NoReading {
			result := tick.Sources[0]
			if state.Stale = state.Stale || logged.Missed(result.GenerationTokens); state.Stale {
				run.warn("log", "requests are unknown: tokens were served but "+run.input.Log+
					" did not grow; start llama-server with that --log-file, at its default verbosity")
			}
			state.Requests, state.Grew, state.InStep = 0, false, true
		}
		run.history.Log, _ = json.Marshal(state) // numbers and strings always encode
	}
}
