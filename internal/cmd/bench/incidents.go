package main

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/tokrec/tokrec/internal/testutil/peers"
)

func (b *bench) incidents() ([]row, error) {
	m, err := b.startMonth()
	if err != nil {
		return nil, err
	}
	defer m.Stop()
	if !exists(b.monthLedgerPath()) {
		if err := b.race(1, b.importMonthJob(m, m.URL)); err != nil {
			return nil, err
		}
	}
	incidents := b.tokrec(b.monthLedgerPath(), append([]string{"query", "incidents", "--format", "json"}, windowUntilEnd(m.fleet.Start)...)...)
	incidents.check = m.checkIncidents
	percentiles := curlJob(m.checkPercentiles, m.QueryURL(peers.Query{
		Expression: "histogram_quantile(0.95, sum by (job, le) (increase(vllm:time_to_first_token_seconds_bucket[1h])))",
		Start:      m.fleet.Start.Add(time.Hour), End: historyEnd(), Step: time.Hour,
	}))
	if err := b.raceWarm(b.runs, incidents, percentiles); err != nil {
		return nil, err
	}
	rivals := []rival{{"VictoriaMetrics, its p95 by hour", wall(percentiles)}}
	return []row{{work: "the month's incidents", own: wall(incidents), rivals: rivals, maxRatio: 1}}, nil
}

// checkIncidents checks that the slow night is found, within two ticks of its start.
func (m month) checkIncidents(report []byte) error {
	var parsed struct {
		Rows []struct {
			Time   time.Time
			Target string
		}
	}
	if err := json.Unmarshal(report, &parsed); err != nil {
		return err
	}
	for _, row := range parsed.Rows {
		if row.Target == "job0" && row.Time.Sub(m.fleet.SlowStart).Abs() <= 2*tickInterval {
			return nil
		}
	}
	return fmt.Errorf("the incident of job0 at %v is not among %v", m.fleet.SlowStart, parsed.Rows)
}

// checkPercentiles checks that the peer has a value for each server in most hours; a quiet one has none.
func (m month) checkPercentiles(answer []byte) error {
	series, err := peers.ParseAnswer(answer)
	if err != nil {
		return err
	}
	values := 0
	for _, s := range series {
		values += len(s.Values)
	}
	if len(series) != m.fleet.Servers || values < m.fleet.Servers*int(m.fleet.Length.Hours())/2 {
		return fmt.Errorf("the peer gave only %d values, in %d series", values, len(series))
	}
	return nil
}
