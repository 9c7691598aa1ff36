package show

import (
	"cmp"
	"fmt"
	"io"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// Reachable counts the targets that are up or asleep.
func Reachable(outcomes []recorder.Outcome) (count int) {
	for _, o := range outcomes {
		if o.Err == nil && (o.State == store.Up || o.State == store.Asleep) {
			count++
		}
	}
	return count
}

// tickLine is one line of a tick's output.
type tickLine struct {
	name  string
	state store.State
	text  string
}

// Tick writes a line for each target. Below it come one for each model behind a
// router, and one for each group of replicas that did more than add tokens.
func Tick(w io.Writer, outcomes []recorder.Outcome, style table.Style) {
	var lines []tickLine
	for _, o := range outcomes {
		lines = append(lines, tickLines(o)...)
	}
	var nameWidth, stateWidth int
	for _, line := range lines {
		nameWidth = max(nameWidth, table.Width(line.name))
		stateWidth = max(stateWidth, len(line.state))
	}
	for _, line := range lines {
		state := style.Paint(stateColour(line.state), pad(string(line.state), stateWidth))
		fmt.Fprintf(w, "%s  %s  %s\n", pad(line.name, nameWidth), state, plain.Text(line.text))
	}
	fmt.Fprintf(w, "%d/%d targets reachable\n", Reachable(outcomes), len(outcomes))
}

func tickLines(o recorder.Outcome) []tickLine {
	if o.Err != nil {
		return []tickLine{{o.Target, "error", "not recorded"}}
	}
	lines := []tickLine{{o.Target, o.State, describeTarget(o)}}
	for _, routed := range o.Routed {
		text := describeReading(routed.State, routed.Event, routed.Detail, routed.PromptTokens, routed.GenerationTokens)
		lines = append(lines, tickLine{"  " + plain.Text(routed.Models[0]), routed.State, text})
	}
	for _, group := range o.Groups {
		if group.State != store.Up || group.Event != "" {
			text := describeReading(group.State, group.Event, group.Detail, group.PromptTokens, group.GenerationTokens)
			lines = append(lines, tickLine{"", group.State, group.String() + ": " + text})
		}
	}
	return lines
}

func describeTarget(o recorder.Outcome) string {
	replicas := fmt.Sprintf("%d of %s up", o.ReplicasUp, plain.Count(o.Replicas, "replica"))
	var text string
	switch {
	case o.State != store.Up && o.Replicas > 0:
		return replicas
	case o.State != store.Up:
		return o.Detail
	case o.Skipped:
		return "skipped: min_interval has not passed"
	case o.IsGateway:
		return fmt.Sprintf("gateway (%s): %s", o.Engine, plain.Count(o.Users, "user"))
	case o.Router && len(o.Routed) == 0:
		text = "llama.cpp router, with no model loaded"
	case o.Router:
		text = "llama.cpp router"
	default:
		text = describeReading(o.State, o.Event, o.Detail, o.PromptTokens, o.GenerationTokens)
	}
	if o.Engine != "" {
		text = fmt.Sprintf("%s (%s): %s", cmp.Or(plain.List(o.Models), "no model loaded"), o.Engine, text)
	}
	if o.Replicas > 0 {
		text += "; " + replicas
	} else if len(o.Groups) > 0 {
		text += "; " + countProcesses(o.Groups)
	}
	return text + describeTickProbe(o.Probe)
}

func describeReading(state store.State, event store.EventKind, detail string, promptTokens, generationTokens int64) string {
	tokens := fmt.Sprintf("%s prompt, %s generated", plain.Int(promptTokens), plain.Int(generationTokens))
	added := fmt.Sprintf("+%s prompt, +%s generated", plain.Int(promptTokens), plain.Int(generationTokens))
	switch {
	case state != store.Up, event == "" && detail != "":
		return detail
	case event == store.Opening:
		return "opening balance " + tokens
	case event == store.Restart:
		return "restarted; " + added
	case event == store.Switched:
		return "another server (" + detail + "); left out " + tokens
	}
	return added
}

// countProcesses describes a body that merges several processes.
func countProcesses(groups []recorder.SourceGroup) string {
	var up, all int
	for _, group := range groups {
		all += group.Count
		if group.State == store.Up {
			up += group.Count
		}
	}
	return fmt.Sprintf("%d of %d processes up", up, all)
}

func describeTickProbe(p *store.Probe) string {
	switch {
	case p == nil:
		return ""
	case p.Error != "":
		return "; probe failed: " + p.Error
	case p.TTFTUs != store.Unknown:
		return "; probe TTFT " + plain.Number(float64(p.TTFTUs)/1000) + " ms"
	}
	return "; probe " + plain.Number(float64(p.EndToEndUs)/1000) + " ms"
}
