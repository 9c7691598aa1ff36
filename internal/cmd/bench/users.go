package main

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
)

// gateway compares a tick on a LiteLLM of 40 users and 15 servers with only fetching its metrics.
func (b *bench) gateway() ([]row, error) {
	gateway := &sim.Gateway{FullSize: true}
	gateway.Restart(time.Now())
	crowd := sim.NewCrowd(40, 40, b.seed)
	crowd.NextDay()
	var page []byte
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) }))
	defer server.Close()
	tick := b.tokrec(b.path("gateway.db"), "record", "--quiet", "--strict", "gw="+server.URL)
	tick.prepare = func() error {
		for i := range b.scaled(15) {
			for _, use := range crowd.Share(fmt.Sprintf("http://gpu%d.invalid", i), "model", sim.Counters{Prompt: 90_000, Generation: 9000}) {
				gateway.Add(use)
			}
		}
		page = gateway.Metrics()
		return nil
	}
	curl := curlJob(nil, "--output", os.DevNull, server.URL)
	if err := b.raceWarm(b.runs, tick, curl); err != nil {
		return nil, err
	}
	return []row{
		{work: fmt.Sprintf("a tick on a gateway of %d MB", len(page)/1e6), own: wall(tick), rivals: []rival{{"curl, fetching it", wall(curl)}}, maxRatio: 3},
		{work: "that tick: memory", own: memory(tick), maxOwn: 48},
	}, nil
}

// writeUsers writes a file for `import --users` for the days before historyEnd.
// Each has an even part of what a target served in usageDays.
func writeUsers(path string, crowd *sim.Crowd, usage totals, usageDays, days int) error {
	file := bytes.NewBufferString("time,user,team,target,prompt_tokens,generation_tokens\n")
	for daysAgo := days; daysAgo > 0; daysAgo-- {
		crowd.NextDay()
		date := historyEnd().AddDate(0, 0, -daysAgo).Format(time.DateOnly)
		for _, target := range slices.Sorted(maps.Keys(usage)) {
			served := sim.Counters{Prompt: usage[target].Prompt / int64(usageDays), Generation: usage[target].Generation / int64(usageDays)}
			for _, use := range crowd.Share("", "", served) {
				fmt.Fprintf(file, "%s,%s,%s,%s,%d,%d\n", date, use.User, use.Team, target, use.Prompt, use.Generation)
			}
		}
	}
	return os.WriteFile(path, file.Bytes(), 0o600)
}

// users measures the year with 500 users, of whom 50 use every server on each day.
func (b *bench) users() ([]row, error) {
	year, imported, err := b.ledger(b.yearDays(), historyServers)
	if err != nil {
		return nil, err
	}
	db := b.path("users.db")
	weights := b.path("users.csv")
	duck := b.path("users.duckdb")
	if err := errors.Join(copyFile(imported, db), writeUsers(weights, sim.NewCrowd(500, 50, b.seed), year.truth, year.days, year.days)); err != nil {
		return nil, err
	}
	load := &job{args: []string{"duckdb", duck, "CREATE TABLE weights AS FROM read_csv(" + sqlText(weights) + ")"}}
	if err := b.race(1, b.tokrec(db, "import", "--users", weights), load); err != nil {
		return nil, err
	}
	since := historyEnd().AddDate(0, 0, -min(30, year.days))
	byUser := b.tokrec(db, append([]string{"query", "usage", "--by", "user", "--format", "csv"}, windowUntilEnd(since)...)...)
	byUser.check = printed("user1")
	query := `SELECT "user", sum(prompt_tokens), sum(generation_tokens) FROM weights WHERE "time" >= ` + sqlText(since.Format(time.DateOnly)) + " GROUP BY ALL ORDER BY ALL"
	duckByUser := &job{args: []string{"duckdb", "-readonly", "-csv", duck, query}, check: printed("user1")}
	bytesBefore, beforeErr := fileSize(imported)
	bytesAfter, afterErr := fileSize(db)
	if err := errors.Join(beforeErr, afterErr, b.raceWarm(b.runs, byUser, duckByUser)); err != nil {
		return nil, err
	}
	return []row{
		{work: "what 500 users add to the year's file", own: figure{float64(bytesAfter-bytesBefore) / 1e6, "MB"}, maxOwn: 5},
		{work: "a month by user", own: wall(byUser), rivals: []rival{{"DuckDB, summing the weights", wall(duckByUser)}}, maxRatio: 0.5},
	}, b.checkLedger(db, year.truth)
}
