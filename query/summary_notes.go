package query

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/incident"
	"github.com/tokrec/tokrec/query/internal/latency"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/store"
)

// setSummaryNotes puts the window's incidents first, and keeps only those other
// notes that change how a figure should be read. The usage report has them all.
func (s *scope) setSummaryNotes(report *Report[SummaryRow], table *aggregate.Table) error {
	incidents, err := s.incidentNotes()
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(report.notes, notes.Note.IsNegligible)
	report.setNotes(append(incidents, others...))

	var percentiles []latency.Percentile
	targetsByBasis := map[string][]string{}
	for _, r := range report.Rows {
		percentiles = append(percentiles, r.shownTTFT.Percentiles...)
		if basis := r.ttftBasis(); basis != "" && basis != ofTraffic {
			targetsByBasis[basis] = plain.AppendNew(targetsByBasis[basis], cmp.Or(r.Target, "some rows"))
		}
	}
	report.addNotes(latency.MarkNotes(percentiles)...)
	for _, basis := range slices.Sorted(maps.Keys(targetsByBasis)) {
		report.addNotes(notes.New(notes.Method, nil, "TTFT of "+plain.List(targetsByBasis[basis])+" is that of "+basis))
	}
	if failed := countFailures(table.Total.Probes); failed > 0 {
		report.addNotes(notes.New(notes.FailedProbes, nil, plain.Count(failed, "probe")+" failed; `tokrec query probes` says why"))
	}
	report.addNotes(slices.DeleteFunc(notes.ForUsage(table), func(n notes.Note) bool { return n.Kind == problem.NotFinal })...)
	report.Warnings = append(report.Warnings, notes.Unpriced(table)...)
	return nil
}

func countFailures(probes []*store.Probe) (failures int) {
	for _, p := range probes {
		if p.Error != "" {
			failures++
		}
	}
	return failures
}

// incidentNotes names the longest few incidents, the longest first. It looks at the
// window's last 31 days only, since finding incidents reads every interval.
func (s *scope) incidentNotes() (all []notes.Note, err error) {
	const mostNamed = 3
	const longestSearch = 31 * 24 * time.Hour
	if s.request.wholeWindow.Ms() > 0 {
		return nil, nil // of a batch only the rows are used
	}
	searched := s.Scope
	searched.SinceMs = max(s.SinceMs, min(s.UntilMs, s.Attempts.LastAttemptMs)-longestSearch.Milliseconds())
	found, err := incident.InScope(s.ctx, &searched)
	if err != nil {
		return nil, err
	}
	named := incident.Longest(found.Incidents, mostNamed)
	slices.SortStableFunc(named, func(a, b incident.Incident) int { return cmp.Compare(b.Length(), a.Length()) })
	for _, i := range named {
		all = append(all, notes.Verbatim(notes.Incident, []string{i.Target}, s.describeIncident(&i)))
	}
	if unnamed := len(found.Incidents) - len(named); unnamed > 0 {
		all = append(all, notes.New(notes.Incident, nil, plain.Count(unnamed, "shorter incident")+" not shown; see `tokrec query incidents`"))
	}
	if searched.SinceMs > max(s.SinceMs, s.Attempts.FirstAttemptMs) && len(found.Timed) > 0 {
		all = append(all, notes.New(notes.Method, nil, "incidents are those of the window's last 31 days; `tokrec query incidents` has earlier ones"))
	}
	return all, nil
}

// describeIncident returns "brain was slow for 3h from Fri 25 Dec 01:00, because of more traffic: ...".
func (s *scope) describeIncident(i *incident.Incident) string {
	name := i.Target
	at := slices.IndexFunc(s.Targets, func(t *store.Target) bool { return t.Name == i.Target })
	if len(s.Targets[at].Models) > 1 {
		name = notes.ModelName(i.Target, i.Model)
	}
	length := plain.Minutes(i.Length())
	from := s.Time(i.FromMs).Format("Mon 2 Jan 15:04")
	text := fmt.Sprintf("%s was %s for %s from %s", name, i.Kind, length, from)
	if i.UntilMs >= s.Targets[at].Span().LastReadingMs && !s.IsOverdue(s.Targets[at]) && !s.Targets[at].Retired {
		text = fmt.Sprintf("%s has been %s for %s, since %s", name, i.Kind, length, from)
	}
	if i.Cause != incident.Unknown {
		text += ", because of " + i.Cause.Words()
	}
	return text + "; " + i.Evidence()
}
