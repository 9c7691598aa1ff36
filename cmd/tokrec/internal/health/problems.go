package health

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/schedule"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/store"
)

// Problems returns all that is wrong at present.
func (s Snapshot) Problems() []problem.Problem {
	all := s.recorderProblems()
	for _, t := range s.Targets {
		all = append(all, s.ProblemsOf(t)...)
	}
	return all
}

func (s Snapshot) recorderProblems() []problem.Problem {
	last := s.LastTick()
	var detail string
	switch {
	case s.IsRecording() || s.AllRetired():
		return nil
	case slices.ContainsFunc(s.Targets, func(t Target) bool { return s.isInFuture(t.LastTickMs) }):
		detail = "there are timestamps in the future; " + problem.FutureTimestamps.Entry().Next
	case !last.IsZero():
		detail = "the last tick was " + plain.Minutes(s.Now.Sub(last)) + " ago; `tokrec status` shows the schedule"
	case !s.LastImport().IsZero():
		return nil
	default:
		detail = "no tick has run; start with `tokrec setup`"
	}
	return []problem.Problem{problem.New(problem.NotRecording, detail)}
}

// ProblemsOf returns what is wrong with one target.
func (s Snapshot) ProblemsOf(t Target) []problem.Problem {
	if t.Damage != nil {
		return []problem.Problem{problem.New(problem.Damaged).On(t.Name)}
	}
	// The reading's problem tells of these.
	lasting := slices.DeleteFunc(slices.Clone(t.Lasting), func(p problem.Problem) bool {
		return p.Kind == problem.FutureTimestamps || p.Kind == problem.Unreadable && t.State != store.Up
	})
	if p, found := s.readingProblem(t); found {
		return slices.Insert(lasting, 0, p.On(t.Name))
	}
	return lasting
}

// readingProblem is for a target that the ticks leave out or cannot read.
func (s Snapshot) readingProblem(t Target) (_ problem.Problem, found bool) {
	span := t.Span()
	if t.State == store.Up {
		span.LastReadingMs = span.LastAttemptMs // a gateway, or a router with no model, answers without a reading
	}
	isUnread := t.State != store.Asleep && s.isOverdue(span.LastReadingMs, t)
	isUp := t.State == store.Up || t.State == "" // one that is only imported has no state
	switch {
	case t.Retired:
		return problem.Problem{}, false
	case s.isInFuture(span.LastAttemptMs):
		return problem.New(problem.FutureTimestamps, plain.Duration(-s.age(span.LastAttemptMs))), true
	case !isUnread:
		return problem.New(problem.NotUp, cmp.Or(t.Detail, string(t.State))), !isUp
	}

	const retire = "; if it is gone for good, run `tokrec db retire {targets}`"
	detail := "yet"
	if span.LastReadingMs != 0 {
		detail = "for " + plain.Minutes(s.age(span.LastReadingMs))
	}
	isSkippedByTicks := s.IsRecording() && s.isOverdue(span.LastAttemptMs, t) &&
		store.Overdue(s.age(t.LastTickMs).Milliseconds(), s.Every.Milliseconds())
	switch {
	case t.State == "":
		detail += "; import again, or schedule it with `tokrec cron install`" + retire
	case isSkippedByTicks:
		detail += "; schedule it with `tokrec cron install`" + retire
	case isUp:
	case span.LastReadingMs == 0 && t.State != store.Loading:
		detail += ": " + cmp.Or(t.Detail, string(t.State)) +
			"; if it was a mistake, take it out of the schedule and run `tokrec db forget --target {target} --yes`"
	case span.LastReadingMs != 0 && s.age(span.LastReadingMs) > 24*time.Hour:
		detail += ": " + cmp.Or(t.Detail, string(t.State)) + retire
	default:
		detail += ": " + cmp.Or(t.Detail, string(t.State))
	}
	return problem.New(problem.Unread, detail), true
}

// ScheduleWarning says why a schedule that exists may not run, or returns "".
func (s Snapshot) ScheduleWarning(entry *schedule.Entry) string {
	for _, path := range []string{entry.Program, entry.Config} {
		// A path that was edited by hand into ~/... or a bare name is for the shell to find.
		_, err := os.Stat(path)
		if filepath.IsAbs(path) && errors.Is(err, fs.ErrNotExist) {
			return problem.New(problem.BrokenSchedule, path).Text()
		}
	}
	switch {
	case s.IsRecording():
		return ""
	case entry.Kind == schedule.Systemd:
		return "see `systemctl --user list-timers`; after a logout it needs `loginctl enable-linger`"
	}
	return "check that the cron daemon runs, and read the mail or log that it writes"
}

// Failing returns those of some problems that fail a check.
func Failing(problems []problem.Problem) []problem.Problem {
	return slices.DeleteFunc(slices.Clone(problems), func(p problem.Problem) bool { return p.Kind.Entry().Check == "" })
}
