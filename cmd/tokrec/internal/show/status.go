package show

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/schedule"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

// Status is all that `tokrec status` has found.
type Status struct {
	Now       time.Time
	Database  string
	SizeBytes int64
	Targets   []query.TargetStatus
	// Unrecorded names the configured targets that no tick has tried.
	Unrecorded           []string
	HasConfiguredTargets bool
	Schedule             *schedule.Entry
}

// LastTick returns the zero time if none has run.
func (s Status) LastTick() (last time.Time) {
	for _, t := range s.Targets {
		tickMs := t.LastTickMs
		if t.Address == "" {
			tickMs = min(tickMs, t.LastAttemptMs) // loading an old scrape does not make the ledger current
		}
		// After a clock that was ahead, only the ticks that are not in the future count.
		if tick := s.time(tickMs); tick != nil && tick.After(last) && tick.Before(s.Now.Add(store.ClockSlack)) {
			last = *tick
		}
	}
	return last
}

// isAlive reports whether ticks come as they used to.
func (s Status) isAlive() bool {
	last := s.LastTick()
	return !last.IsZero() && slices.ContainsFunc(s.Targets, func(t query.TargetStatus) bool {
		return !t.Retired && t.LastTickMs != 0 && !store.Overdue(s.Now.Sub(last).Milliseconds(), max(t.UsualGapMs, s.everyMs()))
	})
}

// everyMs is 0 unless a schedule gives the time between ticks.
func (s Status) everyMs() int64 {
	if s.Schedule == nil {
		return 0
	}
	return s.Schedule.Every.Milliseconds()
}

func (s Status) time(ms int64) *time.Time {
	if ms == 0 {
		return nil
	}
	return new(time.UnixMilli(ms).In(s.Now.Location()))
}

func (s Status) ago(ms int64) string {
	switch age := s.Now.Sub(time.UnixMilli(ms)); {
	case ms == 0:
		return "never"
	case age < -time.Minute:
		return "in " + plain.Duration(-age)
	case age < time.Second:
		return "just now"
	default:
		return plain.Duration(age) + " ago"
	}
}

func state(t query.TargetStatus) string {
	switch {
	case t.Damage != nil:
		return "damaged"
	case t.Retired:
		return "retired"
	}
	return cmp.Or(string(t.State), "imported")
}

// warning says what needs doing about a target, or is empty. Its commands
// take argument for the target, so that targets with the same trouble can share one.
func (s Status) warning(t query.TargetStatus, isAlive bool, argument string) string {
	switch {
	case t.Damage != nil:
		return "the records are damaged; run `tokrec db check`"
	case t.Retired:
		return ""
	case time.UnixMilli(t.LastAttemptMs).After(s.Now.Add(store.ClockSlack)):
		return "there are stamps in the future; if the clock is right now, run `tokrec db rewind`"
	}
	var parts []string
	age := s.Now.Sub(time.UnixMilli(t.LastReadingMs))
	isSilent := t.LastReadingMs != 0 && age > 24*time.Hour
	if isSilent {
		parts = append(parts, "no reading for "+plain.Duration(age))
	}
	isLeftOut := t.State == "" || t.Overdue && isAlive && store.Overdue(s.Now.UnixMilli()-t.LastTickMs, s.everyMs())
	switch {
	case isLeftOut:
		parts = append(parts, "not being read; schedule it with `tokrec cron install`")
	case t.State != store.Up:
		parts = append(parts, cmp.Or(t.Detail, string(t.State)))
	}
	switch {
	case t.LastReadingMs == 0 && t.State != store.Up && t.State != store.Asleep && t.State != store.Loading:
		parts = append(parts, "if it was a mistake, take it out of the schedule and run `tokrec db forget --target "+argument+" --yes`")
	case isLeftOut || isSilent && t.State != store.Up && t.State != store.Asleep:
		parts = append(parts, "if it is gone for good, run `tokrec db retire "+argument+"`")
	}
	return strings.Join(parts, "; ")
}

// warnings returns each warning once, after the names of all the targets that have it.
func (s Status) warnings() (lines []string) {
	names, isAlive := map[string][]string{}, s.isAlive()
	for _, t := range s.Targets {
		shared := s.warning(t, isAlive, plain.AnyName)
		names[shared] = append(names[shared], t.Name)
	}
	for _, t := range s.Targets {
		warning := s.warning(t, isAlive, plain.AnyName)
		sharers := names[warning]
		if warning == "" || sharers[0] != t.Name {
			continue
		}
		if len(sharers) == 1 {
			warning = s.warning(t, isAlive, plain.Arguments(t.Name))
		}
		lines = append(lines, strings.Join(sharers, ", ")+": "+warning+".")
	}
	if len(s.Unrecorded) > 0 {
		lines = append(lines, strings.Join(s.Unrecorded, ", ")+": in the config, but not tried yet; "+
			"`tokrec cron install` with no target schedules all that are there.")
	}
	if slices.ContainsFunc(s.Targets, func(t query.TargetStatus) bool { return t.RestartSign == store.ByCounters && !t.Retired }) {
		lines = append(lines, "Where only counters tell of a restart, one can hide; shorter gaps between ticks make that rarer.")
	}
	return lines
}

func (s Status) headline() (string, table.Colour) {
	last := s.LastTick()
	switch {
	case s.isAlive():
		return "Recording: the last tick was " + s.ago(last.UnixMilli()) + ".", table.Green
	case len(s.Targets) > 0 && !slices.ContainsFunc(s.Targets, func(t query.TargetStatus) bool { return !t.Retired }):
		return "Not recording: every target is retired.", table.Yellow
	case last.IsZero():
		return "Not recording: no tick has run.", table.Red
	}
	return "Not recording: the last tick was " + s.ago(last.UnixMilli()) + ".", table.Red
}

func (s Status) scheduleLine() string {
	if s.Schedule == nil {
		command := "tokrec cron install"
		if !s.HasConfiguredTargets {
			var names []string
			for _, t := range s.Targets {
				if t.Address != "" && !t.Retired {
					names = append(names, t.Name)
				}
			}
			targets := plain.Arguments(names...)
			if targets == plain.AnyName {
				targets = "TARGET..."
			}
			command += " " + targets
		}
		return "Schedule: none found. Unless something else runs the ticks, run `" + command + "`."
	}
	line := "Schedule: " + s.Schedule.Kind
	if s.Schedule.Every != 0 {
		line += ", every " + plain.Duration(s.Schedule.Every)
	}
	if s.Schedule.Probe {
		line += ", with probes"
	}
	if warning := s.scheduleWarning(); warning != "" {
		line += "; " + warning
	}
	return line + "."
}

// scheduleWarning says why a schedule that exists may not run, or is empty.
func (s Status) scheduleWarning() string {
	// A path that was edited by hand into ~/... or a bare name is the shell's to find.
	for _, path := range []string{s.Schedule.Program, s.Schedule.Config} {
		if _, err := os.Stat(path); filepath.IsAbs(path) && errors.Is(err, fs.ErrNotExist) {
			return "it needs " + path + ", which is gone; run `tokrec cron install` again"
		}
	}
	switch {
	case s.isAlive():
		return ""
	case s.Schedule.Kind == "systemd":
		return "see `systemctl --user list-timers`; after a logout it needs `loginctl enable-linger`"
	}
	return "check that the cron daemon runs, and read the mail or log that it writes"
}

// Write writes the status for people.
func (s Status) Write(w io.Writer, style table.Style) error {
	headline, colour := s.headline()
	fmt.Fprintf(w, "%s\n\n", style.Paint(colour, headline))
	columns := []table.Column{
		{Title: "Target", Key: true, Name: true}, {Title: "State"}, {Title: "Last\nreading"}, {Title: "Engine"}, {Title: "Model", Name: true},
		{Title: "Restarts\ntold by"}, {Title: "Prompt\ntoday", Right: true}, {Title: "Generated\ntoday", Right: true},
	}
	count := func(n *int64) string {
		if n == nil {
			return unknown(style)
		}
		return plain.Int(*n)
	}
	for i, t := range s.Targets {
		addRow(columns, t.Name, state(t), s.ago(t.LastReadingMs), cmp.Or(t.Engine, unknown(style)),
			cmp.Or(strings.Join(t.Models, ", "), unknown(style)), cmp.Or(strings.ReplaceAll(t.RestartSign, "_", " "), unknown(style)),
			count(t.PromptTokensToday), count(t.GenerationTokensToday))
		if !t.Retired && t.State != "" {
			columns[1].Cells[i].Colour = stateColour(store.State(state(t)))
		}
	}
	if len(s.Targets) > 0 {
		if err := table.Write(w, columns, false, style); err != nil {
			return err
		}
		fmt.Fprintln(w)
	}
	for _, warning := range s.warnings() {
		paragraph(w, warning, style)
	}
	paragraph(w, s.scheduleLine(), style)
	paragraph(w, "Database: "+s.Database+", "+plain.Bytes(s.SizeBytes)+".", style)
	return nil
}
