package show

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/health"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/schedule"
	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/store"
)

// Status is all that `tokrec status` has found.
type Status struct {
	health.Snapshot
	Database  string
	SizeBytes int64
	// Unrecorded names the configured targets that no tick has tried.
	Unrecorded           []string
	HasConfiguredTargets bool
	// Schedule is nil if none was found.
	Schedule *schedule.Entry
}

// Write writes the status for people.
func (s Status) Write(w io.Writer, style table.Style) error {
	headline, colour := s.headline()
	fmt.Fprintln(w, style.Paint(colour, headline))
	if failing := s.failingChecks(); failing != "" {
		paragraph(w, "Failing checks: "+failing+".", style)
	}
	fmt.Fprintln(w)
	if len(s.Targets) > 0 {
		if err := table.Write(w, s.columns(style), false, style); err != nil {
			return err
		}
		fmt.Fprintln(w)
	}
	for _, line := range s.adviceLines() {
		paragraph(w, line, style)
	}
	paragraph(w, s.scheduleLine(), style)
	paragraph(w, "Database: "+s.Database+", "+plain.Bytes(s.SizeBytes)+".", style)
	return nil
}

// WriteLine writes one line for a status bar: "2/3 up, 1,250,400 tokens today; hung (brain)".
func (s Status) WriteLine(w io.Writer) error {
	var active, reachable int
	var tokens *int64
	for _, t := range s.Targets {
		for _, count := range []*int64{t.PromptTokensToday, t.GenerationTokensToday} {
			if count != nil {
				tokens = cmp.Or(tokens, new(int64))
				*tokens += *count
			}
		}
		if !t.Retired {
			active++
		}
		if state := store.State(stateOf(t)); state == store.Up || state == store.Asleep {
			reachable++
		}
	}
	line := "not recording" // the states are then out of date
	if s.IsRecording() {
		line = fmt.Sprintf("%d/%d up", reachable, active)
	} else if !s.LastImport().IsZero() {
		line = "importing"
	}
	if tokens != nil {
		line += ", " + plain.Count(*tokens, "token") + " today"
	}
	if failing := s.failingChecks(); failing != "" {
		line += "; failing: " + failing
	}
	_, err := fmt.Fprintln(w, plain.Text(line))
	return err
}

func (s Status) headline() (string, table.Colour) {
	last := s.LastTick()
	switch {
	case s.IsRecording():
		return "Recording: the last tick was " + s.ago(last.UnixMilli()) + ".", table.Green
	case s.AllRetired():
		return "Not recording: every target is retired.", table.Yellow
	case !s.LastImport().IsZero():
		return "Importing: the newest reading was " + s.ago(s.LastImport().UnixMilli()) + ".", table.Green
	case last.IsZero():
		return "Not recording: no tick has run.", table.Red
	}
	return "Not recording: the last tick was " + s.ago(last.UnixMilli()) + ".", table.Red
}

// failingChecks lists the findings in short: "recorder, unread (attic, brain)".
func (s Status) failingChecks() string {
	const maxNames = 3
	findings := s.Findings()
	var parts []string
	for _, check := range append([]health.Check{health.Recorder}, health.TargetChecks()...) {
		var names []string
		for _, f := range findings {
			if f.Check == check {
				names = append(names, f.Target)
			}
		}
		switch {
		case len(names) == 0:
		case check == health.Recorder:
			parts = append(parts, string(check))
		case len(names) > maxNames:
			parts = append(parts, fmt.Sprintf("%s (%s)", check, plain.Count(len(names), "target")))
		default:
			parts = append(parts, fmt.Sprintf("%s (%s)", check, strings.Join(names, ", ")))
		}
	}
	return strings.Join(parts, ", ")
}

func (s Status) columns(style table.Style) []table.Column {
	columns := []table.Column{
		{Title: "Target", Key: true, Name: true}, {Title: "State"}, {Title: "Last\nreading"}, {Title: "Engine"}, {Title: "Model", Name: true},
		{Title: "Restarts\ntold by"}, {Title: "Prompt\ntoday", Right: true}, {Title: "Generated\ntoday", Right: true},
	}
	const stateColumn = 1
	text := func(text string) string { return cmp.Or(text, unknown(style)) }
	count := func(n *int64) string {
		if n == nil {
			return unknown(style)
		}
		return plain.Int(*n)
	}
	for i, t := range s.Targets {
		state := stateCell(t)
		addRow(columns, t.Name, state.Text, s.ago(t.Span().LastReadingMs), text(t.Engine), text(strings.Join(t.Models, ", ")),
			text(strings.ReplaceAll(t.RestartSign, "_", " ")), count(t.PromptTokensToday), count(t.GenerationTokensToday))
		columns[stateColumn].Cells[i].Colour = state.Colour
	}
	return columns
}

// stateOf returns the state that scripts see.
func stateOf(t health.Target) string {
	switch {
	case t.Damage != nil:
		return "damaged"
	case t.Retired:
		return "retired"
	}
	return cmp.Or(string(t.State), "imported")
}

// stateCell is stateOf for people: it shows a hung server as such, and how many replicas are up.
func stateCell(t health.Target) table.Cell {
	cell := table.Cell{Text: stateOf(t)}
	if t.Retired || t.State == "" {
		return cell
	}
	if len(t.Hung) > 0 {
		cell.Text = "hung"
	}
	cell.Colour = stateColour(store.State(cell.Text))
	if t.Replicas > 0 {
		cell.Text += fmt.Sprintf(" %d/%d", t.ReplicasUp, t.Replicas)
	}
	return cell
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

// adviceLines returns each advice once, after the names of all the targets that it is for.
func (s Status) adviceLines() (lines []string) {
	isRecording := s.IsRecording()
	namesByAdvice := map[string][]string{}
	for _, t := range s.Targets {
		for _, advice := range s.Advice(t, isRecording, plain.AnyName) {
			namesByAdvice[advice] = append(namesByAdvice[advice], t.Name)
		}
	}
	for _, t := range s.Targets {
		named := s.Advice(t, isRecording, plain.Arguments(t.Name))
		for i, shared := range s.Advice(t, isRecording, plain.AnyName) {
			switch names := namesByAdvice[shared]; {
			case len(names) == 1:
				lines = append(lines, t.Name+": "+named[i]+".")
			case names[0] == t.Name:
				lines = append(lines, strings.Join(names, ", ")+": "+shared+".")
			}
		}
	}
	if len(s.Unrecorded) > 0 {
		lines = append(lines, strings.Join(s.Unrecorded, ", ")+": in the config, but not tried yet; "+
			"`tokrec cron install` with no target schedules all that are there.")
	}
	if slices.ContainsFunc(s.Targets, func(t health.Target) bool { return t.RestartSign == store.ByCounters && !t.Retired }) {
		lines = append(lines, "Where only counters tell of a restart, one can be missed; shorter gaps between ticks make that rarer.")
	}
	return lines
}

func (s Status) scheduleLine() string {
	if s.Schedule == nil {
		return "Schedule: none found. Unless something else runs the ticks, run `" + s.installCommand() + "`."
	}
	line := "Schedule: " + s.Schedule.Kind
	if s.Schedule.Every != 0 {
		line += ", every " + plain.Duration(s.Schedule.Every)
	}
	if s.Schedule.Probe {
		line += ", with probes"
	}
	if advice := s.ScheduleAdvice(s.Schedule); advice != "" {
		line += "; " + advice
	}
	return line + "."
}

// installCommand returns the command that would schedule the known targets.
func (s Status) installCommand() string {
	if s.HasConfiguredTargets {
		return "tokrec cron install"
	}
	var names []string
	for _, t := range s.Targets {
		if t.Address != "" && !t.Retired {
			names = append(names, t.Name)
		}
	}
	arguments := plain.Arguments(names...)
	if arguments == plain.AnyName {
		arguments = "TARGET..."
	}
	return "tokrec cron install " + arguments
}
