package show

import (
	"fmt"
	"io"
	"strings"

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

// Tick writes a line for each target, and for each model behind a router.
func Tick(w io.Writer, outcomes []recorder.Outcome, style table.Style) {
	var lines []recorder.Outcome
	for _, o := range outcomes {
		if o.Err != nil {
			o.State, o.Detail, o.Routed = "error", "not recorded", nil
		}
		lines = append(lines, o)
		for _, routed := range o.Routed {
			routed.Target, routed.Engine, routed.Models = "  "+plain.Text(routed.Models[0]), "", nil
			lines = append(lines, routed)
		}
	}
	var nameWidth, stateWidth int
	for _, o := range lines {
		nameWidth, stateWidth = max(nameWidth, table.Width(o.Target)), max(stateWidth, len(o.State))
	}
	for _, o := range lines {
		fmt.Fprintf(w, "%s  %s  %s\n", pad(o.Target, nameWidth),
			style.Paint(stateColour(o.State), pad(string(o.State), stateWidth)), plain.Text(describe(o)))
	}
	fmt.Fprintf(w, "%d/%d targets reachable\n", Reachable(outcomes), len(outcomes))
}

func describe(o recorder.Outcome) string {
	var text string
	tokens := fmt.Sprintf("%s prompt, %s generated", plain.Int(o.PromptTokens), plain.Int(o.GenerationTokens))
	added := "+" + strings.Replace(tokens, ", ", ", +", 1)
	switch {
	case o.State != store.Up:
		return o.Detail
	case o.Skipped:
		return "skipped: min_interval has not passed"
	case o.Router && len(o.Routed) == 0:
		text = "llama.cpp router, with no model loaded"
	case o.Router:
		text = "llama.cpp router"
	case o.Event == store.Opening:
		text = "opening balance " + tokens
	case o.Event == store.Restart:
		text = "restarted; " + added
	case o.Event == store.Switched:
		text = "another server (" + o.Detail + "); left out " + tokens
	default:
		text = added
	}
	if o.Engine != "" {
		text = fmt.Sprintf("%s (%s): %s", strings.Join(o.Models, ", "), o.Engine, text)
	}
	switch p := o.Probe; {
	case p == nil:
	case p.Error != "":
		text += "; probe failed: " + p.Error
	case p.TTFTUs != store.Unknown:
		text += "; probe TTFT " + plain.Number(float64(p.TTFTUs)/1000) + " ms"
	default:
		text += "; probe " + plain.Number(float64(p.EndToEndUs)/1000) + " ms"
	}
	return text
}
