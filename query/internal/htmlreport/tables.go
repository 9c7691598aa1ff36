package htmlreport

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/incident"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/page"
	"github.com/tokrec/tokrec/query/internal/render"
	"github.com/tokrec/tokrec/query/internal/tally"
	"github.com/tokrec/tokrec/store"
)

// mostListed is how many incidents or events a page lists.
const mostListed = 10

const listedTimeLayout = "Mon " + notes.MinuteLayout

func (b *builder) openingSection() page.Section {
	return page.Section{
		Title: "Opening balance", Table: b.Opening,
		Notes: []string{"This is what a server had counted before its first reading. When it was served is unknown, so it is in no window."},
	}
}

func (b *builder) speedSection(p *periods) page.Section {
	type R = *aggregate.Row
	timed := slices.DeleteFunc(readRows(b.models), func(r R) bool { return r.Ratio(tally.DecodeTokensPerSecond) == nil })
	return page.Section{
		Title: "Speed", Charts: p.speedCharts(),
		Notes: []string{"Speeds are those that one request saw, so they also fall with load. `tokrec query runs` compares versions and model files."},
		Table: render.SheetOf(timed, nil, []render.ColumnOf[R]{
			render.TextColumn("", "Target", func(r *R) string { return (*r).Target }).AsKey(),
			render.TextColumn("", "Model", func(r *R) string { return (*r).Model }).AsKey(),
			render.FloatColumn("", "Decode tokens/s", render.Rate, func(r *R) *float64 { return (*r).Ratio(tally.DecodeTokensPerSecond) }),
			render.FloatColumn("", "Prefill tokens/s", render.Rate, func(r *R) *float64 { return (*r).Ratio(tally.PrefillTokensPerSecond) }),
		}),
	}
}

// describeKind returns "slow: more traffic", or only the kind where the cause is unknown.
func describeKind(i *incident.Incident) string {
	if i.Cause == incident.Unknown {
		return string(i.Kind)
	}
	return string(i.Kind) + ": " + i.Cause.Words()
}

// mostMarked is how many incidents the charts mark, so that the page's size does not grow with the history.
const mostMarked = 100

func (b *builder) incidentMarks(incidents []incident.Incident) (marks []page.Period) {
	for _, i := range incident.Longest(incidents, mostMarked) {
		span := spanOf(b.Scope, timerange.Range{FromMs: i.FromMs, UntilMs: i.UntilMs})
		marks = append(marks, page.Period{Span: span, Label: describeKind(&i)})
	}
	return marks
}

// incidentSection leaves out a probe's error, which may hold an address.
func (b *builder) incidentSection(incidents []incident.Incident) page.Section {
	type R = incident.Incident
	section := page.Section{Title: "Incidents"}
	if len(incidents) > mostListed {
		section.Notes = []string{fmt.Sprintf("The %d longest of %s. `tokrec query incidents` lists them all.",
			mostListed, plain.Count(len(incidents), "incident"))}
	}
	marked := incident.Longest(incidents, mostMarked)
	for i := range marked {
		marked[i].ProbeError = ""
	}
	listed := incident.Longest(marked, mostListed)
	section.Table = render.SheetOf(listed, nil, []render.ColumnOf[R]{
		render.TextColumn("", "Incident", func(r *R) string { return fmt.Sprint("#", slices.Index(marked, *r)+1) }).AsKey(),
		render.TextColumn("", "Target", func(r *R) string { return r.Target }).AsKey(),
		render.TextColumn("", "Time", func(r *R) string { return b.Scope.Time(r.FromMs).Format(listedTimeLayout) }).AsKey(),
		render.TextColumn("", "For", func(r *R) string { return plain.Duration(r.Length()) }),
		render.NewColumn("", "What happened", render.Text, func(r *R) render.Cell { return render.Cell{Known: true, Text: describeKind(r), Flagged: true} }),
		render.ProseColumn("", "Evidence", (*R).Evidence),
	})
	return section
}

// eventSection lists the servers' events; of many, the longest and then the
// latest. It leaves out their details, whose addresses are not for mailing.
func (b *builder) eventSection() page.Section {
	events := slices.DeleteFunc(slices.Clone(b.Events), func(e Event) bool {
		isShown := slices.ContainsFunc(b.servers.Targets, func(part *aggregate.TargetPart) bool { return part.Target.Name == e.Target })
		return !isShown || e.Kind == store.Opening || e.Kind == store.Accepted || e.Kind == store.Voided
	})
	section := page.Section{Title: "Restarts and outages"}
	if len(events) > mostListed {
		section.Notes = []string{fmt.Sprintf("%d of %s: the longest outages, then the latest restarts. `tokrec query events` lists them all.",
			mostListed, plain.Count(len(events), "event"))}
		slices.SortStableFunc(events, func(a, b Event) int { return cmp.Or(cmp.Compare(b.Length, a.Length), b.Time.Compare(a.Time)) })
		events = events[:mostListed]
		slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	}
	section.Table = render.SheetOf(events, nil, []render.ColumnOf[Event]{
		render.TextColumn("", "Target", func(e *Event) string { return e.Target }).AsKey(),
		render.TextColumn("", "Time", func(e *Event) string { return e.Time.Format(listedTimeLayout) }).AsKey(),
		render.TextColumn("", "What happened", func(e *Event) string { return describeEvent(e.Kind) + describeLength(e.Length) }),
	})
	return section
}

func describeLength(length time.Duration) string {
	if length == 0 {
		return ""
	}
	return " for " + plain.Duration(length)
}

func describeEvent(kind store.EventKind) string {
	switch kind {
	case store.Restart:
		return "restarted"
	case store.Switched:
		return "another server answered in its place"
	case store.Gap:
		return "no reading was taken"
	case store.Lost:
		return "request records were lost"
	case store.EventKind(store.Timeout):
		return "timed out"
	case store.EventKind(store.Unauthorized):
		return "refused the key"
	case store.EventKind(store.NoMetrics):
		return "gave no metrics"
	case store.EventKind(store.BadResponse):
		return "gave bad answers"
	}
	return string(kind)
}
