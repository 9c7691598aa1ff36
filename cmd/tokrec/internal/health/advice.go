package health

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/schedule"
	"github.com/tokrec/tokrec/internal/leftout"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/store"
)

const futureAdvice = "there are timestamps in the future; if the clock is right now, run `tokrec db rewind`"

// Advice says what needs doing about a target, one matter to a text. It includes
// the target's findings. Its commands name the target as argument, so that
// targets with the same problem can share a text.
func (s Snapshot) Advice(t Target, isRecording bool, argument string) []string {
	var advice []string
	switch {
	case t.Damage != nil:
		return []string{"the records are damaged; run `tokrec db check`"}
	case t.Retired:
	case s.isInFuture(t.Span().LastAttemptMs):
		advice = append(advice, futureAdvice)
	default:
		advice = append(advice, s.readingAdvice(t, isRecording, argument), t.hungDetail(), t.probesDetail())
		advice = append(advice, s.caveatAdvice(t)...)
	}
	advice = append(advice, s.switchedAdvice(t, argument)...)
	advice = append(advice, s.lostAdvice(t, argument))
	return slices.DeleteFunc(advice, func(text string) bool { return text == "" })
}

// readingAdvice is for a target that the ticks leave out or cannot read.
func (s Snapshot) readingAdvice(t Target, isRecording bool, argument string) string {
	span := t.Span()
	isSilentForADay := span.LastReadingMs != 0 && s.age(span.LastReadingMs) > 24*time.Hour
	isOnlyImported := t.State == ""
	isSkippedByTicks := isRecording && s.isOverdue(span.LastAttemptMs, t) && store.Overdue(s.age(t.LastTickMs).Milliseconds(), s.Every.Milliseconds())
	isUnscheduled := isOnlyImported && s.isUnread(t) || !isOnlyImported && isSkippedByTicks
	isAnswering := t.State == store.Up || t.State == store.Asleep

	var parts []string
	if isSilentForADay || isRecording && span.LastReadingMs != 0 && s.isUnread(t) {
		parts = append(parts, "no reading for "+plain.Duration(s.age(span.LastReadingMs)))
	}
	switch {
	case isUnscheduled && isOnlyImported:
		parts = append(parts, "only imported so far; import again, or schedule it with `tokrec cron install`")
	case isUnscheduled:
		parts = append(parts, "not being read; schedule it with `tokrec cron install`")
	case !isOnlyImported && t.State != store.Up:
		parts = append(parts, cmp.Or(t.Detail, string(t.State)))
	}
	switch {
	case span.LastReadingMs == 0 && !isAnswering && t.State != store.Loading:
		parts = append(parts, "if it was a mistake, take it out of the schedule and run `tokrec db forget --target "+argument+" --yes`")
	case isUnscheduled || isSilentForADay && !isAnswering:
		parts = append(parts, "if it is gone for good, run `tokrec db retire "+argument+"`")
	}
	return strings.Join(parts, "; ")
}

// caveatAdvice gives each lasting reason why tokens are left out, and the last fault that ended within a day.
func (s Snapshot) caveatAdvice(t Target) (advice []string) {
	var ended problem.Problem
	for _, caveat := range t.Problems {
		switch {
		case !caveat.Kind.Entry().HasHistory:
		case caveat.UntilMs == 0 && caveat.Detail == t.Detail: // readingAdvice gives it
		case caveat.UntilMs == 0:
			advice = append(advice, caveat.Detail)
		case caveat.Kind != problem.NeedsLog && caveat.UntilMs > ended.UntilMs:
			ended = caveat
		}
	}
	if s.age(ended.UntilMs) < 24*time.Hour {
		advice = append(advice, "until "+plain.Duration(max(s.age(ended.UntilMs), time.Second))+" ago, "+ended.Detail)
	}
	return advice
}

// switchedAdvice has a text for the tokens that can be accepted, and one for those that cannot.
func (s Snapshot) switchedAdvice(t Target, argument string) (advice []string) {
	var single, shared []store.Event
	var tokens int64
	for _, event := range t.LeftOut {
		switch {
		case event.Kind != store.Switched:
		case event.Shared:
			shared = append(shared, event)
		default:
			single = append(single, event)
			tokens += max(event.PromptTokens, 0) + max(event.GenerationTokens, 0)
		}
	}
	if len(single) > 0 {
		window := leftout.WindowFlags(single[0].FromMs, single[len(single)-1].FromMs, s.Now.Location())
		advice = append(advice, fmt.Sprintf("left out %s that another process had served before it was first read; to count them, run "+
			"`tokrec db accept --target %s %s`", plain.Count(tokens, "token"), argument, window))
	}
	if len(shared) > 0 {
		advice = append(advice, "tokens were left out while several processes answered at its address; list them as urls in the config, "+
			"and see "+s.eventsCommand(argument, shared[0]))
	}
	return advice
}

func (s Snapshot) lostAdvice(t Target, argument string) string {
	first := slices.IndexFunc(t.LeftOut, func(event store.Event) bool { return event.Kind == store.Lost })
	if first < 0 {
		return ""
	}
	return "some request records were lost before they were read, so its usage may be too low; " +
		s.eventsCommand(argument, t.LeftOut[first]) + " says why"
}

// eventsCommand returns, in backticks, the command that lists a target's events from one of them on.
func (s Snapshot) eventsCommand(argument string, first store.Event) string {
	since := time.UnixMilli(first.FromMs).In(s.Now.Location()).Format(time.RFC3339)
	return "`tokrec query events --target " + argument + " --since " + since + "`"
}

// ScheduleAdvice says why a schedule that exists may not run, or returns "".
func (s Snapshot) ScheduleAdvice(entry *schedule.Entry) string {
	for _, path := range []string{entry.Program, entry.Config} {
		// A path that was edited by hand into ~/... or a bare name is for the shell to find.
		_, err := os.Stat(path)
		if filepath.IsAbs(path) && errors.Is(err, fs.ErrNotExist) {
			return "it needs " + path + ", which is gone; run `tokrec cron install` again"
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
