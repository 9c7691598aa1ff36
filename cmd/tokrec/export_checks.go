package main

import (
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
		return 0.99
	}
	return *minCoverage
}

// shortfalls counts the rows of a report that are not final or not covered.
type shortfalls struct {
	rows                  int
	open, uncovered, thin rowCount
	minCoverage           float64
	// whyOpen is the report's own reason for not being final, which can be a target that has no row.
	whyOpen string
}

// rowCount counts some rows and remembers the first.
type rowCount struct {
	count int
	first query.Group
}

func (c *rowCount) addIf(holds bool, row query.UsageRow) {
	if !holds {
		return
	}
	if c.count == 0 {
		c.first = row.Group
	}
	c.count++
}

func findShortfalls(report *query.Report[query.UsageRow], minCoverage *float64) (shortfalls, error) {
	s := shortfalls{minCoverage: minCoverageOrDefault(minCoverage), whyOpen: report.WhyNotFinal()}
	err := report.EachRow(func(row query.UsageRow) {
		s.rows++
		s.open.addIf(!row.Final, row)
		s.uncovered.addIf(row.Coverage == nil || !query.IsCovered(*row.Coverage), row)
		s.thin.addIf(row.Coverage == nil || *row.Coverage < s.minCoverage, row)
	})
	return s, err
}

// notFinal, like the two methods after it, returns "" if there is no such shortfall.
func (s shortfalls) notFinal() string {
	if s.open.count == 0 && s.rows > 0 {
		return s.whyOpen
	}
	return s.describe(s.open, "not final", "export after the next reading, or if a server is gone for good, run `tokrec db retire NAME`")
}

func coverageAdvice(rows rowCount) string {
	return "tokens may have gone uncounted; `tokrec query events --since " + rows.first.PeriodStart.Format(time.DateOnly) + "` shows when"
}

func (s shortfalls) notFullyCovered() string {
	return s.describe(s.uncovered, "not fully covered", coverageAdvice(s.uncovered))
}

func (s shortfalls) belowMinCoverage() string {
	if s.minCoverage == 1 {
		return s.describe(s.thin, "not fully covered", coverageAdvice(s.thin))
	}
	return s.describe(s.thin, fmt.Sprintf("covered less than %v", s.minCoverage), coverageAdvice(s.thin))
}

func (s shortfalls) describe(rows rowCount, how, advice string) string {
	if rows.count == 0 {
		return ""
	}
	names := slices.DeleteFunc([]string{rows.first.Owner, rows.first.Target, rows.first.Model}, func(name string) bool { return name == "" })
	first := strings.Join(append(slices.Compact(names), "from "+rows.first.PeriodStart.Format(time.DateOnly)), ", ")
	verb := "are"
	if rows.count == 1 {
		verb = "is"
	}
	return fmt.Sprintf("%s of %s %s %s (first: %s); %s", plain.Int(int64(rows.count)), plain.Count(s.rows, "row"), verb, how, first, advice)
}
