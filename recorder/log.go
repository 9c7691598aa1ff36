package recorder

import (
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

// readLog adds the log's requests to the observation. The log is also read
// while the server is down, since its restart will wipe it. The function
// returned is to be called with what the observation came to.
func (v *visit) readLog() func(stitch.SourceResult) {
	nothing := func(stitch.SourceResult) {}
	var reading *stitch.Reading
	if !v.answer.Router {
		reading, _ = v.readingOf("")
	}
	switch {
	case v.Log == "":
		return nothing
	case v.answer.State == store.Up && (reading == nil || reading.Engine != engine.LlamaCpp):
		v.warn("log", "its log is not read, because only a single llama.cpp server needs one; remove `log` from the config")
		return nothing
	}

	var state logState
	if json.Unmarshal(v.history.Log, &state) != nil || state.Path != v.Log {
		state = logState{Path: v.Log}
	}
	requests, cursor, err := requestlog.Read(v.Log, state.Cursor)
	if err != nil {
		if reading != nil {
			v.warn("log", "requests are unknown: "+err.Error())
		}
		return nothing
	}
	if state.Requests += requests; v.answer.State == store.Down {
		if state.Requests = v.history.WithoutProbes(state.Requests); !state.InStep {
			requests, state = 0, logState{Path: v.Log, InStep: true} // they were served before recording began
		}
	}
	state.Grew = state.Grew || cursor.Offset > 0 && (cursor.Offset != state.Cursor.Offset || cursor.Hash != state.Cursor.Hash) || requests > 0
	state.Cursor = cursor
	logged := stitch.Logged{Requests: state.Requests, Whole: !state.InStep, Silent: !state.Grew}
	if state.Stale = state.Stale && !state.Grew; !state.Stale {
		v.seen.Logged = &logged
	}

	return func(result stitch.SourceResult) {
		if result.Verdict != stitch.NoReading {
			if state.Stale = state.Stale || logged.Missed(result.GenerationTokens); state.Stale {
				v.warn("log", "requests are unknown: tokens were served but "+v.Log+
					" did not grow; start llama-server with that --log-file, at its default verbosity")
			}
			state.Requests, state.Grew, state.InStep = 0, false, true
		}
		v.history.Log, _ = json.Marshal(state) // numbers and strings always encode
	}
}
