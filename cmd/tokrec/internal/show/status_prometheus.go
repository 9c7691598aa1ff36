package show

import (
	"io"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query"
)

// WritePrometheus writes the status for node_exporter's textfile collector,
// which refuses timestamps. totals is all history, by target and model.
func (s Status) WritePrometheus(w io.Writer, totals []query.UsageRow) error {
	for _, f := range slices.Concat(totalFamilies(totals), s.stateFamilies(), []family{s.checkFamily()}) {
		if len(f.Metric) == 0 {
			continue
		}
		if _, err := expfmt.MetricFamilyToText(w, f.MetricFamily); err != nil {
			return err
		}
	}
	return nil
}

// totalFamilies have the names of `export --format openmetrics`, so that they continue an exported history.
func totalFamilies(totals []query.UsageRow) (families []family) {
	for _, counter := range query.CounterFamilies() {
		f := newFamily(dto.MetricType_COUNTER, counter.Name+"_total", counter.Help)
		for _, row := range totals {
			if count := counter.Of(row); count != nil {
				f.add(float64(*count), label("target", row.Target), label("model", row.Model))
			}
		}
		families = append(families, f)
	}
	return families
}

func (s Status) stateFamilies() []family {
	lastTick := newFamily(dto.MetricType_GAUGE, "tokrec_last_tick_timestamp_seconds", "When the last tick ran.")
	if last := s.LastTick(); !last.IsZero() {
		lastTick.add(float64(last.Unix()))
	}
	state := newFamily(dto.MetricType_GAUGE, "tokrec_target_state", "1 for the state of the target's last attempt.")
	lastReading := newFamily(dto.MetricType_GAUGE, "tokrec_target_last_reading_timestamp_seconds", "When the target was last read.")
	replicas := newFamily(dto.MetricType_GAUGE, "tokrec_target_replicas", "Replicas that the last tick listed.")
	replicasUp := newFamily(dto.MetricType_GAUGE, "tokrec_target_replicas_up", "Replicas that the last tick read.")
	for _, t := range s.Targets {
		target := label("target", t.Name)
		state.add(1, target, label("state", stateOf(t)))
		if lastMs := t.Span().LastReadingMs; lastMs != 0 {
			lastReading.add(float64(lastMs/1000), target)
		}
		if t.Replicas > 0 && !t.Retired {
			replicas.add(float64(t.Replicas), target)
			replicasUp.add(float64(t.ReplicasUp), target)
		}
	}
	return []family{lastTick, state, lastReading, replicas, replicasUp}
}

func (s Status) checkFamily() family {
	checks := newFamily(dto.MetricType_GAUGE, "tokrec_check_failed", "1 if this check of `tokrec check` fails, else 0.")
	for _, check := range stateChecks() {
		failing := s.failingTargets(check)
		add := func(target string, labels ...*dto.LabelPair) {
			var value float64
			if slices.Contains(failing, target) {
				value = 1
			}
			checks.add(value, append([]*dto.LabelPair{label("check", string(check))}, labels...)...)
		}
		if check == problem.CheckRecorder {
			add("")
			continue
		}
		for _, t := range s.Targets {
			if !t.Retired {
				add(t.Name, label("target", t.Name))
			}
		}
	}
	return checks
}

type family struct{ *dto.MetricFamily }

func newFamily(kind dto.MetricType, name, help string) family {
	return family{&dto.MetricFamily{Name: &name, Help: &help, Type: &kind}}
}

func (f family) add(value float64, labels ...*dto.LabelPair) {
	metric := &dto.Metric{Label: labels}
	if f.GetType() == dto.MetricType_COUNTER {
		metric.Counter = &dto.Counter{Value: &value}
	} else {
		metric.Gauge = &dto.Gauge{Value: &value}
	}
	f.Metric = append(f.Metric, metric)
}

func label(name, value string) *dto.LabelPair {
	return &dto.LabelPair{Name: &name, Value: new(strings.ToValidUTF8(value, "\uFFFD"))}
}
