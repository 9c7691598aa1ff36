package engine

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
)

// sample is one value, with the labels that say how to add it up.
type sample struct {
	stitch.Series
	reason, bound string
	// priority is SGLang's: "" is the total, beside which the parts must not be added.
	priority    string
	hasPriority bool
	value       float64
}

// samples holds a body's samples by name, in the order of their series.
type samples map[string][]sample

const maxModelBytes = 1024

// parseSamples runs expfmt over a few lines at a time, because its result takes
// many times the room of its input.
func parseSamples(text []byte) (samples, error) {
	const chunkBytes = 64 << 10
	all, parser := samples{}, expfmt.NewTextParser(model.UTF8Validation)
	for len(text) > 0 {
		length := len(text)
		if length > chunkBytes {
			length = chunkBytes + bytes.IndexByte(text[chunkBytes:], '\n') + 1
		}
		families, err := parser.TextToMetricFamilies(bytes.NewReader(text[:length]))
		if parseError, ok := errors.AsType[expfmt.ParseError](err); ok {
			err = errors.New(plain.Excerpt(parseError.Msg)) // its line number is not the body's
		}
		if err != nil {
			return nil, fmt.Errorf("the answer has a malformed series: %w", err)
		}
		for name, family := range families {
			for _, metric := range family.GetMetric() {
				s := newSample(metric)
				if len(s.Model) > maxModelBytes {
					return nil, errors.New("the answer has a model name of over 1 KiB")
				}
				all[name] = append(all[name], s)
			}
		}
		text = text[length:]
	}
	for name, list := range all {
		all[name] = withoutRepeats(list)
	}
	return all, nil
}

func newSample(metric *dto.Metric) sample {
	s := sample{value: metric.GetUntyped().GetValue()}
	var others []string
	var oldName string
	for _, label := range metric.GetLabel() {
		switch name, value := label.GetName(), label.GetValue(); name {
		case "model_name":
			s.Model = value
		case "name": // SGLang's first release
			oldName = value
		case "engine":
			s.Engine = shortened(value)
		case "le":
			s.bound = value
		case "tp_rank", "pp_rank", "moe_ep_rank", "attn_cp_rank":
			// These ranks repeat the same work.
		default:
			switch name {
			case "finished_reason":
				s.reason = value
			case "priority":
				s.priority, s.hasPriority = value, true
			}
			others = append(others, name+"="+strconv.Quote(value))
		}
	}
	slices.Sort(others)
	s.Model, s.Labels = cmp.Or(s.Model, oldName), shortened(strings.Join(others, ","))
	return s
}

// shortened stands a digest in for long labels. They only tell series apart, and every tick stores them.
func shortened(labels string) string {
	const maxBytes = 64
	if len(labels) <= maxBytes {
		return labels
	}
	digest := sha256.Sum256([]byte(labels))
	return hex.EncodeToString(digest[:12])
}

// withoutRepeats keeps the highest of the samples that stand for the same series.
// A NaN is kept before any number, so that it is noticed.
func withoutRepeats(list []sample) []sample {
	order := func(a, b sample) int {
		return cmp.Or(stitch.CompareSeries(a.Series, b.Series), cmp.Compare(a.bound, b.bound))
	}
	slices.SortFunc(list, order)
	kept := list[:0]
	for _, s := range list {
		if last := len(kept) - 1; last >= 0 && order(kept[last], s) == 0 {
			kept[last].value = max(kept[last].value, s.value)
		} else {
			kept = append(kept, s)
		}
	}
	return kept
}

// maxExact is the highest count that a float64 holds exactly.
const maxExact = 1 << 53

// isCount is false for NaN too.
func isCount(value float64) bool { return value >= 0 && value <= maxExact }
