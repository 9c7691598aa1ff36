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
func (b *bench) usageJobs(h history, db string) (whole, daily *job) {
	args := append([]string{"query", "usage", "--format", "csv"}, windowUntilEnd(h.start())...)
	whole = b.tokrec(db, slices.Concat(args, []string{"--by", "model"})...)
	daily = b.tokrec(db, slices.Concat(args, []string{"--by", "day,model", "--tz", "Europe/Berlin"})...)
	whole.check = h.truth.checkCSV
	daily.check = h.truth.checkCSV
	return whole, daily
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
	year, db, err := b.ledger(b.yearDays(), historyServers)
	if err != nil {
		return nil, err
	}
	whole, daily := b.usageJobs(year, db)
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
	if err := b.raceWarm(b.runs, slices.Concat([]*job{whole}, peerWhole, []*job{daily}, peerDaily)...); err != nil {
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
		{work: "the year's totals by model", own: wall(whole), rivals: quickestFirst(peerWhole), maxRatio: 0.18},
		{work: "the year by day and model, in Europe/Berlin, as CSV", own: wall(daily), rivals: quickestFirst(peerDaily), maxRatio: 0.4},
	}, nil
}

func rivalPeers() []peers.Peer { return []peers.Peer{peers.VictoriaMetrics, peers.Prometheus} }

// overview measures bare `tokrec`. Naming a command spares reading the others'
// flags, so `tokrec query --version` is the shortest that it can take.
func (b *bench) overview() ([]row, error) {
	var jobs []*job
	for _, days := range []int{b.yearDays(), b.decadeDays()} {
		_, db, err := b.ledger(days, historyServers)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, &job{args: []string{b.path("tokrec")}, env: []string{"TOKREC_DB=" + db}, check: printed("All time")})
	}
	startUp := &job{args: []string{b.path("tokrec"), "query", "--version"}}
	if err := b.raceClose(jobs[0], jobs[1], startUp); err != nil {
		return nil, err
	}
	rivals := []rival{{"`tokrec query --version`", wall(startUp)}}
	return []row{
		{work: "bare `tokrec` after the year", own: wall(jobs[0]), rivals: rivals, maxRatio: 3},
		{work: "bare `tokrec` after ten years", own: wall(jobs[1]), rivals: rivals, maxRatio: 5},
	}, nil
}

// flatMemory measures the work that goes through every interval of a long or wide history.
func (b *bench) flatMemory() ([]row, error) {
	const limitMiB = 96
	_, wide, err := b.ledger(35, b.scaled(200))
	if err != nil {
		return nil, err
	}
	_, long, err := b.ledger(b.decadeDays(), historyServers)
	if err != nil {
		return nil, err
	}
	throughput := b.tokrec(wide, "query", "throughput", "--since", "all")
	requests := b.tokrec(wide, "query", "requests", "--since", "all")
	void := b.onCopy(long, "db", "void", "--target", "model0", "--since", "all", "--yes")
	if err := b.raceSlow(throughput, requests, void); err != nil {
		return nil, err
	}
	return []row{
		{work: "`query throughput` of 200 targets over 35 days: memory", own: memory(throughput), maxOwn: limitMiB},
		{work: "`query requests` of the same: memory", own: memory(requests), maxOwn: limitMiB},
		{work: "`db void` of a target's ten years: memory", own: memory(void), maxOwn: limitMiB},
	}, nil
}
