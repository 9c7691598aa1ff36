package prometheus

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/engine"
)

const (
	instanceLabel = "instance"
	// upMetric is the series that a scraper writes for each scrape, with exactly the labels that it adds to the others.
	upMetric        = "up"
	startTimeMetric = "process_start_time_seconds"
)

// replicaID names a replica by the values of the name label and of `instance`.
type replicaID struct{ name, instance string }

// series is a raw series that an engine reads.
type series struct {
	*rawSeries
	meaning *engine.Series
}

// replicaSeries sorts a chunk's series by replica. Series of programs that are no engine are left out.
func replicaSeries(all []rawSeries, nameLabel string) (map[replicaID][]series, error) {
	byInstance := map[string][]*rawSeries{}
	for i := range all {
		if raw := &all[i]; len(raw.values) > 0 {
			instance := raw.label(instanceLabel)
			byInstance[instance] = append(byInstance[instance], raw)
		}
	}
	replicas := map[replicaID][]series{}
	for instance, raws := range byInstance {
		ofEngine, processWide, err := interpret(raws)
		if err != nil {
			return nil, err
		}
		byName := map[string][]series{}
		for _, s := range ofEngine {
			name := s.label(nameLabel)
			if name == "" {
				return nil, fmt.Errorf("the series %s of the instance %q has no label %s to name its target; "+
					"choose another with --name-label, or leave the series out with --match", s.name, plain.Excerpt(instance), nameLabel)
			}
			byName[name] = append(byName[name], s)
		}
		for name, own := range byName {
			// A start time may lack the name label, and another program on the same host may share the instance.
			for _, wide := range processWide {
				if slices.ContainsFunc(own, func(s series) bool { return !s.meaning.IsProcessWide() && s.hasLabels(wide.labels) }) {
					own = append(own, wide)
				}
			}
			replicas[replicaID{name, instance}] = own
		}
	}
	return replicas, nil
}

// interpret reads the labels of one instance's series.
func interpret(raws []*rawSeries) (ofEngine, processWide []series, _ error) {
	var ups, startTimes []*rawSeries
	for _, raw := range raws {
		switch raw.name {
		case upMetric:
			ups = append(ups, raw)
		case startTimeMetric:
			startTimes = append(startTimes, raw)
		}
	}
	// An engine leaves out SGLang's prefill stage only if `instance` shows that it is one process of several.
	hasStages := slices.ContainsFunc(raws, func(raw *rawSeries) bool { return raw.label("engine_type") != "" })
	for _, raw := range raws {
		labels := raw.serverLabels(ups, startTimes)
		if hasStages {
			labels = append(labels, engine.Label{Name: instanceLabel, Value: raw.label(instanceLabel)})
		}
		meaning, err := engine.NewSeries(raw.name, labels)
		switch {
		case err != nil:
			return nil, nil, err
		case meaning == nil:
		case meaning.IsProcessWide():
			processWide = append(processWide, series{raw, meaning})
		default:
			ofEngine = append(ofEngine, series{raw, meaning})
		}
	}
	return ofEngine, processWide, nil
}

// serverLabels returns a series' labels without those that its scraper added.
// If they stayed, a relabelled series, or its copy from a second scraper, would
// look like a new counter and be counted again from zero.
//
// The added labels are those of `up`. Where that was not stored, those of the
// start time stand in, but for any by which a router tells its workers apart.
func (s *rawSeries) serverLabels(ups, startTimes []*rawSeries) []engine.Label {
	isAdded := func(label engine.Label) bool {
		carriesLabel := func(other *rawSeries) bool { return slices.Contains(other.labels, label) && s.hasLabels(other.labels) }
		switch label.Name {
		case "job", instanceLabel:
			return true
		case "model_name", "model":
			// An engine reads these, whoever added them.
			return false
		}
		return slices.ContainsFunc(ups, carriesLabel) ||
			!engine.IsSourceLabel(label.Name) && slices.ContainsFunc(startTimes, carriesLabel)
	}
	return slices.DeleteFunc(slices.Clone(s.labels), isAdded)
}

// label returns the value of a label, or "".
func (s *rawSeries) label(name string) string {
	for _, label := range s.labels {
		if label.Name == name {
			return label.Value
		}
	}
	return ""
}

func (s *rawSeries) hasLabels(labels []engine.Label) bool {
	for _, label := range labels {
		if !slices.Contains(s.labels, label) {
			return false
		}
	}
	return true
}

func compareReplicas(a, b replicaID) int {
	return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.instance, b.instance))
}
