package show

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/cron"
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
	Schedule  *Schedule
}

// Schedule is the database's entry in the crontab or in systemd.
type Schedule struct {
	Kind string
	cron.Job
}

// LastTick returns the zero time if none has run.
func (s Status) LastTick() (last time.Time) {
	for _, t := range s.Targets {
		// After a clock that was ahead, only the ticks that are not in the future count.
		if tick := s.time(t.LastTickMs); tick != nil && tick.After(last) && tick.Before(s.Now.Add(time.Hour)) {
			last = *tick
		}
	}
	return last
}

// IsAlive reports whether ticks come as they used to, or every target is retired.
func (s Status) IsAlive() bool {
	inUse := slices.DeleteFunc(slices.Clone(s.Targets), func(t query.TargetStatus) bool { return t.Retired })
	if len(inUse) == 0 {
		return len(s.Targets) > 0
	}
	last := s.LastTick()
	return !last.IsZero() && slices.ContainsFunc(inUse, func(t query.TargetStatus) bool {
		usualGapMs := t.UsualGapMs
		if s.Schedule != nil {
			usualGapMs = max(usualGapMs, s.Schedule.Every.Milliseconds())
		}
		return t.LastTickMs != 0 && !store.Overdue(s.Now.Sub(last).Milliseconds(), usualGapMs)
	})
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

// warning says what needs doing about a target, or is empty.
func (s Status) warning(t query.TargetStatus) string {
	span := t.Span()
	var parts []string
	if t.Retired {
		return ""
	}
	if span.LastReadingMs != 0 && s.Now.Sub(time.UnixMilli(span.LastReadingMs)) > 24*time.Hour {
		parts = append(parts, "no reading for "+plain.Duration(s.Now.Sub(time.UnixMilli(span.LastReadingMs))))
	}
	switch {
	case t.Damage != nil:
		parts = append(parts, "its records are damaged; run `tokrec db check`")
	case time.UnixMilli(span.LastAttemptMs).After(s.Now.Add(time.Hour)):
		parts = append(parts, "it has stamps in the future; if the clock is right now, run `tokrec db rewind`")
	case t.State == "", t.Overdue && s.IsAlive():
		parts = append(parts, "no tick reads it; schedule it, or if it is gone for good, run `tokrec db retire "+t.Name+"`")
	case t.State != store.Up:
		parts = append(parts, t.Detail)
	}
	if span.LastReadingMs == 0 && t.State != store.Up && t.Damage == nil {
		parts = append(parts, "if it was a mistake, run `tokrec db forget --target "+t.Name+" --yes`")
	}
	return strings.Join(parts, "; ")
}

func (s Status) headline() (string, table.Colour) {
	last := s.LastTick()
	switch {
	case last.IsZero():
		return "Not recording: no tick has run.", table.Red
	case !s.IsAlive():
		return "Not recording: the last tick was " + s.ago(last.UnixMilli()) + ".", table.Red
	}
	return "Recording: the last tick was " + s.ago(last.UnixMilli()) + ".", table.Green
}

func (s Status) scheduleLine() string {
	if s.Schedule == nil {
		return "Schedule: none found. Unless something else runs `tokrec record`, add one with `tokrec cron install`."
	}
	line := "Schedule: " + s.Schedule.Kind
	if s.Schedule.Every != 0 {
		line += ", every " + plain.Duration(s.Schedule.Every)
	}
	if s.Schedule.Probe {
		line += ", with probes"
	}
	if _, err := os.Stat(s.Schedule.Program); err != nil {
		return line + ". Its program " + s.Schedule.Program + " is gone; run `tokrec cron install` again."
	}
	switch {
	case s.IsAlive():
		return line + "."
	case s.Schedule.Kind == "systemd":
		return line + ". See `systemctl --user list-timers`; after a logout it needs `loginctl enable-linger`."
	}
	return line + ". Check that the cron daemon runs, and read the mail or log that it writes."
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
		addRow(columns, t.Name, state(t), s.ago(t.Span().LastReadingMs), cmp.Or(t.Engine, unknown(style)),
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
	for _, t := range s.Targets {
		if warning := s.warning(t); warning != "" {
			paragraph(w, t.Name+": "+warning+".", style)
		}
	}
	if slices.ContainsFunc(s.Targets, func(t query.TargetStatus) bool { return t.RestartSign == "counters" && !t.Retired }) {
		paragraph(w, "Where only counters tell of a restart, one can hide; shorter gaps between ticks make that rarer.", style)
	}
	paragraph(w, s.scheduleLine(), style)
	paragraph(w, "Database: "+s.Database+", "+plain.Bytes(s.SizeBytes)+".", style)
	return nil
}
