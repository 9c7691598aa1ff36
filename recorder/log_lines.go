package recorder

import (
	"cmp"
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
	read := &logged.Read{Name: "the log " + plain.Text(path), Path: path, From: state.positionIn(path)}
	if run.input.Log != "" {
		state.NamedMs = run.observation.AtMs
	}
	parser := llamalog.Parser{State: state.Parser, LacksCounters: state.LacksCounters}
	parser.BeginRead()
	if isOllama {
		parser.ExpectOllama()
	}
	progress, err := readFrom(ctx, state, read.From, &parser)
	read.HasCounters = parser.Ollama == nil && !state.LacksCounters
	state.Missing = errors.Is(err, follow.ErrNotCreated) && !state.WasRead
	state.WasRead = state.WasRead || err == nil
	if err != nil {
		read.Problem = err.Error()
		state.Parser = decodeLogState(run.history.Log).Parser // the lines will be read again
		return read
	}
	if progress.Gap {
		parser.MayHaveRestarted()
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
	if read.From != logged.AtCursor && run.history.Target.Live.FirstCountedMs == 0 {
		state.First = &follow.Cursor{}
		if read.From == logged.AtEnd {
			state.First = state.Cursor
		}
	}
	state.Parser = parser.State
	state.noteBreak(read, progress, &parser)
	read.Unusable = state.whyUnusable(read, answer)
	read.Interrupted = progress.Interrupted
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
		*s = logState{Path: path, LacksCounters: s.LacksCounters}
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
	progress, err := follow.Read(ctx, state.Path, *state.Cursor, parser.Line)
	if !progress.Replaced {
		return progress, err
	}
	parser.ExpectRepeats()
	again, err := follow.Read(ctx, state.Path, follow.Cursor{}, parser.Line)
	again.Gap = !parser.HasResumed()
	again.NewFile = progress.NewFile
	return again, err
}

// breakCause is why a log lacks lines.
type breakCause string

const (
	leftBehind  breakCause = "left_behind"
	overwritten breakCause = "overwritten"
	rotatedAway breakCause = "rotated_away"
	rateLimited breakCause = "rate_limited"
)

// advice returns the cause in words, with the next step.
func (c breakCause) advice() string {
	switch c {
	case leftBehind:
		return "rotation has put a new file in its place, which the server does not write to; rotate with `copytruncate`, and restart the server once"
	case overwritten:
		return "a restart has emptied it; append the server's output to it, with `>>FILE 2>&1` in place of --log-file or `>FILE`"
	case rotatedAway:
		return "it was truncated or rotated, and no plain or gzipped copy beside it has the last lines; " +
			"rotate with `copytruncate` and `delaycompress`, without `olddir`, and less often than ticks come"
	case rateLimited:
		return "journald has suppressed lines; set LogRateLimitIntervalSec=0 in the server's unit"
	}
	return "append all of this server's output to it, through no filter or buffer, as with `>>FILE 2>&1`"
}

// noteBreak tells a read why lines may be missing. The counters take another
// tick to prove a loss, so the cause is kept until after the next read that has lines.
func (s *logState) noteBreak(read *logged.Read, progress follow.Progress, parser *llamalog.Parser) {
	var found breakCause
	switch {
	case read.From == logged.AtEnd:
	case progress.NewFile && progress.ServerLines == 0:
		found = leftBehind
	case progress.Gap && len(parser.Tally.Started) > 0:
		found = overwritten
	case parser.Suppressed:
		found = rateLimited
	case progress.Gap:
		found = rotatedAway
	}
	s.Break = cmp.Or(found, s.Break)
	read.Advice = s.Break.advice()
	if found == rateLimited || progress.Gap {
		read.Gap = "requests may be missing from " + read.Name + ": " + read.Advice
	}
	if progress.ServerLines > 0 {
		s.Break = found
	}
}

// whyUnusable says why a log that can be read shows none of the server's requests, or "".
func (s *logState) whyUnusable(read *logged.Read, answer observed.Answer) string {
	switch name := read.Name; {
	case answer.State != store.Up:
		return ""
	case s.Parser.Foreign && !s.Parser.Recognised:
		return name + " is not this kind of server's; name the file that its output is appended to"
	case s.Parser.SharedFile:
		return name + " is a router's --log-file, which each model overwrites; append the router's output to it instead, with `>>FILE 2>&1`"
	case s.Break == leftBehind && !read.HasCounters:
		return name + " does not grow: " + read.Advice
	case s.ReadsWithoutGrowth >= maxReadsWithoutGrowth:
		return name + " does not grow, though Ollama logs each reading; name the log that it writes now"
	}
	return ""
}
