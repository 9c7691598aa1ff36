package engine

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/tokrec/tokrec/recorder/internal/observed"
)

// largeBody is held while a body of more than one chunk is parsed. That takes
// several times the body's size, so a tick on many such servers parses one at a time.
var largeBody sync.Mutex

// Read returns the processes that a body of metrics text speaks for. whole says
// that the body is known to be complete, as a file is, and so needs no final
// newline. No error quotes the body, which may echo a key.
func Read(body io.Reader, whole bool) ([]observed.Source, error) {
	selected, err := selectLines(body, whole)
	if err != nil {
		return nil, err
	}
	if len(selected.chunks) > 1 {
		largeBody.Lock()
		defer largeBody.Unlock()
	}
	samples, err := parseChunks(selected)
	if err != nil {
		return nil, err
	}
	sources, err := readSources(samples)
	if e := selected.byPrefix; errors.Is(err, ErrNoEngine) && e != nil {
		// The body has the engine's prefix, but none of the series that are read.
		source, _ := e.readSource("", e.group(unlabelled(samples), nil))
		if source.Reading == nil {
			return nil, ErrNoTokenCounters
		}
		return []observed.Source{source}, nil
	}
	return sources, err
}

// unlabelled returns, sorted, the samples that carry no source's labels.
func unlabelled(samples []Sample) []Sample {
	return withoutRepeats(slices.DeleteFunc(samples, func(s Sample) bool { return s.Series.source != "" }))
}

// parseChunks runs expfmt over one chunk at a time, because its result takes many times the room of its input.
func parseChunks(selected *selection) ([]Sample, error) {
	samples := make([]Sample, 0, selected.kept)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	var labels []Label
	for i, chunk := range selected.chunks {
		selected.chunks[i] = nil
		families, err := parser.TextToMetricFamilies(bytes.NewReader(chunk))
		if err != nil {
			return nil, errors.New("the answer has a series with malformed labels or a malformed value")
		}
		for name, family := range families {
			for _, metric := range family.GetMetric() {
				labels = labels[:0]
				for _, label := range metric.GetLabel() {
					labels = append(labels, Label{label.GetName(), label.GetValue()})
				}
				series, err := NewSeries(name, labels)
				if err != nil {
					return nil, err
				}
				if series != nil {
					samples = append(samples, Sample{series, metric.GetUntyped().GetValue()})
				}
			}
		}
	}
	return samples, nil
}
