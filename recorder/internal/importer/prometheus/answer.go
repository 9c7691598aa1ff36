package prometheus

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/tokrec/tokrec/recorder/internal/engine"
)

// An answer past any of these is given up, which bounds memory whatever a server sends.
const (
	maxSamples    = 1 << 20
	maxBodyBytes  = 64 << 20
	maxLabelBytes = 16 << 20
)

var (
	errTooLarge = errors.New("even ten seconds of samples give an answer that is too large " +
		"(over a million samples, 16 MiB of labels or 64 MiB); check the URL, or narrow the series with --match")
	errCutShort  = errors.New("the answer was cut short")
	errMalformed = errors.New("the answer is not that of Prometheus's query API; " + checkURL)
)

// rawSeries is one series of an answer, with its samples oldest first.
type rawSeries struct {
	name    string
	labels  []engine.Label
	timesMs []int64
	values  []float64
}

// incompleteError is for an answer that the server itself does not vouch for.
type incompleteError struct{ warning string }

func (e *incompleteError) Error() string { return "the answer may be incomplete: " + e.warning }

// answerParser reads the answers to queries for raw samples. It reuses its
// memory, so the series of one answer are valid until the next is parsed.
//
// Samples are nearly all of an answer, and are scanned here as they arrive. The
// rest, with each list of samples left empty, is kept for gjson.
// In BenchmarkParse, gjson alone takes about five times as long.
type answerParser struct {
	in       *bufio.Reader
	envelope []byte
	timesMs  []int64
	values   []float64
	// listEnds has, for each list of samples, its end in timesMs and values.
	listEnds []int
}

// parse returns the series of an answer, with their samples in (afterMs, untilMs].
func (p *answerParser) parse(body io.Reader, afterMs, untilMs int64) ([]rawSeries, error) {
	limited := &io.LimitedReader{R: body, N: maxBodyBytes}
	if p.in == nil {
		p.in = bufio.NewReaderSize(nil, 64<<10)
	}
	p.in.Reset(limited)
	p.envelope = p.envelope[:0]
	p.timesMs = p.timesMs[:0]
	p.values = p.values[:0]
	p.listEnds = p.listEnds[:0]

	err := p.scan(afterMs, untilMs)
	switch {
	case limited.N == 0:
		return nil, errTooLarge
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errCutShort
	case err != nil:
		return nil, err
	}
	return p.readEnvelope(string(p.envelope))
}

// scan splits the answer into its envelope and its samples.
func (p *answerParser) scan(afterMs, untilMs int64) error {
	for {
		piece, err := p.in.ReadSlice('[')
		p.envelope = append(p.envelope, piece...)
		switch {
		case len(p.envelope) > maxLabelBytes:
			return errTooLarge
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil:
			return err
		case opensSamples(p.envelope):
			if err := p.scanSamples(afterMs, untilMs); err != nil {
				return err
			}
			p.envelope = append(p.envelope, ']')
			p.listEnds = append(p.listEnds, len(p.values))
		}
	}
}

const jsonSpace = " \t\r\n"

// opensSamples reports whether a text ends in `"values":[`. No JSON string can hold that, since its quotes are escaped.
func opensSamples(text []byte) bool {
	text, hasColon := bytes.CutSuffix(bytes.TrimRight(text[:len(text)-1], jsonSpace), []byte(":"))
	return hasColon && bytes.HasSuffix(bytes.TrimRight(text, jsonSpace), []byte(`"values"`))
}

// scanSamples reads one series' samples, up to the bracket that closes their list.
func (p *answerParser) scanSamples(afterMs, untilMs int64) error {
	var previousMs int64
	for {
		piece, err := p.in.ReadSlice(']')
		switch {
		case errors.Is(err, io.EOF):
			return errCutShort
		case errors.Is(err, bufio.ErrBufferFull):
			return errMalformed
		case err != nil:
			return err
		}
		timeMs, value, ok := parsePlainSample(piece)
		if !ok {
			if len(bytes.TrimLeft(piece, jsonSpace)) == 1 {
				return nil
			}
			if timeMs, value, ok = parseAnySample(piece); !ok {
				return errMalformed
			}
		}
		switch {
		case timeMs < previousMs:
			return errors.New("the answer's samples are not in order of time")
		case len(p.values) == maxSamples:
			return errTooLarge
		}
		// VictoriaMetrics marks a series that has ended with a NaN, and may hold one time twice.
		if timeMs > max(afterMs, previousMs) && timeMs <= untilMs && !math.IsNaN(value) {
			p.timesMs = append(p.timesMs, timeMs)
			p.values = append(p.values, value)
			previousMs = timeMs
		}
	}
}

// parsePlainSample reads a sample as servers write it: `,[1798100000.25,"1200"]`.
func parsePlainSample(text []byte) (timeMs int64, value float64, ok bool) {
	if text[0] == ',' {
		text = text[1:]
	}
	if text[0] != '[' {
		return 0, 0, false
	}
	// The closing bracket ends every run of digits, so text never becomes empty.
	seconds, length := leadingDigits(text[1:])
	text = text[1+length:]
	if length == 0 || length > 10 {
		return 0, 0, false
	}
	timeMs = seconds * 1000
	if text[0] == '.' {
		fraction, length := leadingDigits(text[1:])
		if length > 3 {
			return 0, 0, false
		}
		timeMs += fraction * [...]int64{0, 100, 10, 1}[length]
		text = text[1+length:]
	}
	if len(text) <= len(`,""]`) || text[0] != ',' || text[1] != '"' || text[len(text)-2] != '"' {
		return 0, 0, false
	}
	text = text[2 : len(text)-2]
	if whole, length := leadingDigits(text); length == len(text) && length <= 18 {
		return timeMs, float64(whole), true
	}
	value, err := strconv.ParseFloat(string(text), 64)
	return timeMs, value, err == nil
}

func leadingDigits(text []byte) (number int64, length int) {
	for length < len(text) && text[length]-'0' <= 9 {
		number = number*10 + int64(text[length]-'0')
		length++
	}
	return number, length
}

// parseAnySample reads a sample in any spelling that JSON allows.
func parseAnySample(text []byte) (timeMs int64, value float64, ok bool) {
	sample := string(bytes.TrimLeft(text, ","+jsonSpace))
	pair := gjson.Parse(sample).Array()
	if !gjson.Valid(sample) || len(pair) != 2 || pair[0].Type != gjson.Number || math.Abs(pair[0].Num) > 1e12 {
		return 0, 0, false
	}
	value, err := strconv.ParseFloat(pair[1].String(), 64)
	return int64(math.Round(pair[0].Num * 1000)), value, err == nil
}

// readEnvelope checks that the answer is whole, and gives each list of samples its labels.
func (p *answerParser) readEnvelope(envelope string) ([]rawSeries, error) {
	if !gjson.Valid(envelope) {
		if gjson.Get(envelope, "status").Exists() {
			return nil, errCutShort
		}
		return nil, errMalformed
	}
	fields := gjson.Parse(envelope).Map()
	data := fields["data"].Map()
	switch {
	case fields["status"].Str == "error":
		return nil, &incompleteError{fields["error"].Str}
	case len(fields["warnings"].Array()) > 0:
		return nil, &incompleteError{fields["warnings"].Array()[0].String()}
	case fields["isPartial"].Bool():
		return nil, &incompleteError{"a storage node did not answer"}
	case fields["status"].Str != "success" || data["resultType"].Str != "matrix":
		return nil, errMalformed
	}

	all := make([]rawSeries, 0, len(p.listEnds))
	seenValues := map[string]string{}
	start := 0
	for _, result := range data["result"].Array() {
		if !result.Get("values").IsArray() {
			continue // a native histogram
		}
		if len(all) == len(p.listEnds) {
			return nil, errMalformed
		}
		end := p.listEnds[len(all)]
		series := rawSeries{timesMs: p.timesMs[start:end], values: p.values[start:end]}
		series.name, series.labels = readLabels(result.Get("metric"), seenValues)
		if series.name == "" {
			return nil, fmt.Errorf("a series has no name, so %w", errMalformed)
		}
		all = append(all, series)
		start = end
	}
	if len(all) != len(p.listEnds) {
		return nil, errMalformed
	}
	return all, nil
}

// readLabels takes each value from seenValues, or adds it there. Equal values
// then share their memory, which makes them quick to compare at every scrape.
func readLabels(metric gjson.Result, seenValues map[string]string) (name string, labels []engine.Label) {
	labels = make([]engine.Label, 0, 8)
	metric.ForEach(func(key, value gjson.Result) bool {
		if key.Str == "__name__" {
			name = value.Str
			return true
		}
		if seenValues[value.Str] == "" {
			seenValues[value.Str] = value.Str
		}
		labels = append(labels, engine.Label{Name: key.Str, Value: seenValues[value.Str]})
		return true
	})
	return name, labels
}
