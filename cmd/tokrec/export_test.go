package main

import (
	"encoding/csv"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/internal/sim"
)

// billed is what some rows of an export add up to.
type billed struct {
	sim.Counters
	Cost decimal.Decimal
}

// billedBy adds an export's rows up under the key that each is given.
func billedBy(t *testing.T, export string, key func(month, owner, target string) string) map[string]billed {
	t.Helper()
	records, err := csv.NewReader(strings.NewReader(export)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	sums := map[string]billed{}
	for _, record := range records[1:] {
		cell := func(name string) string { return record[slices.Index(records[0], name)] }
		count := func(name string) int64 {
			n, err := strconv.ParseInt(cell(name), 10, 64)
			if err != nil {
				t.Fatalf("%s in %q: %v", name, record, err)
			}
			return n
		}
		k := key(cell("period_start")[:len("2025-10")], cell("owner"), cell("target"))
		sums[k] = billed{
			sums[k].Plus(sim.Counters{Prompt: count("prompt_tokens"), Generation: count("generation_tokens"), Requests: count("requests")}),
			sums[k].Cost.Add(decimal.RequireFromString(cell("cost"))),
		}
	}
	return sums
}

func TestExport_DaysAddUpToMonthsAndToTheTruth(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	var lines strings.Builder
	truth, err := sim.WriteSnapshots(&lines, sim.SnapshotOptions{Days: 60, Servers: 3, End: time.Date(2025, time.November, 5, 0, 0, 0, 0, time.UTC)})
	if err != nil {
		t.Fatal(err)
	}
	s.run("import", s.write("old.jsonl", lines.String()))
	config := s.write("lab.toml", `timezone = "America/New_York"
[[price]]
prompt = 0.37
generation = 1.13
[[price]]
from = 2025-10-17
prompt = 0.41
generation = 1.27
[[owner]]
name = "research"
[[owner]]
name = "teaching"
target = "model1"
from = 2025-10-09
`)
	byMonth := func(month, owner, target string) string { return month + " " + owner + " " + target }
	byTarget := func(_, _, target string) string { return target }
	var wholes []map[string]billed
	for _, zone := range []string{"Europe/Berlin", "America/Santiago", "Asia/Kathmandu"} {
		export := func(flags ...string) string {
			return s.run(append([]string{"export", "--config", config, "--tz", zone}, flags...)...)
		}
		days := export("--since", "all", "--until", "2025-12-01", "--by", "day,owner,target")
		months := map[string]billed{}
		for _, month := range []string{"2025-09", "2025-10", "2025-11"} {
			maps.Copy(months, billedBy(t, export("--month", month), byMonth))
		}
		if diff := cmp.Diff(months, billedBy(t, days, byMonth)); diff != "" || len(months) != 10 {
			t.Errorf("in %s, of %d monthly rows, -months +days:\n%s", zone, len(months), diff)
		}
		wholes = append(wholes, billedBy(t, days, byTarget))
	}
	for name, want := range truth {
		for _, whole := range wholes {
			if got := whole[name]; got.Counters != want || !got.Cost.IsPositive() || !got.Cost.Equal(wholes[0][name].Cost) {
				t.Errorf("%s has %v, want %v at the cost that it has in any zone, %v", name, got, want, wholes[0][name].Cost)
			}
		}
	}
}

func TestWindow_TodayHoldsUntilMidnight(t *testing.T) {
	for clock, want := range map[string]string{"23:59:58.5": "23:59:59", "23:59:59.5": "23:59:59", "00:00:00": "00:00:01"} {
		now, err := time.Parse(time.DateTime, "2025-10-31 "+clock)
		if got := wholeSecond(now).Format(time.DateTime); err != nil || got != "2025-10-31 "+want {
			t.Errorf("%s counts as %s, %v", clock, got, err)
		}
	}
}
