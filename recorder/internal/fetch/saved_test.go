package fetch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/tokrec/tokrec/store"
)

// capture returns an answer of a real llama-server build, as `curl -i` saved it.
func capture(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name+".http"))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestAnswersOfRealLlamaServers(t *testing.T) {
	type summary struct {
		State                                store.State
		Identity                             string
		Prompt, Generation, Running, Waiting int64
		Rounded                              bool
	}
	for name, want := range map[string]summary{
		"b5649-metrics-after-requests":   {store.Up, "502850378", 1054, 40, 0, 0, false},
		"b7126-metrics-fresh":            {store.Up, "669236527", 0, 0, 0, 0, false}, // one JSON string
		"b9222-metrics-after-requests":   {store.Up, "458835274", 1054, 40, 0, 0, false},
		"b9222-metrics-inf-gauge":        {store.Up, "700555778", 5, 4, 0, 0, false},
		"b9222-metrics-true-1234567":     {store.Up, "562679866", 1234570, 4942, 0, 0, true},
		"b9222-metrics-with-deferred":    {store.Up, "689006731", 1086, 600, 2, 1, false},
		"b9222-loading-metrics":          {State: store.Loading},
		"b9222-metrics-disabled-501":     {State: store.NoMetrics},
		"b9222-metrics-no-api-key-401":   {State: store.Unauthorized},
		"b9222-metrics-wrong-prefix-404": {State: store.NoMetrics},
	} {
		o := Saved([]byte(capture(t, name)), "")
		got := summary{State: o.State}
		for _, source := range o.Sources {
			r := source.Reading
			got = summary{
				State: o.State, Identity: r.Identity.Token, Prompt: r.Counters[0].Value, Generation: r.Counters[1].Value,
				Running: r.Models[0].Running, Waiting: r.Models[0].Waiting, Rounded: r.Rounded,
			}
		}
		if got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestAScrapeReadsTheSameHoweverItWasSaved(t *testing.T) {
	clean := strings.ReplaceAll(capture(t, "b9222-metrics-after-requests"), "\r", "")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	want := Saved([]byte(clean), "")
	for name, saved := range map[string]string{
		"CRLF":                strings.ReplaceAll(clean, "\n", "\r\n"),
		"a byte-order mark":   "\uFEFF" + clean,
		"UTF-16":              utf16,
		"blank lines":         "\n\n" + clean + "\n\n",
		"trailing spaces":     strings.ReplaceAll(clean, "\n", " \n"),
		"no final newline":    strings.TrimSpace(clean),
		"after a redirect":    "HTTP/1.1 307 Temporary Redirect\nLocation: /metrics/\n\n" + clean,
		"HTTP/2's lower case": strings.NewReplacer("HTTP/1.1 200 OK", "HTTP/2 200", "Process-Start-Time-Unix", "process-start-time-unix").Replace(clean),
	} {
		if diff := cmp.Diff(want, Saved([]byte(saved), "")); diff != "" || want.Sources == nil {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
