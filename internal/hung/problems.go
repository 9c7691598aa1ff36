package hung

import (
	"fmt"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/store"
)

// Problems returns the hang and the failing probes that a target has at its last attempt, if any.
func Problems(tx *store.Tx, target *store.Target) (problems []problem.Problem, _ error) {
	// A server that is not up is reported as such, whatever it did before. An imported one has no state.
	if target.Retired || target.State != store.Up && target.State != "" {
		return nil, nil
	}
	stretches, err := Current(tx, target)
	if err != nil {
		return nil, err
	}
	var hangs []string
	for _, stretch := range stretches {
		if len(target.Models) > 1 {
			hangs = append(hangs, stretch.Model+" has "+stretch.String())
		} else {
			hangs = append(hangs, stretch.String())
		}
	}
	if len(target.HungSources) > 0 {
		hangs = append(hangs, fmt.Sprintf("%s had requests, and no progress, for %.0f minutes or more", plain.List(target.HungSources), After.Minutes()))
	}
	if hangs != nil {
		problems = append(problems, problem.New(problem.Hung, strings.Join(hangs, ", and ")))
	}

	failed, err := FailingProbes(tx, target)
	if failed != nil {
		problems = append(problems, problem.New(problem.ProbesFailing, strings.ReplaceAll(failed.Error, "; ", ", ")))
	}
	return problems, err
}
