package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query"
)

func checkMinCoverage(minCoverage *float64) error {
	if isShare := minCoverage == nil || *minCoverage >= 0 && *minCoverage <= 1; !isShare {
		return usagef("--min-coverage is a share from 0 to 1; for 99%% write 0.99")
	}
	return nil
}

// minCoverageOrDefault returns the coverage that a strict bill needs of each target.
func minCoverageOrDefault(minCoverage *float64) float64 {
	if minCoverage == nil {
		return query.DefaultMinCoverage
	}
	return *minCoverage
}

// checkRows applies --require-final, and --min-coverage where --strict has not.
func (c *exportCmd) checkRows(report *query.Report[query.UsageRow]) (err error) {
	var reason string
	switch {
	case !c.RequireFinal && c.MinCoverage == nil:
	case report.WhyEmpty() != "":
		reason = "the window has no rows; see `tokrec status`"
	case c.RequireFinal && report.WhyNotFinal() != "":
		reason = report.WhyNotFinal()
	case c.MinCoverage != nil && !c.Strict:
		reason, err = describeRowsBelow(report, *c.MinCoverage)
	}
	if err == nil && reason != "" {
		return checkFailedf("nothing was written: %s", reason)
	}
	return err
}

// describeRowsBelow counts the rows that have less than a coverage, and names the first. It returns "" if there is none.
func describeRowsBelow(report *query.Report[query.UsageRow], minCoverage float64) (string, error) {
	var count int
	var first query.Group
	err := report.EachRow(func(row query.UsageRow) {
		if row.Coverage == nil || *row.Coverage < minCoverage {
			first = cmp.Or(first, row.Group)
			count++
		}
	})
	if count == 0 {
		return "", err
	}
	day := first.PeriodStart.Format(time.DateOnly)
	names := slices.DeleteFunc([]string{first.Owner, first.Team, first.User, first.Target, first.Model, "from " + day}, func(name string) bool { return name == "" })
	return fmt.Sprintf("coverage is below %v in %s (first: %s); `tokrec query events --since %s` shows when",
		minCoverage, plain.Count(count, "row"), strings.Join(slices.Compact(names), ", "), day), err
}
