package engine

import (
	"slices"
	"strings"
	"sync"
)

// metric is one name that samples are read under.
type metric struct {
	// engine is nil for a metric of the process itself.
	engine *engine
	// name is as in the engine's table, with no prefix.
	name string
	// order sorts metrics by engine, with those of the process first.
	order int
	// only, if set, is a label that a series must have to be read.
	only Label
}

// metricsByName finds a metric by its full name, written with "_" for ":".
var metricsByName = sync.OnceValue(func() map[string]*metric {
	byName := make(map[string]*metric, 256)
	add := func(e *engine, prefix, name string) *metric {
		if byName[prefix+name] == nil {
			byName[prefix+name] = &metric{engine: e, name: name, order: len(byName)}
		}
		return byName[prefix+name]
	}
	add(nil, "", startTimeMetric)
	add(nil, "", cpuTimeMetric)
	add(nil, "", requestsMetric).only = Label{"handler", firstListedModel.Path}
	for i := range engines() {
		e := &engines()[i]
		prefix := withoutColons(e.prefix)
		for _, name := range e.metricNames() {
			add(e, prefix, name)
		}
		if e.startupTime.name != "" {
			add(e, prefix, e.startupTime.name).only = e.startupTime.Label
		}
		if e.countsOwnRequests {
			add(e, prefix, requestsMetric).only = Label{"endpoint", "/metrics"}
		}
	}
	return byName
})

// MetricNames returns the name of every sample that an import reads, in order,
// and in each spelling that a server may use.
func MetricNames() []string {
	var names []string
	for name, m := range metricsByName() {
		if name == requestsMetric {
			continue // any program may export it, and tokrec's requests are in no imported history
		}
		names = append(names, name)
		if m.engine != nil {
			names = append(names, m.engine.prefix+m.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func withoutColons(name string) string { return strings.ReplaceAll(name, ":", "_") }

// metricNames returns the names in the engine's table.
func (e *engine) metricNames() []string {
	if e.Usage != FromCounters {
		return nil
	}
	names := slices.Concat([]string{createdMetric}, e.running, e.waiting, e.kvCache)
	if e.sleepState != "" {
		names = append(names, e.sleepState)
	}
	for _, c := range e.counters {
		if c.name != cpuTimeMetric || !e.readsProcessCPU {
			names = append(names, c.name)
		}
		if c.less != "" {
			names = append(names, c.less)
		}
	}
	for _, h := range e.histograms {
		for _, name := range h.names {
			names = append(names, name+"_bucket", name+"_sum", name+"_count")
		}
	}
	return names
}
