package jsonl

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/tokrec/tokrec/store"
)

const sample = `{"ts": 1798100000.25, "model": "brain", "prompt_tokens_total": 1200.0, "generation_tokens_total": 300.0, "request_success_total": 4.0, "num_requests_running": 0.0}`

type namedLine struct {
	Name string
	Line
}

func sampleLine() namedLine {
	return namedLine{"brain", Line{AtMs: 1798100000250, Prompt: 1200, Generation: 300, Requests: 4, Cached: store.Unknown, StartedMs: store.Unknown}}
}

func edited(old, replacement string) string { return strings.Replace(sample, old, replacement, 1) }
func withTime(ts string) string             { return edited("1798100000.25", ts) }
func withPrompt(n string) string            { return edited("1200.0", n) }

func readAll(input string) (lines []namedLine, badLines []*BadLine, fatal error) {
	r, err := NewReader(strings.NewReader(input))
	if err != nil {
		return nil, nil, err
	}
	for {
		name, line, err := r.Next()
		bad, isBad := errors.AsType[*BadLine](err)
		switch {
		case err == nil:
			lines = append(lines, namedLine{name, line})
		case isBad:
			badLines = append(badLines, bad)
		case errors.Is(err, io.EOF):
			return lines, badLines, nil
		default:
			return lines, badLines, err
		}
	}
}

func gzipped(s string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, s)
	w.Close()
	return out.String()
}

func utf16LE(s string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func spellings() []string {
	return []string{
		sample, "\uFEFF" + sample, " \t" + sample + " ", "\x00\x00" + sample, strings.ReplaceAll(sample, " ", ""),
		`{"num_requests_running":-0.0,"request_success_total":4,"generation_tokens_total":3e2,"prompt_tokens_total":1.2E+3,"model":"brain","ts":1798100000250}`,
		edited(`{`, `{"host": "é", "up": true, "x": null, "load": -0.5, "TS": 1, `),
		edited(`{`, `{"more": {"ts": 1, "list": [1, "}\""]}, `),
		edited(`{`, `{"prompt_tokens_total": "1200", "model": "brain", `),
		edited(`"model": "brain"`, `"m\u006fdel": "br\u0061in"`),
		withPrompt(`"1200"`), withPrompt(`" 1.2e3 "`), withPrompt("1200.000000000000000000000"), withPrompt("120000e-2"),
		withTime(`"1798100000.25"`), withTime("1.79810000025e9"), withTime("1798100000250.0"),
		withTime("1798100000250000"), withTime("1798100000250000000"),
		withTime("1798100000.2494998"), withTime(`"2026-12-24T08:13:20.249500Z"`), withTime("1798100000.2504"),
		withTime(`"2026-12-24T09:13:20.25+01:00"`), withTime(`"2026-12-24 03:13:20.25-0500"`),
		withTime(`"2026-12-24t08:13:20.25z"`), withTime(`"2026-12-24 08:13:20.25 UTC"`),
	}
}

func TestSpellingsReadTheSame(t *testing.T) {
	for _, text := range spellings() {
		crlf := "\r\n" + text + "\r\n \r\n" + text + "\r\n"
		for _, input := range []string{text + "\n\n" + text, crlf, gzipped(crlf), utf16LE(crlf), gzipped(utf16LE("\uFEFF" + crlf))} {
			lines, bad, err := readAll(input)
			if !cmp.Equal(lines, []namedLine{sampleLine(), sampleLine()}) || bad != nil || err != nil {
				t.Errorf("%q: got %v, %v, %v", input, lines, bad, err)
			}
		}
	}
}

func TestMissingIsUnknown(t *testing.T) {
	lines, bad, _ := readAll(`{"ts":1798100000,"model":"模型","prompt_tokens_total":9007199254740992,"generation_tokens_total":null,"request_success_total":"","process_start_time_seconds":0.0}`)
	const unknown = store.Unknown
	want := Line{AtMs: 1798100000000, Prompt: 1 << 53, Generation: unknown, Requests: unknown, Running: unknown, Cached: unknown, StartedMs: unknown}
	if !cmp.Equal(lines, []namedLine{{"模型", want}}) {
		t.Errorf("got %v, %v", lines, bad)
	}
}

func refusals() [][2]string {
	return [][2]string{
		{withTime(`"2026-12-24 08:13:20"`), `ts is "2026-12-24 08:13:20": the time has no zone`},
		{withTime(`"2026-12-24"`), "no zone"},
		{withTime(`"01/02/2026"`), "not a time"},
		{withTime("86400"), "2001"},
		{withTime("-1798100000"), "2001"},
		{withTime("20261224081320"), "2001"},
		{withTime("1e999999999999999999999"), "2001"},
		{withTime(`"1970-01-01T00:00:00Z"`), "2001"},
		{withTime("null"), "no ts"},
		{edited(`"ts"`, `"time"`), "no ts"},
		{withPrompt(`"1,234"`), `prompt_tokens_total is "1,234": not a plain number`},
		{withPrompt(`"12.000"`), "thousands"},
		{withPrompt("1.5"), "whole"},
		{withPrompt("9007199254740990.00001"), "whole"},
		{withPrompt("-1"), "negative"},
		{withPrompt("NaN"), "null in place of NaN"},
		{withPrompt(`"NaN"`), "not a plain number"},
		{withPrompt("[1]"), "not a plain number"},
		{withPrompt("9007199254740993"), "2^53"},
		{withPrompt("012"), "not valid JSON"},
		{edited("{", `{"prompt_tokens_total": 7, `), "already given"},
		{edited("{", `{"model": "other", `), "already given"},
		{edited(`"brain"`, `" "`), "not a name"},
		{edited(`"brain"`, "7"), "not a name"},
		{edited("brain", "caf\xe9"), "UTF-8"},
		{edited("model", "name"), "no model"},
		{`{"ts": 1798100000, "model": "a", "num_requests_running": 1}`, "no counter"},
		{"[" + sample + "]", "jq -c '.[]'"},
		{sample + sample, "text follows"},
		{sample + "\r" + sample, "CR alone"},
		{sample[:40], "incomplete"},
		{"ts,model\x1b[2J", `not a JSON object: ts,model\x1b[2J`},
	}
}

func TestBadLinesNameTheCauseAndReadingGoesOn(t *testing.T) {
	long := strings.Repeat(" ", 3*maxLineBytes)
	for _, c := range append(refusals(), [2]string{"{" + long + "}", "1 MiB"}, [2]string{"[" + long + "]", "jq -c '.[]'"}) {
		lines, bad, err := readAll(sample + "\n\n" + c[0] + "\n" + sample + "\n?\n")
		if len(lines) != 2 || len(bad) != 2 || err != nil ||
			bad[0].Number != 3 || bad[0].Unfinished || !strings.Contains(bad[0].Error(), c[1]) || bad[1].Number != 5 {
			t.Errorf("%.200s: got %d lines, %v, %v; want %q", c[0], len(lines), bad, err, c[1])
		}
	}
}

func TestLineLimitIsExact(t *testing.T) {
	full := sample + strings.Repeat(" ", maxLineBytes-len(sample))
	for _, end := range []string{"", "\n", "\r\n"} {
		if lines, bad, _ := readAll(full + "\r\n" + full + " " + end); len(lines) != 1 || len(bad) != 1 || bad[0].Number != 2 {
			t.Errorf("%q: got %v, %v", end, lines, bad)
		}
	}
}

func TestEveryCutOfTheLastLineIsUnfinished(t *testing.T) {
	for _, encode := range []func(string) string{strings.Clone, utf16LE} {
		first := encode(sample + "\n")
		last := encode(edited("brain", "模型"))
		for cut := 1; cut < len(last); cut++ {
			if lines, bad, err := readAll(first + last[:cut]); len(lines) != 1 || len(bad) != 1 || !bad[0].Unfinished || err != nil {
				t.Fatalf("%q: got %v, %v, %v", last[:cut], lines, bad, err)
			}
		}
	}
	if _, bad, _ := readAll(withPrompt("-1")); len(bad) != 1 || bad[0].Unfinished {
		t.Errorf("a whole but wrong last line: got %v", bad)
	}
}

func TestGzipThatIsCutShortIsFatal(t *testing.T) {
	whole := gzipped(sample + "\n" + sample + "\n")
	for cut := 2; cut < len(whole); cut++ {
		if _, bad, err := readAll(whole[:cut]); bad != nil || err == nil || !strings.Contains(err.Error(), "gzip") {
			t.Errorf("%q: got %v, %v", whole[:cut], bad, err)
		}
	}
}

func FuzzOnlyValidJSONIsRead(f *testing.F) {
	for _, text := range spellings() {
		f.Add(text)
	}
	for _, c := range refusals() {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" {
			t.Skip()
		}
		if _, line, err := parseLine(text); err == nil && !json.Valid([]byte(text)) {
			t.Errorf("%q gave %v", text, line)
		}
	})
}

func FuzzCountsAreExact(f *testing.F) {
	for _, seed := range []string{"0", "-0", "12.50e1", "9007199254740993", "100000000000000000001e-20", "-1e-400"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		exact, ok := new(big.Rat).SetString(text)
		if !ok || !gjson.Valid(text) {
			t.Skip()
		}
		valid := exact.IsInt() && exact.Sign() >= 0 && exact.Cmp(big.NewRat(1<<53, 1)) <= 0
		got, err := parseCount(gjson.Parse(text))
		if valid != (err == nil) || valid && got != exact.Num().Int64() {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	const lines = 100_000
	var file bytes.Buffer
	for i := range lines {
		fmt.Fprintf(&file, `{"ts": %d.1234567, "model": "model%d", "prompt_tokens_total": %d.0, "generation_tokens_total": %d.0, "request_success_total": %d.0, "num_requests_running": 1.0}`+"\n",
			1798100000+30*i, i%10, 150*i, 40*i, i/10)
	}
	b.SetBytes(int64(file.Len()))
	b.ReportAllocs()
	for b.Loop() {
		r, _ := NewReader(bytes.NewReader(file.Bytes()))
		for range lines {
			if _, _, err := r.Next(); err != nil {
				b.Fatal(err)
			}
		}
	}
}
