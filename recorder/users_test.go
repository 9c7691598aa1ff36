package recorder_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// lab is a ledger whose servers and gateway are recorded from saved scrapes, in Berlin from 2 November 2026 on.
type lab struct {
	t     *testing.T
	clock *sim.Clock
	recorder.Recorder
}

func newLab(t *testing.T) *lab {
	t.Parallel()
	zone, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	clock := sim.NewClock(time.Date(2026, 11, 2, 9, 0, 0, 0, zone))
	return &lab{t, clock, recorder.Recorder{
		DB: store.DB{Path: filepath.Join(t.TempDir(), "lab.db"), Scratch: true}, Now: clock.Now, Zone: zone,
		Aliases: map[string][]string{"gpu1": {"127.0.0.1:18431"}, "gpu2": {"127.0.0.1:18432"}, "gpu3": {"127.0.0.1:18433"}},
	}}
}

func (l *lab) tick(after time.Duration, targets ...recorder.Target) []recorder.Outcome {
	l.t.Helper()
	l.clock.Advance(after)
	outcomes, err := l.Record(l.t.Context(), targets...)
	if err != nil {
		l.t.Fatal(err)
	}
	return outcomes
}

func savedServer(name string, prompt, generation int) recorder.Target {
	return recorder.Target{Name: name, Saved: fmt.Appendf(nil,
		"process_start_time_seconds 1e9\nvllm:prompt_tokens_total{model_name=\"m\"} %d\nvllm:generation_tokens_total{model_name=\"m\"} %d\n", prompt, generation)}
}

// savedGateway shows one prompt counter for each pair of a user and a count.
func savedGateway(started int, counts ...string) recorder.Target {
	page := "# HELP litellm_total_users Users\n" + `litellm_deployment_state{api_base="http://key:secret@127.0.0.1:18431/v1",model_id="a"} 0` + "\n"
	if started != 0 {
		page += fmt.Sprintln("process_start_time_seconds", started)
	}
	for i := 0; i < len(counts); i += 2 {
		page += fmt.Sprintf("litellm_input_tokens_metric_total{model_id=\"a\",user=%q} %s\n", counts[i], counts[i+1])
	}
	return recorder.Target{Name: "gw", Saved: []byte(page)}
}

// usage returns a line for each row: its names, and its prompt and generated tokens.
func (l *lab) usage(by ...query.Dimension) (lines []string) {
	l.t.Helper()
	report, err := query.Usage(l.t.Context(), l.DB, query.Request{Now: l.clock.Now(), Zone: l.Zone, By: by})
	if err != nil {
		l.t.Fatal(err)
	}
	for _, row := range report.Rows {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(row.Target, " ", row.User, " ", *row.PromptTokens, " ", *row.GenerationTokens)))
	}
	return lines
}

func (l *lab) wantUsers(want ...string) {
	l.t.Helper()
	if diff := cmp.Diff(want, l.usage(query.User)); diff != "" {
		l.t.Error(diff)
	}
}

// recordRealGateway records the scrapes of a real LiteLLM, beside what its three servers' logs held.
func (l *lab) recordRealGateway(userLabel string) {
	l.tick(0, savedServer("gpu1", 0, 0), savedServer("gpu2", 0, 0), savedServer("gpu3", 0, 0))
	paths, _ := filepath.Glob("testdata/litellm/*.txt.gz")
	for _, path := range paths {
		zipped, _ := os.ReadFile(path)
		reader, err := gzip.NewReader(bytes.NewReader(zipped))
		if err != nil {
			l.t.Fatal(err)
		}
		scrape, _ := io.ReadAll(reader)
		o := l.tick(20*time.Minute, recorder.Target{Name: "gw", Saved: scrape, UserLabel: userLabel})[0]
		if o.State != store.Up || o.Engine != "litellm" || len(o.Problems) > 0 {
			l.t.Fatalf("%s gave %+v", path, o)
		}
	}
	l.tick(time.Minute, savedServer("gpu1", 1486, 130), savedServer("gpu2", 2296, 210), savedServer("gpu3", 251, 3016))
}

func TestARealGatewaysScrapesGiveEachUsersBill(t *testing.T) {
	l := newLab(t)
	l.recordRealGateway("")
	expected, err := os.ReadFile("testdata/litellm/EXPECTED.tsv")
	if err != nil {
		t.Fatal(err)
	}
	var want []string
	for _, line := range strings.Split(strings.TrimSpace(string(expected)), "\n")[1:] {
		cells := strings.Fields(line)
		want = append(want, strings.Join([]string{cells[0], cells[1], cells[4], cells[5]}, " "))
	}
	if diff := cmp.Diff(want, l.usage(query.Target, query.User)); diff != "" {
		t.Error(diff)
	}
	if rows := l.usage(query.Target); len(rows) != 3 {
		t.Errorf("the gateway has usage: %q", rows)
	}
	file, _ := os.ReadFile(l.DB.Path)
	for _, secret := range []string{"lab.example", "c80aac323c8eb800"} {
		if bytes.Contains(file, []byte(secret)) {
			t.Errorf("the file holds %s", secret)
		}
	}
}

func TestAUserLabelComesBeforeTheUsualOnes(t *testing.T) {
	l := newLab(t)
	l.recordRealGateway("end_user")
	got := strings.Join(l.usage(query.Target, query.User), "\n")
	if !strings.Contains(got, "gpu2 alice 1528 125\ngpu2 bob 374 41\ngpu2 eli 84 8\ngpu2 open-webui 84 8") {
		t.Error(got)
	}
	if _, err := l.Record(t.Context(), recorder.Target{Name: "gw", Saved: []byte{}, UserLabel: "user_email"}); err == nil {
		t.Error("an e-mail label was taken")
	}
}

func TestAGatewaysCountersGiveOnlyWhatIsNew(t *testing.T) {
	for name, c := range map[string]struct {
		second, third recorder.Target
		want          string
	}{
		"the first reading is no gain":  {savedGateway(100, "a", "50"), savedGateway(100, "a", "57"), "a 7 0"},
		"a series that falls":           {savedGateway(100, "a", "3"), savedGateway(100, "a", "4"), "a 4 0"},
		"a series that expires":         {savedGateway(100), savedGateway(100, "a", "60"), "a 60 0"},
		"a restart that overtakes":      {savedGateway(200, "a", "60"), savedGateway(200, "a", "61"), "a 61 0"},
		"a start time that vanishes":    {savedGateway(0, "a", "60"), savedGateway(0, "a", "61"), "a 61 0"},
		"an older process that answers": {savedGateway(90, "a", "500"), savedGateway(100, "a", "51"), ""},
		"a series that is given twice":  {savedGateway(100, "a", "55", "a", "55"), savedGateway(100, "a", "55"), "a 5 0"},
		"a count that is none":          {savedGateway(100, "a", "NaN"), savedGateway(100, "a", "58"), "a 8 0"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.tick(0, savedServer("gpu1", 0, 0), savedGateway(100, "a", "50"))
			l.tick(5*time.Minute, c.second)
			l.tick(5*time.Minute, c.third, savedServer("gpu1", 1000, 0))
			if got := strings.Join(l.usage(query.User)[1:], ","); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if file, _ := os.ReadFile(l.DB.Path); bytes.Contains(file, []byte("secret")) {
				t.Error("the file holds the password of an address")
			}
		})
	}
}

func TestWeightsAreSpreadOverAGapAsTheServersTokensAre(t *testing.T) {
	l := newLab(t)
	l.tick(0, savedServer("gpu1", 0, 0), savedGateway(100))
	l.tick(100*time.Hour+time.Minute, savedServer("gpu1", 600_100, 0), savedGateway(100, "a", "600100"))
	l.wantUsers("a 600100 0")
}

func TestARestartedGatewaysWeightsLieAfterItsStart(t *testing.T) {
	l := newLab(t)
	l.tick(0, savedServer("gpu1", 0, 0), savedGateway(100))
	l.tick(72*time.Hour, savedServer("gpu1", 0, 0))
	started := int(l.clock.Now().Unix())
	l.tick(time.Minute, savedServer("gpu1", 900, 0), savedGateway(started, "a", "900"))
	l.wantUsers("a 900 0")
}

func TestWeightsWithNoNameAreUnattributed(t *testing.T) {
	l := newLab(t)
	l.tick(0, savedServer("gpu1", 0, 0), savedGateway(100))
	l.tick(time.Minute, savedServer("gpu1", 100, 0), savedGateway(100, "None", "150", "a", "50"))
	l.wantUsers("(unattributed) 75 0", "a 25 0")
	if got := l.usage(query.Team); len(got) != 2 || got[0] != "25 0" {
		t.Errorf("the teams have %q", got)
	}
}

func TestARewindTakesTheWeightsAlong(t *testing.T) {
	l := newLab(t)
	l.tick(0, savedServer("gpu1", 0, 0), savedGateway(100))
	present := l.clock.Now().Add(time.Minute)
	l.tick(30*24*time.Hour, savedServer("gpu1", 0, 0), savedGateway(100))
	l.tick(time.Minute, savedServer("gpu1", 100, 0), savedGateway(100, "a", "100"))
	l.clock.Set(present)
	if _, err := l.Rewind(t.Context()); err != nil {
		t.Fatal(err)
	}
	l.wantUsers("a 100 0")
}

func TestAnAliasAlsoTakesTheWeightsFromBeforeIt(t *testing.T) {
	l := newLab(t)
	aliases := l.Aliases
	l.Aliases = nil
	l.tick(0, savedServer("gpu1", 0, 0), savedGateway(100))
	l.tick(2*time.Hour, savedServer("gpu1", 10, 0), savedGateway(100, "a", "10"))
	l.wantUsers("(unattributed) 10 0")
	l.Aliases = aliases
	l.tick(time.Minute, savedServer("gpu1", 10, 0), savedGateway(100, "a", "10"))
	l.wantUsers("a 10 0")
}

func TestARowOfUsersIsFinalOnceServerAndGatewayWereReadAfterItsDay(t *testing.T) {
	l := newLab(t)
	l.tick(0, savedServer("gpu1", 0, 0), savedGateway(100))
	until := l.clock.Now().Add(time.Hour)
	for _, step := range []struct {
		after  time.Duration
		read   []recorder.Target
		isDone bool
	}{
		{2 * time.Hour, []recorder.Target{savedServer("gpu1", 9, 0), savedGateway(100, "a", "9")}, false},
		{24 * time.Hour, []recorder.Target{savedServer("gpu1", 9, 0)}, false},
		{time.Minute, []recorder.Target{savedGateway(100, "a", "9")}, true},
	} {
		l.tick(step.after, step.read...)
		report, err := query.Usage(t.Context(), l.DB, query.Request{Until: until, Now: l.clock.Now(), Zone: l.Zone, By: []query.Dimension{query.User}})
		if err != nil || report.Rows[0].Final != step.isDone || report.Total.Final != step.isDone {
			t.Fatalf("at %v the rows are %+v, with the error %v", l.clock.Now(), report.Rows, err)
		}
	}
}

func TestATickAsksAKnownGatewayOnlyForItsMetrics(t *testing.T) {
	l := newLab(t)
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = w.Write(savedGateway(1).Saved)
	}))
	defer server.Close()
	l.tick(0, recorder.Target{Address: server.URL})
	requests.Store(0)
	l.tick(time.Minute, recorder.Target{Address: server.URL})
	if requests.Load() != 1 {
		t.Errorf("it made %d requests", requests.Load())
	}
}

func TestAGatewaysLimits(t *testing.T) {
	var crowd []string
	for i := range 10_001 {
		crowd = append(crowd, fmt.Sprint("user", i), "1")
	}
	buckets := bytes.Repeat([]byte("litellm_latency_bucket{le=\"1\",padding=\""+strings.Repeat("x", 200)+"\"} 1\n"), 4200) // over 1 MB
	for name, c := range map[string]struct {
		page        []byte
		paddingMB   int
		wantedError string
	}{
		"a page past a server's limits": {page: savedGateway(1, crowd[2:]...).Saved, paddingMB: 40},
		"a label that is too long":      {page: savedGateway(1, strings.Repeat("x", 2<<20), "1").Saved},
		"too many users":                {page: savedGateway(1, crowd...).Saved, wantedError: "over 10,000 users"},
		"too many bytes":                {page: savedGateway(1).Saved, paddingMB: 300, wantedError: "over 256 MiB"},
		"a page that is cut short":      {page: append(savedGateway(1).Saved, "litellm_input"...), wantedError: "cut short"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = w.Write(c.page)
				for range c.paddingMB {
					_, _ = w.Write(buckets)
				}
			}))
			defer server.Close()
			o := l.tick(0, recorder.Target{Address: server.URL, Timeout: time.Minute})[0]
			if (o.State == store.Up) != (c.wantedError == "") || !strings.Contains(o.Detail, c.wantedError) {
				t.Errorf("got %s: %s", o.State, o.Detail)
			}
		})
	}
}
