package prometheus

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/tokrec/tokrec/recorder/internal/engine"
)

const sampleAnswer = `{"status":"success","data":{"resultType":"matrix","result":[` +
	`{"metric":{"__name__":"a","note":"\"values\":[[1,\"2\"]]"},"values":[[1,"7"],[1.5,"8"],[2.025,"0.25"],[3,"NaN"],[4,"1e+21"],[9,"1"]]},` +
	`{"metric":{"__name__":"native"},"histograms":[[2,{"count":"1"}]]},` +
	`{"metric":{"__name__":"b"},"values":[[2,"9007199254740992"],[2,"5"]]}]}}`

func parseText(text string) ([]rawSeries, error) {
	return new(answerParser).parse(strings.NewReader(text), 1000, 4000)
}

func TestSpellingsOfAnAnswerReadTheSame(t *testing.T) {
	want := []rawSeries{
		{name: "a", labels: []engine.Label{{Name: "note", Value: `"values":[[1,"2"]]`}}, timesMs: []int64{1500, 2025, 4000}, values: []float64{8, 0.25, 1e21}},
		{name: "b", labels: []engine.Label{}, timesMs: []int64{2000}, values: []float64{1 << 53}},
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, []byte(sampleAnswer), "", "  "); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		sampleAnswer, indented.String(),
		strings.NewReplacer("[1.5,", "[15e-1,", "[2.025,", "[2.0250001,").Replace(sampleAnswer),
		strings.Replace(sampleAnswer, `{"status"`, `{"warnings":[],"infos":["x"],"isPartial":false,"status"`, 1),
	} {
		got, err := parseText(text)
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(rawSeries{})); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", text, err, diff)
		}
	}
}

func TestNoPartOfAnAnswerIsTakenAsWhole(t *testing.T) {
	for cut := range len(sampleAnswer) {
		if got, err := parseText(sampleAnswer[:cut]); !errors.Is(err, errCutShort) && !errors.Is(err, errMalformed) {
			t.Fatalf("%s: got %v, %v", sampleAnswer[:cut], got, err)
		}
	}
}

func FuzzSamplesAgreeWithGJSON(f *testing.F) {
	f.Add(sampleAnswer)
	f.Add(`,[1798100000.25,"1200"]`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = parseText(text)
		if !strings.HasSuffix(text, "]") || !gjson.Valid(strings.TrimPrefix(text, ",")) {
			return
		}
		timeMs, value, ok := parsePlainSample([]byte(text))
		wantMs, want, wantOK := parseAnySample([]byte(text))
		if ok && (!wantOK || timeMs != wantMs || math.Float64bits(value) != math.Float64bits(want)) {
			t.Errorf("%s: got %d and %v, want %d and %v", text, timeMs, value, wantMs, want)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	var results []string
	for series := range 1000 {
		var samples []string
		for i := range 200 {
			samples = append(samples, fmt.Sprintf(`[%d.125,"%d"]`, 1798100000+15*i, series*i))
		}
		results = append(results, fmt.Sprintf(`{"metric":{"__name__":"a","le":"%d"},"values":[%s]}`, series, strings.Join(samples, ",")))
	}
	answer := `{"status":"success","data":{"resultType":"matrix","result":[` + strings.Join(results, ",") + `]}}`
	b.Run("scanned", func(b *testing.B) {
		var parser answerParser
		for b.Loop() {
			if _, err := parser.parse(strings.NewReader(answer), 0, math.MaxInt64); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("gjson alone", func(b *testing.B) {
		for b.Loop() {
			var sum float64
			gjson.Get(answer, "data.result").ForEach(func(_, series gjson.Result) bool {
				series.Get("values").ForEach(func(_, sample gjson.Result) bool {
					sum += sample.Get("0").Num + sample.Get("1").Float()
					return true
				})
				return true
			})
		}
	})
}
