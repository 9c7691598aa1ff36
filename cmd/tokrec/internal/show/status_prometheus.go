package show

import (
	"io"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/health"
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
func totalFamilies(totals []query.UsageRow) []family {
	prompt := newFamily(dto.MetricType_COUNTER, "tokrec_prompt_tokens_total", "Prompt tokens, cached ones included.")
	cached := newFamily(dto.MetricType_COUNTER, "tokrec_cached_tokens_total", "Prompt tokens that a cache served.")
	generation := newFamily(dto.MetricType_COUNTER, "tokrec_generation_tokens_total", "Generated tokens.")
	requests := newFamily(dto.MetricType_COUNTER, "tokrec_requests_total", "Finished requests.")
	for _, row := range totals {
		addKnown := func(f family, count *int64) {
			if count != nil {
				f.add(float64(*count), label("target", row.Target), label("model", row.Model))
			}
		}
		addKnown(prompt, row.PromptTokens)
		addKnown(cached, row.CachedTokens)
		addKnown(generation, row.GenerationTokens)
		addKnown(requests, row.Requests)
	}
	return []family{prompt, cached, generation, requests}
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
	findings := s.Findings()
	failed := func(check health.Check, target string) float64 {
		if slices.ContainsFunc(findings, func(f health.Finding) bool { return f.Check == check && f.Target == target }) {
			return 1
		}
		return 0
	}
	checks := newFamily(dto.MetricType_GAUGE, "tokrec_check_failed", "1 if this check of `tokrec check` fails, else 0.")
	checks.add(failed(health.Recorder, ""), label("check", string(health.Recorder)))
	for _, t := range s.Targets {
		if t.Retired {
			continue
		}
		for _, check := range health.TargetChecks() {
			checks.add(failed(check, t.Name), label("check", string(check)), label("target", t.Name))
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
