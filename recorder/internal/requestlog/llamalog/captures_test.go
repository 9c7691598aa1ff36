package llamalog

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokrec/tokrec/store"
)

// totals are a model's sums. Prompt includes Cached, and Requests includes Aborted and Failed.
type totals struct {
	Requests, Prompt, Cached, Generated int64
	Aborted, Failed, Estimated          int64
}

func (t totals) plus(other totals) totals {
	return totals{
		t.Requests + other.Requests, t.Prompt + other.Prompt, t.Cached + other.Cached, t.Generated + other.Generated,
		t.Aborted + other.Aborted, t.Failed + other.Failed, t.Estimated + other.Estimated,
	}
}

// cancelled is a request that its client left, in a log that gives the size of its prompt.
func cancelled(prompt, cached, generated int64) totals {
	return totals{Requests: 1, Aborted: 1, Prompt: prompt, Cached: cached, Generated: generated}
}

// captures gives the totals of the logs in testdata, which real servers wrote.
// The first term of each is what the responses' usage added up to; the others
// are requests that had no usage, worked out from their lines.
func captures() map[string]map[string]totals {
	refused := totals{Requests: 1, Failed: 1}
	only := func(terms ...totals) map[string]totals {
		var sum totals
		for _, term := range terms {
			sum = sum.plus(term)
		}
		return map[string]totals{"": sum}
	}
	return map[string]map[string]totals{
		"llama-5649-cases.log": only(totals{Requests: 8, Prompt: 2923, Cached: 384, Generated: 42},
			cancelled(120, 7, 32), cancelled(120, 7, 173), cancelled(2055, 7, 0)),
		// This build logs the second of two choices like a request of its own.
		"llama-7423-cases.log": only(totals{Requests: 8, Prompt: 891, Cached: 405, Generated: 49}, totals{Requests: 1, Prompt: 40, Cached: 7},
			cancelled(120, 0, 30), cancelled(120, 7, 72), cancelled(2055, 7, 0), refused),
		"llama-9222-cases.log": only(totals{Requests: 8, Prompt: 891, Cached: 398, Generated: 49},
			totals{Requests: 3, Aborted: 3, Prompt: 150 + 304 + 2055, Estimated: 150 + 304 + 2055}, refused),
		"llama-9222-lv4-cases.log": only(totals{Requests: 8, Prompt: 891, Cached: 398, Generated: 49},
			cancelled(120, 0, 30), cancelled(120, 7, 100), cancelled(2055, 7, 0), refused),
		"llama-9222-crash.log":      only(totals{Requests: 30, Prompt: 3765, Cached: 1671, Generated: 536}),
		"llama-9222-lv4-killed.log": only(totals{Requests: 4, Prompt: 480, Cached: 238, Generated: 30}, totals{Requests: 1, Failed: 1, Prompt: 120}),
		// One of the three requests had two inputs, and each input is a task.
		"llama-9222-embeddings.log": only(totals{Requests: 3, Prompt: 234}, totals{Requests: 1}, refused),
		// The clients received 174 tokens; one more was sampled.
		"llama-9222-lv4-error.log":       only(totals{Requests: 2, Failed: 2, Prompt: 340, Generated: 175}),
		"llama-9222-lv4-speculative.log": only(totals{Requests: 8, Prompt: 338, Cached: 252, Generated: 300}),
		"llama-9222-context-shift.log":   only(totals{Requests: 1, Prompt: 120, Generated: 400}),
		"llama-9222-router.log": {
			"alpha": {Requests: 3, Prompt: 290, Cached: 119, Generated: 18},
			"beta":  {Requests: 1, Prompt: 70, Generated: 7},
		},
		"ollama-0.24.log": {},
		// Together the finished requests have 980 prompt and 88 generated tokens.
		"ollama-0.33.log": {
			"tiny:latest": {Requests: 3, Prompt: 640, Cached: 376, Generated: 27},
			"(several)":   totals{Requests: 4, Prompt: 340, Cached: 21, Generated: 61}.plus(cancelled(120, 7, 11)),
		},
		// The rest are no captures, but have the shape of those servers' lines.
		"log-image-positions.log":          only(totals{Requests: 1, Prompt: 2100, Generated: 40}, cancelled(2300, 2139, 25)),
		"log-embeddings-cached.log":        only(totals{Requests: 3, Prompt: 246}),
		"log-ollama-structured-output.log": {"own:8b": {Requests: 1, Prompt: 1125, Cached: 619, Generated: 160}},
		"log-ollama-some-mlx.log": {
			"own:8b":    {Requests: 1, Prompt: 120, Generated: 10},
			"(several)": {Requests: 6, Prompt: 52140, Cached: 40000, Generated: 12},
		},
		// This one has no timings but the total.
		"ik-llama-three-requests.log": only(totals{Requests: 3}),
	}
}

func captureLines(t testing.TB, name string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
}

// readInTicks parses each part with a new parser, which gets the last one's state through JSON.
func readInTicks(t testing.TB, parts ...[]string) map[string]totals {
	t.Helper()
	sums := map[string]totals{}
	stored := []byte("{}")
	for _, lines := range parts {
		var parser Parser
		if err := json.Unmarshal(stored, &parser.State); err != nil {
			t.Fatal(err)
		}
		for _, line := range lines {
			parser.Line([]byte(line))
		}
		addTally(sums, &parser)
		var err error
		stored, err = json.Marshal(parser.State)
		if err != nil {
			t.Fatal(err)
		}
	}
	return sums
}

func addTally(sums map[string]totals, parser *Parser) {
	for _, usage := range parser.Tally.Usages {
		var row store.Interval
		usage.AddTo(&row)
		sums[usage.Model] = sums[usage.Model].plus(totals{
			Requests:  row.Values[store.Requests],
			Prompt:    row.Values[store.UncachedTokens] + row.Values[store.CachedTokens],
			Cached:    row.Values[store.CachedTokens],
			Generated: row.Values[store.GenerationTokens],
			Aborted:   row.Values[store.Aborted],
			Failed:    row.Values[store.Failed],
			Estimated: row.Values[store.EstimatedTokens],
		})
	}
}

func expectTotals(t *testing.T, what string, got, want map[string]totals) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func TestCapturesWhereverTicksCutThem(t *testing.T) {
	for name, want := range captures() {
		t.Run(name, func(t *testing.T) {
			lines := captureLines(t, name)
			expectTotals(t, "in one read", readInTicks(t, lines), want)
			var singly [][]string
			for cut := range lines {
				singly = append(singly, lines[cut:cut+1])
				expectTotals(t, fmt.Sprint("cut before line ", cut+1), readInTicks(t, lines[:cut], lines[cut:]), want)
			}
			expectTotals(t, "a tick after each line", readInTicks(t, singly...), want)
		})
	}
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func eachLine(wrap func(string) string) func([]string) []string {
	return func(lines []string) (wrapped []string) {
		for _, line := range lines {
			wrapped = append(wrapped, wrap(line))
		}
		return wrapped
	}
}

func prefixed(prefix string) func([]string) []string {
	return eachLine(func(line string) string { return prefix + line })
}

func dockerJSON(line string) string {
	return `{"log":` + quoted(line+"\n") + `,"stream":"stderr","time":"2026-11-01T08:00:01.5Z"}`
}

// asJSONL gives the lines as --log-jsonl does, with the timings in the message of their header.
func asJSONL(lines []string) (wrapped []string) {
	for len(lines) > 0 {
		count := 1
		for count < len(lines) && strings.Contains(lines[count], " time = ") {
			count++
		}
		wrapped = append(wrapped, `{"type":"log","time":93491,"level":"info","msg":`+quoted(strings.Join(lines[:count], "\n")+"\n")+`}`)
		lines = lines[count:]
	}
	return wrapped
}

// inNewerFormat gives each timing line the header that older builds print once.
func inNewerFormat(lines []string) (reworded []string) {
	header := ""
	for _, line := range lines {
		line = strings.NewReplacer("slot update_slots:", "slot   operator():", "n_decoded =", "n_gen =", "server is listening on", "listening on").Replace(line)
		switch {
		case strings.HasSuffix(line, "| "):
			header = line
		case strings.Contains(line, " time = "):
			reworded = append(reworded, header+strings.TrimLeft(line, "[0123456789]"))
		default:
			reworded = append(reworded, line)
		}
	}
	return reworded
}

func TestCapturesBehindEachCarrier(t *testing.T) {
	stamp := regexp.MustCompile(`(\d+\.\d+\.\d+\.\d+) ([IWE] )`)
	carriers := map[string]func([]string) []string{
		"syslog":             prefixed("Nov  1 08:00:01 box llama-server[412]: "),
		"syslog, no process": prefixed("Nov 01 08:00:01 box llama-server: "),
		"syslog, no host":    prefixed("Nov 01 08:00:01 ollama[412]: "),
		"syslog, ISO time":   prefixed("2026-11-01T08:00:01.123456+01:00 box llama-server[412]: "),
		"compose":            prefixed("llm-1  | "),
		"compose with times": prefixed("\x1b[36mllm-1  | \x1b[0m2026-11-01T08:00:01.500000000Z "),
		"Kubernetes":         prefixed("2026-11-01T08:00:01.5Z stderr F "),
		"kubectl --prefix":   prefixed("[pod/llm-5d9f7c/server] "),
		"a host named srv":   prefixed("Nov 01 08:00:01 srv llama-server: "),
		"plain words":        prefixed("llm-0 server "),
		"byte-order mark":    prefixed("\uFEFF"),
		"CRLF":               eachLine(func(line string) string { return line + "\r" }),
		"json-file":          eachLine(dockerJSON),
		"jsonl":              asJSONL,
		"jsonl in json-file": func(lines []string) []string { return eachLine(dockerJSON)(asJSONL(lines)) },
		"jsonl in syslog":    func(lines []string) []string { return prefixed("Nov 01 08:00:01 box llama[4]: ")(asJSONL(lines)) },
		"newer format":       inNewerFormat,
		"colour": eachLine(func(line string) string {
			return "\x1b[0m" + stamp.ReplaceAllString(line, "\x1b[34m$1\x1b[0m \x1b[32m$2\x1b[0m") + "\x1b[0m"
		}),
	}
	for name, want := range captures() {
		for carrier, wrap := range carriers {
			if carrier == "newer format" && strings.HasPrefix(name, "ik-") {
				continue
			}
			lines := wrap(captureLines(t, name))
			half := len(lines) / 2
			expectTotals(t, name+" behind "+carrier, readInTicks(t, lines[:half], lines[half:]), want)
		}
	}
}

func TestOtherSpellingsOfOneLog(t *testing.T) {
	want := map[string]totals{"": {Requests: 3, Prompt: 1190, Cached: 429, Generated: 100}}
	for _, name := range []string{"log-utf16.log", "log-erase-line.log", "log-local-month.log"} {
		expectTotals(t, name, readInTicks(t, captureLines(t, name)), want)
	}
}

func FuzzParser(f *testing.F) {
	for _, name := range []string{"llama-9222-router.log", "llama-5649-cases.log", "ollama-0.33.log", "ik-llama-three-requests.log"} {
		var kept []string
		for _, line := range captureLines(f, name) {
			if fromServer, _ := new(Parser).Line([]byte(line)); fromServer && len(kept) < 60 {
				kept = append(kept, line)
			}
		}
		f.Add(strings.Join(kept, "\n"), uint(40))
	}
	f.Add(dockerJSON("slot a: id 0 | task 1 | processing task")+"\nsrv b: listening on", uint(1))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		lines := strings.Split(text, "\n")
		cut %= uint(len(lines))
		whole := readInTicks(t, lines)
		expectTotals(t, "cut in two", readInTicks(t, lines[:cut], lines[cut:]), whole)
		for model, sum := range whole {
			if min(sum.Cached, sum.Prompt-sum.Cached, sum.Generated, sum.Estimated, sum.Prompt-sum.Estimated, sum.Requests-sum.Aborted-sum.Failed) < 0 {
				t.Errorf("%q has the impossible totals %+v", model, sum)
			}
		}
	})
}

func BenchmarkParser(b *testing.B) {
	var lines [][]byte
	size := 0
	for _, line := range captureLines(b, "llama-9222-lv4-speculative.log") {
		lines = append(lines, []byte(line))
		size += len(line) + 1
	}
	b.SetBytes(int64(size))
	b.ReportAllocs()
	var parser Parser
	for b.Loop() {
		for _, line := range lines {
			parser.Line(line)
		}
	}
}
