package engine

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// Sample is one value of a series.
type Sample struct {
	Series *Series
	Value  float64
}

// The errors for well-formed metrics that count no tokens.
var (
	ErrNoEngine        = errors.New("the metrics have no series of vLLM, llama.cpp, SGLang or TGI")
	ErrNoTokenCounters = errors.New("the metrics have no token counters")
)

// NoTokensAdvice is the next step after ErrNoEngine or ErrNoTokenCounters.
const NoTokensAdvice = "if it is vLLM, start it without --disable-log-stats; if it is a router, record the servers behind it"

// Answer returns what the samples of one scrape show. It reorders and overwrites them.
func Answer(samples []Sample) observed.Answer {
	return AnswerOfSorted(withoutRepeats(samples))
}

// AnswerOfSorted is [Answer] for samples that are sorted by [CompareSeries], with
// no two equal. Checking that would be a sixth of an import's work.
func AnswerOfSorted(samples []Sample) observed.Answer {
	sources, err := readSortedSources(samples)
	switch {
	case errors.Is(err, ErrNoEngine), errors.Is(err, ErrNoTokenCounters):
		return observed.Answer{Status: noMetrics(err)}
	case err != nil:
		return observed.Answer{Status: observed.Status{State: store.BadResponse, Detail: err.Error()}}
	}
	return observed.Answer{Status: observed.Status{State: store.Up}, Sources: sources}
}

func noMetrics(cause error) observed.Status {
	return observed.Status{State: store.NoMetrics, Detail: cause.Error() + "; " + NoTokensAdvice, NeedsPerson: true}
}

// readSources splits samples by the process that they come from, and reads each.
func readSources(samples []Sample) ([]observed.Source, error) {
	separateJobs(samples)
	return readSortedSources(withoutRepeats(samples))
}

// separateJobs makes a source for each job, where a Prometheus scrapes one instance under
// several. As one source their series would be added up, and they may be one process's.
func separateJobs(samples []Sample) {
	firstJobs := map[string]string{}
	hasSeveralJobs := map[string]bool{}
	for _, s := range samples {
		source := s.Series.source
		if source == "" || s.Series.job == "" || s.Series.IsProcessWide() {
			continue
		}
		firstJobs[source] = cmp.Or(firstJobs[source], s.Series.job)
		if firstJobs[source] != s.Series.job {
			hasSeveralJobs[source] = true
		}
	}
	for _, s := range samples {
		if hasSeveralJobs[s.Series.source] {
			s.Series.source += ",job=" + quoteSource(s.Series.job)
		}
	}
}

func readSortedSources(samples []Sample) ([]observed.Source, error) {
	merged := slices.ContainsFunc(samples, func(s Sample) bool {
		return !s.Series.IsProcessWide() && (s.Series.source != "" || s.Series.ownProcess)
	})
	var sources []observed.Source
	var droppedPrefill bool
	for name, own := range byProcess(samples) {
		own, dropped := withoutPrefill(own, merged)
		droppedPrefill = droppedPrefill || dropped
		e, found := chooseEngine(own)
		// A router's own series stand beside those of its workers, and are not an engine's.
		if e == nil || merged && name == "" && !e.hasTokens(found) {
			continue
		}
		source, err := e.readSource(name, found)
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
		if len(sources) > maxSources {
			return nil, errors.New("the answer merges over 1,000 processes")
		}
	}
	switch {
	case len(sources) == 0 && droppedPrefill:
		return nil, nil
	case len(sources) == 0:
		return nil, ErrNoEngine
	case !slices.ContainsFunc(sources, func(s observed.Source) bool { return s.State == store.Up }):
		return nil, ErrNoTokenCounters
	}
	return sources, CheckLimits(sources)
}

// byProcess yields each process's name and its samples, which stay sorted. A
// start time goes only to the process whose labels it carries.
func byProcess(sorted []Sample) iter.Seq2[string, []Sample] {
	return func(yield func(string, []Sample) bool) {
		for rest := sorted; len(rest) > 0; {
			var run []Sample
			run, rest = cutRun(rest, func(a, b *Series) bool { return a.source == b.source })
			source := run[0].Series.source
			if !slices.ContainsFunc(run, func(s Sample) bool { return s.Series.ownProcess && !s.Series.IsProcessWide() }) {
				if !yield(source, run) {
					return
				}
				continue
			}
			byName := map[string][]Sample{}
			for _, s := range run {
				name := source
				if s.Series.ownProcess {
					name = strings.TrimPrefix(source+",model="+quoteSource(s.Series.key.Model), ",")
				}
				byName[name] = append(byName[name], s)
			}
			for _, name := range slices.Sorted(maps.Keys(byName)) {
				if !yield(name, byName[name]) {
					return
				}
			}
		}
	}
}

func (e *engine) readSource(name string, found samplesByName) (observed.Source, error) {
	if !e.hasTokens(found) && !e.mayBeUnused(found) {
		return observed.Source{Name: name, Status: noMetrics(ErrNoTokenCounters)}, nil
	}
	reading, err := e.read(found)
	return observed.Source{Name: name, Status: observed.Status{State: store.Up}, Reading: reading}, err
}

// withoutRepeats sorts samples and keeps the highest of those that stand for
// the same work. A NaN is kept before any number, so that it is noticed.
func withoutRepeats(samples []Sample) []Sample {
	slices.SortFunc(samples, func(a, b Sample) int { return CompareSeries(a.Series, b.Series) })
	kept := samples[:0]
	for _, s := range samples {
		if last := len(kept) - 1; last >= 0 && CompareSeries(kept[last].Series, s.Series) == 0 {
			kept[last].Value = max(kept[last].Value, s.Value)
		} else {
			kept = append(kept, s)
		}
	}
	return kept
}

// cutRun splits samples after the last of the leading ones that are alike.
func cutRun(samples []Sample, alike func(a, b *Series) bool) (run, rest []Sample) {
	length := 1
	for length < len(samples) && alike(samples[0].Series, samples[length].Series) {
		length++
	}
	return samples[:length], samples[length:]
}

// withoutPrefill drops the prefill stage from one source's samples, because the
// decode stage counts the same requests. A prefill worker of a merged body is
// dropped whole, even while its decode worker is missing. A prefill server that
// is recorded by itself is kept.
func withoutPrefill(samples []Sample, merged bool) (kept []Sample, dropped bool) {
	isPrefill := func(s Sample) bool { return s.Series.stage == prefillStage }
	isDecode := func(s Sample) bool { return s.Series.stage == decodeStage }
	switch {
	case !slices.ContainsFunc(samples, isPrefill):
		return samples, false
	case slices.ContainsFunc(samples, isDecode):
		return slices.DeleteFunc(samples, isPrefill), true
	case merged:
		return nil, true
	}
	return samples, false
}

// samplesByName holds the samples of one process by their names in its engine's table, in the order of their series.
type samplesByName map[string][]Sample

// chooseEngine returns the first engine that has token counters among one
// source's samples, or else the first that has any series, or else nil.
func chooseEngine(samples []Sample) (chosen *engine, found samplesByName) {
	var ofProcess []Sample
	for rest := samples; len(rest) > 0; {
		var run []Sample
		run, rest = cutRun(rest, func(a, b *Series) bool { return a.metric.engine == b.metric.engine })
		e := run[0].Series.metric.engine
		if e == nil {
			ofProcess = run
			continue
		}
		candidate := e.group(ofProcess, run)
		if e.hasTokens(candidate) {
			return e, candidate
		}
		if chosen == nil {
			chosen = e
			found = candidate
		}
	}
	return chosen, found
}

func (e *engine) group(ofProcess, ofEngine []Sample) samplesByName {
	found := make(samplesByName, 32)
	for _, rest := range [][]Sample{ofProcess, ofEngine} {
		for len(rest) > 0 {
			var run []Sample
			run, rest = cutRun(rest, func(a, b *Series) bool { return a.metric == b.metric })
			m := run[0].Series.metric
			// SGLang has a CPU time of its own, under its prefix.
			if m.engine == nil && m.name == cpuTimeMetric && !e.readsProcessCPU {
				continue
			}
			found[m.name] = run
		}
	}
	return found
}

func (e *engine) hasTokens(found samplesByName) bool {
	return slices.ContainsFunc(e.counters, func(c counter) bool {
		return (c.field == store.UncachedTokens || c.field == store.GenerationTokens) && len(found[c.name]) > 0
	})
}

// mayBeUnused reports whether a process with no token series may simply not
// have served yet. vLLM V0 and its Rust frontend create those series at first
// use, but label their others with the model, as vLLM's routers do not.
func (e *engine) mayBeUnused(found samplesByName) bool {
	for _, samples := range found {
		if samples[0].Series.key.Model != "" && !samples[0].Series.IsProcessWide() {
			return true
		}
	}
	return e.lazySeries
}
