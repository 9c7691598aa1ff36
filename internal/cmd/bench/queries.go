package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/testutil/peers"
)

func (b *bench) imports() ([]row, error) {
	year, err := b.history(yearDays)
	if err != nil {
		return nil, err
	}
	decade, err := b.history(decadeDays)
	if err != nil {
		return nil, err
	}
	small, large, python := b.importJob(year), b.importJob(decade), b.script("parse", year.path)
	python.check = printed(fmt.Sprint(year.snapshots()))
	if err := b.race(b.slowRuns(), small, python, large); err != nil {
		return nil, err
	}
	return []row{
		{work: "importing the year", own: wall(small), rivals: []rival{{"Python, only parsing it", wall(python)}}, maxRatio: 1},
		{work: "that import: memory", own: memory(small), maxOwn: 256},
		tenfold("importing ten years", wall(large), wall(small)),
	}, nil
}

func windowUntilEnd(since time.Time) []string {
	return []string{"--since", since.Format(time.RFC3339), "--until", historyEnd().Format(time.RFC3339)}
}

// usageJobs ask for all of a history: its totals by model, and by day and model.
func (b *bench) usageJobs(days int) (h history, whole, daily *job, err error) {
	h, db, err := b.ledger(days)
	args := append([]string{"query", "usage", "--format", "csv"}, windowUntilEnd(h.start())...)
	whole = b.tokrec(db, slices.Concat(args, []string{"--by", "model"})...)
	daily = b.tokrec(db, slices.Concat(args, []string{"--by", "day,model", "--tz", "Europe/Berlin"})...)
	whole.check, daily.check = h.truth.checkCSV, h.truth.checkCSV
	return h, whole, daily, err
}

// peerJobs are usageJobs for a peer. Its days are UTC's, since PromQL knows no zones.
func peerJobs(server *peers.Server, h history) (whole, daily *job) {
	curl := func(q peers.Query) *job {
		return &job{args: []string{"curl", "--disable", "--silent", "--show-error", "--fail", server.QueryURL(q)}, check: h.truth.checkPeer}
	}
	return curl(peers.Query{Expression: fmt.Sprintf("increase(served_total[%dd])", h.days), End: historyEnd()}),
		curl(peers.Query{Expression: "increase(served_total[1d])", Start: h.start().Add(day), End: historyEnd(), Step: day})
}

func (b *bench) queries() ([]row, error) {
	year, whole, daily, err := b.usageJobs(yearDays)
	if err != nil {
		return nil, err
	}
	_, decadeWhole, decadeDaily, err := b.usageJobs(decadeDays)
	if err != nil {
		return nil, err
	}
	var peerWhole, peerDaily []*job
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
		peerWhole, peerDaily = append(peerWhole, whole), append(peerDaily, daily)
	}
	if err := b.raceWarm(b.runs, slices.Concat([]*job{whole, decadeWhole}, peerWhole, []*job{daily, decadeDaily}, peerDaily)...); err != nil {
		return nil, err
	}
	rivals := func(jobs []*job) (all []rival) {
		for i, peer := range rivalPeers() {
			all = append(all, rival{peer.Title(), wall(jobs[i])})
		}
		return all
	}
	return []row{
		{work: "the year's totals by model", own: wall(whole), rivals: rivals(peerWhole), maxRatio: 0.2},
		tenfold("ten years' totals", wall(decadeWhole), wall(whole)),
		{work: "the year by day and model, in Europe/Berlin, as CSV", own: wall(daily), rivals: rivals(peerDaily), maxRatio: 0.5},
		{work: "that query: memory", own: memory(daily), maxOwn: 64},
		tenfold("ten years by day", wall(decadeDaily), wall(daily)),
	}, nil
}

// rivalPeers has first the one that the targets refer to.
func rivalPeers() []peers.Peer { return []peers.Peer{peers.VictoriaMetrics, peers.Prometheus} }

// onTenYears measures the work that should not feel the length of the history.
func (b *bench) onTenYears() ([]row, error) {
	_, db, err := b.ledger(decadeDays)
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
	oneDay, tenDays, version := summary(day), summary(10*day), &job{args: []string{b.path("tokrec"), "--version"}}
	// Naming a command spares reading the others' flags, so this is the harder baseline.
	bare := &job{args: []string{b.path("tokrec"), "query", "--version"}}
	if err := b.raceWarm(b.runs, oneDay, version, bare, tenDays); err != nil {
		return nil, err
	}
	return []row{
		{work: "a tick on three servers, on ten years of imported history", own: wall(old), rivals: []rival{{"on a new file", wall(fresh)}}, maxRatio: 1.2},
		{work: "the summary of the last 24 hours of those ten years", own: wall(oneDay), maxRatio: 1.5,
			rivals: []rival{{"`tokrec --version`", wall(version)}, {"`tokrec query --version`", wall(bare)}}},
		tenfold("the last ten days", wall(tenDays), wall(oneDay)),
	}, nil
}
