package incident

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/tokrec/tokrec/store"
)

var (
	weeksPerEngine = flag.Int("weeks", 12, "simulate so many weeks of each engine with faults, and as many without")
	firstSeed      = flag.Int("seed", 0, "add this to every seed; the thresholds were chosen on the first 100 weeks of 0")
)

func detect(intervals []store.Interval, probes []store.Probe) []Incident {
	detector := NewDetector(probes)
	for i := range intervals {
		detector.Add(&intervals[i])
	}
	return detector.Incidents()
}

// score counts planted faults, and what became of them.
type score struct {
	planted, found int
	// onTime began within two ticks of the fault, and seenAtOnce could already be listed two whole ticks into it.
	onTime, seenAtOnce int
	rightCause         int
	// wrongCause leaves out Unknown.
	wrongCause int
}

// scoreOf returns the score of one fault.
func scoreOf(w *week, p plant, incidents []Incident) (s score) {
	seconds := func(ms int64) float64 { return float64(ms-weekStartMs) / 1000 }
	overlaps := func(i Incident) bool { return seconds(i.FromMs) < p.until && seconds(i.UntilMs) > p.from }
	s.planted++
	at := slices.IndexFunc(incidents, overlaps)
	if at < 0 {
		return s
	}
	s.found++
	if math.Abs(seconds(incidents[at].FromMs)-p.from) <= 2*tickSeconds {
		s.onTime++
	}
	switch incidents[at].Cause {
	case p.cause:
		s.rightCause++
	case Unknown:
	default:
		s.wrongCause++
	}
	if testing.Verbose() {
		ticks := int(math.Ceil(p.from/tickSeconds)) + 2
		if slices.ContainsFunc(detect(w.intervals[:ticks], w.probes[:min(ticks, len(w.probes))]), overlaps) {
			s.seenAtOnce++
		}
	}
	return s
}

func (s *score) add(other score) {
	s.planted += other.planted
	s.found += other.found
	s.onTime += other.onTime
	s.seenAtOnce += other.seenAtOnce
	s.rightCause += other.rightCause
	s.wrongCause += other.wrongCause
}

func (s *score) share(count int) float64 { return float64(count) / float64(s.planted) }

func (s *score) String() string {
	return fmt.Sprintf("%4d planted: found %5.1f%%, start within two ticks %5.1f%%, listed after two ticks %5.1f%%, right cause %5.1f%%, wrong cause %3.1f%%",
		s.planted, 100*s.share(s.found), 100*s.share(s.onTime), 100*s.share(s.seenAtOnce), 100*s.share(s.rightCause), 100*s.share(s.wrongCause))
}

// canShow reports whether an engine times what a cause makes slow. If it does
// not time prompts, longer prompts and cache misses show only once they build a queue.
func (e engine) canShow(cause Cause) bool {
	timesPrompts := slices.Contains(e.metrics, store.TimeToFirstToken) || e.fields.Has(store.PrefillMs)
	return timesPrompts || cause == MoreTraffic || cause == SlowerServer
}

// With -v this prints the figures of docs/incidents.md.
func TestSimulatedWeeks(t *testing.T) {
	var all, timed, untimed score
	var quietWeeks, falseIncidents int
	for n, e := range engines() {
		var ofEngine score
		falseBefore := falseIncidents
		for i := range *weeksPerEngine {
			seed := uint64(*firstSeed + 100_000*(n+1) + 2*i)
			hasProbes := i%2 == 0

			quiet := newWeek(seed, e, hasProbes)
			quiet.run()
			quietWeeks++
			falseIncidents += len(detect(quiet.intervals, quiet.probes))

			faulty := newWeek(seed+1, e, hasProbes)
			faulty.plantEachCause()
			faulty.run()
			incidents := detect(faulty.intervals, faulty.probes)
			for _, p := range faulty.plants {
				result := scoreOf(faulty, p, incidents)
				all.add(result)
				if e.canShow(p.cause) {
					timed.add(result)
					ofEngine.add(result)
				} else {
					untimed.add(result)
				}
			}
		}
		t.Logf("%-21s %s; %d false", e.name, &ofEngine, falseIncidents-falseBefore)
	}
	t.Logf("%-21s %s; %d false in %d weeks", "these together", &timed, falseIncidents, quietWeeks)
	t.Logf("%-21s %s", "prompts not timed", &untimed)
	t.Logf("%-21s %s", "all", &all)
	if timed.share(timed.onTime) < 0.95 {
		t.Errorf("of the faults that are timed, %s; want 95%% within two ticks", &timed)
	}
	if all.share(all.rightCause) < 0.9 {
		t.Errorf("%s; want 90%% with the right cause", &all)
	}
	if 10*falseIncidents >= quietWeeks {
		t.Errorf("%d false incidents in %d weeks, want fewer than one in ten", falseIncidents, quietWeeks)
	}
}

func TestAnIncidentDoesNotDependOnLaterHistory(t *testing.T) {
	w := newWeek(7, engines()[0], true)
	w.plantEachCause()
	w.run()
	whole := detect(w.intervals, w.probes)
	last := slices.MaxFunc(whole, func(a, b Incident) int { return cmp.Compare(a.FromMs, b.FromMs) })
	ticks := min(int(last.UntilMs-weekStartMs)/1000/tickSeconds+12, weekTicks)
	cut := detect(w.intervals[:ticks], w.probes[:ticks])
	if len(cut) != len(whole) || cut[len(cut)-1].Detail != last.Detail {
		t.Errorf("an hour after it the incidents were %+v, and at the week's end %+v", cut, whole)
	}
}

func BenchmarkWeek(b *testing.B) {
	w := newWeek(1, engines()[0], true)
	w.plantEachCause()
	w.run()
	for b.Loop() {
		detect(w.intervals, w.probes)
	}
}
