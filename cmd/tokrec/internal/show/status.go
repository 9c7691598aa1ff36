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
	"github.com/tokrec/tokrec/internal/problem"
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
	for _, line := range s.problemLines() {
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
	var parts []string
	for _, check := range stateChecks() {
		names := s.failingTargets(check)
		switch {
		case len(names) == 0:
		case check == problem.CheckRecorder:
			parts = append(parts, string(check))
		case len(names) > maxNames:
			parts = append(parts, fmt.Sprintf("%s (%s)", check, plain.Count(len(names), "target")))
		default:
			parts = append(parts, fmt.Sprintf("%s (%s)", check, strings.Join(names, ", ")))
		}
	}
	return strings.Join(parts, ", ")
}

// stateChecks returns the checks that are always made.
func stateChecks() []problem.Check {
	return []problem.Check{problem.CheckRecorder, problem.CheckUnread, problem.CheckHung, problem.CheckProbes, problem.CheckCounting}
}

// failingTargets returns the targets that fail a check. The recorder has the empty name.
func (s Status) failingTargets(check problem.Check) (names []string) {
	for _, p := range s.Problems() {
		if p.Kind.Entry().Check == check {
			names = plain.AppendNew(names, p.Target)
		}
	}
	return names
}

func (s Status) columns(style table.Style) []table.Column {
	columns := []table.Column{
		{Title: "Target", Key: true, Name: true}, {Title: "State"}, {Title: "Last\nreading"}, {Title: "Engine"}, {Title: "Model", Name: true},
		{Title: "Prompt\ntoday", Right: true}, {Title: "Generated\ntoday", Right: true},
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
			count(t.PromptTokensToday), count(t.GenerationTokensToday))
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
	if slices.ContainsFunc(t.Lasting, func(p problem.Problem) bool { return p.Kind.Entry().Check == problem.CheckHung }) && t.ReplicasUp <= 1 {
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
		return "in " + plain.Minutes(-age)
	case age < time.Second:
		return "just now"
	default:
		return plain.Minutes(age) + " ago"
	}
}

// problemLines returns each problem once, after the names of all the targets that have it.
func (s Status) problemLines() (lines []string) {
	var all []problem.Problem
	for _, t := range s.Targets {
		isToldByHeadline := func(p problem.Problem) bool {
			return p.Kind == problem.Unread && t.State == store.Up && !s.IsRecording()
		}
		all = append(all, slices.DeleteFunc(s.shownProblems(t), isToldByHeadline)...)
	}
	all = append(all, problem.New(problem.Untried).OnEach(s.Unrecorded)...)
	for _, line := range problem.Lines(all) {
		lines = append(lines, line+".")
	}
	return lines
}

// shownProblems leaves out those of a target's problems that another one tells of.
func (s Status) shownProblems(t health.Target) (shown []problem.Problem) {
	for _, p := range s.ProblemsOf(t) {
		isRepeated := slices.ContainsFunc(shown, func(other problem.Problem) bool { return strings.Contains(other.Detail, p.Detail) })
		if !isRepeated {
			shown = append(shown, p)
		}
	}
	return shown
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
	if warning := s.ScheduleWarning(s.Schedule); warning != "" {
		line += "; " + warning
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
	return "tokrec cron install " + cmp.Or(plain.Quoted(names...), "TARGET...")
}
