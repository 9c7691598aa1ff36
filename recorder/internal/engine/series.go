package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tokrec/tokrec/recorder/internal/observed"
)

// Label is one of a series' labels.
type Label struct{ Name, Value string }

// Series is a metric with its labels, sorted into what they mean for adding it up.
type Series struct {
	metric *metric
	// source holds the labels that name its process within a merged body.
	source string
	// ownProcess says that its model runs in a process of its own, within that source.
	ownProcess bool
	// key tells it from the metric's other series. It is stored, so its form must never change.
	key observed.Series
	// state is the value of finished_reason or sleep_state.
	state string
	// boundNs is a bucket's upper bound, infiniteBound or badBound.
	boundNs int64
	// job is Prometheus's label of that name.
	job string
	// hasPriority marks one of the parts that SGLang shows beside a gauge's total, with priority
	// scheduling. The total has priority="", which Prometheus stores as no label.
	hasPriority bool
	stage       stage
	// perPID says that the series is one of several API processes' copies.
	perPID bool
	// since is the revision that first gave the series this key, or 0 for the first.
	since uint8
}

// The values of Series.boundNs that are no finite bound.
const (
	infiniteBound = math.MaxInt64
	badBound      = -1
)

// stage is SGLang's `engine_type` label, where prefill and decode run apart.
type stage uint8

const (
	bothStages stage = iota
	prefillStage
	decodeStage
)

const maxModelBytes = 1024

// NewSeries interprets a series' name and labels. It returns nil for a series that is not read.
func NewSeries(name string, labels []Label) (*Series, error) {
	m := metricsByName()[withoutColons(name)]
	if m == nil || m.only != (Label{}) && !slices.Contains(labels, m.only) {
		return nil, nil
	}
	modelLabel := m.modelLabel(labels)
	if m.engine != nil && m.engine.prefix == "" && modelLabel != "model_name" {
		return nil, nil
	}
	s := &Series{metric: m, ownProcess: modelLabel == "model"}
	isBucket := strings.HasSuffix(m.name, "_bucket")
	if isBucket {
		s.boundNs = badBound
	}
	others := make([]string, 0, 8)
	var source []string
	for _, label := range labels {
		if IsSourceLabel(label.Name) && label.Value != "" {
			source = append(source, label.Name+"="+quoteSource(label.Value))
		}
		switch {
		case label.Name == modelLabel:
			s.key.Model = label.Value
		case label.Name == "engine":
			s.key.Engine = shortened(label.Value)
		case label.Name == "le" && isBucket:
			s.boundNs = parseBound(label.Value)
		case label.Name == "__name__", label.Name == "model_name", isRankLabel(label.Name):
			// These do not tell series apart. A model_name that gets here is empty.
		default:
			s.note(label)
			others = append(others, label.Name+"="+strconv.Quote(label.Value))
		}
	}
	if len(s.key.Model) > maxModelBytes {
		return nil, errors.New("the answer has a model name of over 1 KiB")
	}
	slices.Sort(others)
	slices.Sort(source)
	s.key.Labels = shortened(strings.Join(others, ","))
	s.source = strings.Join(source, ",")
	return s, nil
}

// IsProcessWide reports whether the series is one that any process may export, not only an engine.
func (s *Series) IsProcessWide() bool { return s.metric.engine == nil }

// IsTime reports whether the series gives the time at which a process or its counters began, or that it took to start.
func (s *Series) IsTime() bool {
	name := s.metric.name
	return name == startTimeMetric || name == createdMetric || !s.IsProcessWide() && name == s.metric.engine.startupTime.name
}

// IsGauge reports whether the series shows the present load. Any series that is neither a gauge nor a time only rises.
func (s *Series) IsGauge() bool {
	e := s.metric.engine
	name := s.metric.name
	return e != nil && (name == e.sleepState ||
		slices.Contains(e.running, name) || slices.Contains(e.waiting, name) || slices.Contains(e.kvCache, name))
}

// modelLabel returns the name of the label that gives a series' model, or "".
func (m *metric) modelLabel(labels []Label) string {
	has := func(name string) bool {
		return slices.ContainsFunc(labels, func(l Label) bool { return l.Name == name && l.Value != "" })
	}
	switch {
	case has("model_name"):
		return "model_name"
	case has("model") && (m.engine == nil || m.engine.processPerModel):
		return "model"
	case has("name"): // SGLang's first release
		return "name"
	}
	return ""
}

// IsSourceLabel reports whether routers, exporters or Prometheus use a label to tell processes apart.
func IsSourceLabel(name string) bool {
	switch name {
	case "instance", "exported_instance", "pod", "worker_addr", "worker_id", "upstream", "ReplicaId", "WorkerId":
		return true
	}
	return false
}

// isRankLabel reports whether a label's series all repeat the same work.
func isRankLabel(name string) bool {
	return name == "tp_rank" || name == "pp_rank" || name == "moe_ep_rank" || name == "attn_cp_rank"
}

// note keeps the meaning of a label that is also part of the key.
func (s *Series) note(label Label) {
	switch label.Name {
	case "finished_reason", "sleep_state":
		s.state = label.Value
	case "priority":
		s.hasPriority = label.Value != ""
	case "job":
		s.job = label.Value
	case "engine_type":
		switch label.Value {
		case "prefill":
			s.stage = prefillStage
		case "decode":
			s.stage = decodeStage
		}
	case "pid":
		s.perPID = true
	case "name", "le":
		s.since = 2 // revision 1 left these labels out of the key
	}
}

func parseBound(text string) int64 {
	seconds, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil:
		return badBound
	case !isCount(seconds * 1e9):
		return infiniteBound
	}
	// Whole nanoseconds also drop the float noise in TGI's bounds.
	return int64(math.Round(seconds * 1e9))
}

// quoteSource quotes a label's value for a source's name, which people read in events.
func quoteSource(value string) string {
	const maxBytes = 256
	if len(value) > maxBytes {
		value = shortened(value)
	}
	return strconv.Quote(value)
}

// shortened replaces long labels with a digest. They only tell series apart, and every tick stores them.
func shortened(labels string) string {
	const maxBytes = 64
	if len(labels) <= maxBytes {
		return labels
	}
	digest := sha256.Sum256([]byte(labels))
	return hex.EncodeToString(digest[:12])
}

// CompareSeries orders series by source, metric and labels. It returns 0 for
// series that stand for the same work.
func CompareSeries(a, b *Series) int {
	switch {
	case a.source != b.source:
		return strings.Compare(a.source, b.source)
	case a.metric != b.metric:
		return cmp.Compare(a.metric.order, b.metric.order)
	case a.key != b.key:
		return observed.CompareSeries(a.key, b.key)
	}
	return cmp.Compare(a.boundNs, b.boundNs)
}
