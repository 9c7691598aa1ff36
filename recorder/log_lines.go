package recorder

import (
	"context"
	"errors"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/requestlog/follow"
	"github.com/tokrec/tokrec/recorder/internal/requestlog/llamalog"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// readLines reads a log of text. It does so also while the server is down, loading or asleep.
func (run *targetRun) readLines(ctx context.Context, state *logState, path string, isOllama bool) *stitch.Logged {
	logged := &stitch.Logged{Name: "the log " + plain.Text(path), From: run.positionIn(state, path)}
	if run.input.Log != "" {
		state.NamedMs = run.observation.AtMs
	}
	parser := llamalog.Parser{State: state.Parser.ForNextRead()}
	if isOllama {
		parser.ExpectOllama()
	}
	progress, err := readFrom(ctx, state, logged.From, &parser)
	logged.HasCounters = parser.Ollama == nil
	state.Missing = errors.Is(err, follow.ErrNotCreated) && !state.WasRead
	state.WasRead = state.WasRead || err == nil
	if err != nil {
		logged.Problem = err.Error()
		return logged
	}

	answer := run.observation.Answers[0]
	if !progress.Interrupted && answer.State == store.Down && logged.From != stitch.AtEnd {
		parser.Stopped()
	}
	if reading := firstReading(answer); isOllama && reading != nil && !progress.Interrupted {
		parser.OllamaHasLoaded(loadedModels(reading))
		state.noteGrowth(progress)
	}
	state.Cursor = &progress.Cursor
	state.Parser = parser.State
	logged.Unusable = state.whyUnusable(logged.Name, answer)
	logged.Interrupted = progress.Interrupted
	logged.Gap = progress.Gap
	logged.ModelFile = parser.ModelFile()
	if logged.From != stitch.AtEnd && !parser.SharedFile {
		logged.Tally = parser.Tally
		logged.HasRequestLines = parser.RequestLines > 0
		logged.Open = parser.Open()
	}
	if progress.Interrupted && !run.observation.Manual {
		run.warn("log behind", logged.Name+" could not be read to its end in time; the next tick goes on from there")
	}
	return logged
}

// positionIn returns where the read of a log is to begin, and prepares the state for it.
func (run *targetRun) positionIn(state *logState, path string) stitch.LogPosition {
	isFormat1 := state.Path == path && state.Format < logStateFormat
	if isFormat1 {
		run.warn("log upgraded", "from now on its usage comes from its log, so cached prompt tokens, "+
			"embeddings and cancelled output are counted too, and totals will be higher")
	}
	switch {
	case isFormat1 && state.Cursor != nil && state.format1LogState == format1LogState{InStep: true}: // and neither Grew nor Stale
		state.WasRead = true
		state.Parser.Recognised = true
		state.Parser.PromptsWereCounted()
		return stitch.AtFormat1Cursor
	case state.Path != path || isFormat1:
		*state = logState{Path: path}
	case state.Cursor != nil:
		return stitch.AtCursor
	case state.Missing:
		state.Parser = llamalog.State{}
		return stitch.AtCreation
	}
	state.Parser = llamalog.State{}
	return stitch.AtEnd
}

func readFrom(ctx context.Context, state *logState, from stitch.LogPosition, parser *llamalog.Parser) (follow.Progress, error) {
	switch from {
	case stitch.AtCreation:
		return follow.Read(ctx, state.Path, follow.Cursor{}, parser.Line)
	case stitch.AtEnd:
		// What the log already holds is no usage, but it says which models are loaded and which requests are open.
		progress, err := follow.Begin(ctx, state.Path, parser.Line)
		if progress.Interrupted {
			parser.Forget()
			progress.Interrupted = false
		}
		return progress, err
	}
	return follow.Read(ctx, state.Path, *state.Cursor, parser.Line)
}

// whyUnusable says why a log that can be read shows none of the server's requests, or "".
func (s *logState) whyUnusable(name string, answer observed.Answer) string {
	switch {
	case answer.State != store.Up:
		return ""
	case s.Parser.Foreign && !s.Parser.Recognised:
		return name + " is not this kind of server's; name the file that its output is appended to"
	case s.Parser.SharedFile:
		return name + " is a router's --log-file, which each model overwrites; append the router's output to it instead, with `>>FILE 2>&1`"
	case s.ReadsWithoutGrowth >= maxReadsWithoutGrowth:
		return name + " does not grow, though Ollama logs each reading; name the log that it writes now"
	case s.Parser.LacksRequestLines():
		return "Ollama answers requests but " + name + " has no token counts for them, as for MLX and cloud models; those are not counted"
	}
	return ""
}
