package recorder

import (
	"context"
	"errors"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/recorder/internal/logged"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/recorder/internal/requestlog/follow"
	"github.com/tokrec/tokrec/recorder/internal/requestlog/llamalog"
	"github.com/tokrec/tokrec/store"
)

// readLines reads a log of text. It does so also while the server is down, loading or asleep.
func (run *targetRun) readLines(ctx context.Context, state *logState, path string, isOllama bool) *logged.Read {
	read := &logged.Read{Name: "the log " + plain.Text(path), From: state.positionIn(path)}
	if run.input.Log != "" {
		state.NamedMs = run.observation.AtMs
	}
	parser := llamalog.Parser{State: state.Parser.ForNextRead()}
	if isOllama {
		parser.ExpectOllama()
	}
	progress, err := readFrom(ctx, state, read.From, &parser)
	read.HasCounters = parser.Ollama == nil
	state.Missing = errors.Is(err, follow.ErrNotCreated) && !state.WasRead
	state.WasRead = state.WasRead || err == nil
	if err != nil {
		read.Problem = err.Error()
		return read
	}

	answer := run.observation.Answers[0]
	if !progress.Interrupted && answer.State == store.Down && read.From != logged.AtEnd {
		parser.Stopped()
	}
	if reading := firstReading(answer); isOllama && reading != nil && !progress.Interrupted {
		parser.OllamaHasLoaded(loadedModels(reading))
		state.noteGrowth(progress)
	}
	state.Cursor = &progress.Cursor
	state.Parser = parser.State
	read.Unusable = state.whyUnusable(read.Name, answer)
	read.Interrupted = progress.Interrupted
	if progress.Gap {
		read.Gap = "the log was truncated, or rotated twice, so requests may be left out; " + logged.KeepLinesAdvice
	}
	read.ModelFile = parser.ModelFile()
	if read.From != logged.AtEnd && !parser.SharedFile {
		read.Tally = parser.Tally
		read.HasRequestLines = parser.RequestLines > 0
		read.Open = parser.Open()
	}
	if progress.Interrupted && !run.observation.Manual {
		run.problems.Raise(problem.LogBehind, read.Name)
	}
	return read
}

// positionIn returns where the read of a log is to begin, and prepares the state for it.
func (s *logState) positionIn(path string) logged.Position {
	switch {
	case s.Path != path:
		*s = logState{Path: path}
	case s.Cursor != nil:
		return logged.AtCursor
	case s.Missing:
		s.Parser = llamalog.State{}
		return logged.AtCreation
	}
	s.Parser = llamalog.State{}
	return logged.AtEnd
}

func readFrom(ctx context.Context, state *logState, from logged.Position, parser *llamalog.Parser) (follow.Progress, error) {
	switch from {
	case logged.AtCreation:
		return follow.Read(ctx, state.Path, follow.Cursor{}, parser.Line)
	case logged.AtEnd:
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
