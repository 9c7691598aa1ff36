package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/testutil/peers"
)

func windowUntilEnd(since time.Time) []string {
	return []string{"--since", since.Format(time.RFC3339), "--until", historyEnd().Format(time.RFC3339)}
}

// usageJobs ask for all of a history: its totals by model, and by day and model.
func (b *bench) usageJobs(days int) (h history, whole, daily *job, err error) {
	h, db, err := b.ledger(days)
	args := append([]string{"query", "usage", "--format", "csv"}, windowUntilEnd(h.start())...)
	whole = b.tokrec(db, slices.Concat(args, []string{"--by", "model"})...)
	daily = b.tokrec(db, slices.Concat(args, []string{"--by", "day,model", "--tz", "Europe/Berlin"})...)
	whole.check = h.truth.checkCSV
	daily.check = h.truth.checkCSV
	return h, whole, daily, err
}

// peerJobs are usageJobs for a peer. Its days are UTC's, since PromQL knows no zones.
func peerJobs(server *peers.Server, h history) (whole, daily *job) {
	wholeQuery := peers.Query{Expression: fmt.Sprintf("increase(served_total[%dd])", h.days), End: historyEnd()}
	dailyQuery := peers.Query{Expression: "increase(served_total[1d])", Start: h.start().Add(day), End: historyEnd(), Step: day}
	return curlJob(h.truth.checkPeer, server.QueryURL(wholeQuery)), curlJob(h.truth.checkPeer, server.QueryURL(dailyQuery))
}

func curlJob(check func([]byte) error, args ...string) *job {
	return &job{args: append([]string{"curl", "--disable", "--silent", "--show-error", "--fail"}, args...), check: check}
}

func (b *bench) queries() ([]row, error) {
	year, whole, daily, err := b.usageJobs(b.yearDays())
	if err != nil {
		return nil, err
	}
	_, decadeWhole, decadeDaily, err := b.usageJobs(b.decadeDays())
	if err != nil {
		return nil, err
	}
	duck, err := b.loadDuckDB(year)
	if err != nil {
		return nil, err
	}
	duckWhole, duckDaily := duck.usageJobs(year)
	peerNames := []string{"DuckDB"}
	peerWhole := []*job{duckWhole}
	peerDaily := []*job{duckDaily}
	for _, peer := range rivalPeers() {
		dir, err := b.loadedPeer(peer, year)
		if err != nil {
			return nil, err
		}
		server, err := peer.Start(b.ctx, dir)
		if err != nil {
			return nil, err
		}
		defer server.Stop()
		whole, daily := peerJobs(server, year)
		peerNames = append(peerNames, peer.Title())
		peerWhole = append(peerWhole, whole)
		peerDaily = append(peerDaily, daily)
	}
	if err := b.raceWarm(b.runs, slices.Concat([]*job{whole, decadeWhole}, peerWhole, []*job{daily, decadeDaily}, peerDaily)...); err != nil {
		return nil, err
	}
	quickestFirst := func(jobs []*job) (rivals []rival) {
		for i, name := range peerNames {
			rivals = append(rivals, rival{name, wall(jobs[i])})
		}
		slices.SortFunc(rivals, func(a, b rival) int { return cmp.Compare(a.value, b.value) })
		return rivals
	}
	return []row{
		{work: "the year's totals by model", own: wall(whole), rivals: quickestFirst(peerWhole), maxRatio: 0.17},
		{work: "ten years' totals", own: wall(decadeWhole), rivals: []rival{{"one year's", wall(whole)}}, maxRatio: 2},
		{work: "the year by day and model, in Europe/Berlin, as CSV", own: wall(daily), rivals: quickestFirst(peerDaily), maxRatio: 0.35},
		{work: "that query: memory", own: memory(daily), maxOwn: 64},
		tenfold("ten years by day", wall(decadeDaily), wall(daily)),
	}, nil
}

func rivalPeers() []peers.Peer { return []peers.Peer{peers.VictoriaMetrics, peers.Prometheus} }

// largeOutputs measures the memory of the reports that have the most rows.
func (b *bench) largeOutputs() ([]row, error) {
	year, db, err := b.ledger(b.yearDays())
	if err != nil {
		return nil, err
	}
	byMinute := append([]string{"query", "usage", "--step", "1m", "--by", "none"}, windowUntilEnd(year.start())...)
	asCSV := b.tokrec(db, slices.Concat(byMinute, []string{"--format", "csv"})...)
	asCSV.check = year.truth.sum().checkCSV
	asJSON := b.tokrec(db, slices.Concat(byMinute, []string{"--format", "json"})...)
	asJSON.check = year.truth.sum().checkJSON
	openMetrics := b.tokrec(db, "export", "--format", "openmetrics")
	openMetrics.check = year.truth.checkOpenMetrics
	if err := b.raceSlow(asCSV, asJSON, openMetrics); err != nil {
		return nil, err
	}
	return []row{
		{work: "the year at `--step 1m`, as CSV: memory", own: memory(asCSV), maxOwn: 192},
		{work: "the year at `--step 1m`, as JSON: memory", own: memory(asJSON), maxOwn: 192},
		{work: "the year as OpenMetrics: memory", own: memory(openMetrics), maxOwn: 48},
	}, nil
}

// onTenYears measures the work that should not feel the length of the history.
func (b *bench) onTenYears() ([]row, error) {
	_, db, err := b.ledger(b.decadeDays())
	if err != nil {
		return nil, err
	}
	old, fresh, err := b.tickOnHistory(db)
	if err != nil {
		return nil, err
	}
	summary := func(length time.Duration) *job {
		j := b.tokrec(db, append([]string{"query"}, windowUntilEnd(historyEnd().Add(-length))...)...)
		j.check = printed(fmt.Sprint("model", historyServers-1))
		return j
	}
	oneDay := summary(day)
	tenDays := summary(10 * day)
	version := &job{args: []string{b.path("tokrec"), "--version"}}
	bare := b.startUpJob()
	if err := b.raceClose(oneDay, version, bare, tenDays); err != nil {
		return nil, err
	}
	return []row{
		{work: "a tick on three servers, on ten years of imported history", own: wall(old), rivals: []rival{{"on a new file", wall(fresh)}}, maxRatio: 1.2},
		{work: "the summary of the last 24 hours of those ten years", own: wall(oneDay), maxRatio: 1.5,
			rivals: []rival{{"`tokrec --version`", wall(version)}, {"`tokrec query --version`", wall(bare)}}},
		tenfold("the last ten days", wall(tenDays), wall(oneDay)),
	}, nil
}

// startUpJob only starts tokrec. Naming a command spares reading the others'
// flags, so this is a harder baseline than `tokrec --version`.
func (b *bench) startUpJob() *job {
	return &job{args: []string{b.path("tokrec"), "query", "--version"}}
}
