package show

import (
	"fmt"
	"io"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
)

// Findings writes a line for each problem that fails a check: "CHECK: TARGET: DETAIL", or with no target "CHECK: DETAIL".
func Findings(w io.Writer, findings []problem.Problem) error {
	for _, p := range findings {
		if _, err := fmt.Fprintf(w, "%s: %s\n", p.Kind.Entry().Check, plain.Text(p.String())); err != nil {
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
	Check  problem.Check `json:"check"`
	Target *string       `json:"target"`
	Detail string        `json:"detail"`
}

// FindingsJSON writes the result of `tokrec check` for scripts.
func FindingsJSON(w io.Writer, ok bool, findings []problem.Problem) error {
	return JSON(w, checkJSON{ok, findingsJSON(findings)})
}

func findingsJSON(findings []problem.Problem) []findingJSON {
	out := []findingJSON{}
	for _, p := range findings {
		out = append(out, findingJSON{p.Kind.Entry().Check, orNull(p.Target), p.Text()})
	}
	return out
}
