package show

import (
	"fmt"
	"io"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/health"
	"github.com/tokrec/tokrec/internal/plain"
)

// Findings writes one line for each: "CHECK: TARGET: DETAIL", or with no target "CHECK: DETAIL".
func Findings(w io.Writer, findings []health.Finding) error {
	for _, f := range findings {
		line := f.Detail
		if f.Target != "" {
			line = f.Target + ": " + line
		}
		if _, err := fmt.Fprintf(w, "%s: %s\n", f.Check, plain.Text(line)); err != nil {
			return err
		}
	}
	return nil
}

type checkJSON struct {
	OK       bool          `json:"ok"`
	Findings []findingJSON `json:"findings"`
}

type findingJSON struct {
	Check  health.Check `json:"check"`
	Target *string      `json:"target"`
	Detail string       `json:"detail"`
}

// FindingsJSON writes the result of `tokrec check` for scripts.
func FindingsJSON(w io.Writer, ok bool, findings []health.Finding) error {
	return JSON(w, checkJSON{ok, findingsJSON(findings)})
}

func findingsJSON(findings []health.Finding) []findingJSON {
	out := []findingJSON{}
	for _, f := range findings {
		out = append(out, findingJSON{f.Check, orNull(f.Target), f.Detail})
	}
	return out
}
