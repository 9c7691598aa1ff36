package main

import (
	"bytes"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestMain(m *testing.M) {
	meterIfAsked()
	os.Exit(m.Run())
}

func TestTable(t *testing.T) {
	ms := func(n time.Duration) figure { return duration(n * time.Millisecond) }
	got := markdown([]row{
		{work: "at the limit", own: ms(20), rivals: []rival{{"one", ms(100)}, {"two", ms(2500)}}, maxRatio: 0.2},
		{work: "over it", own: ms(1210), rivals: []rival{{"one", ms(100)}}, maxRatio: 12},
		{work: "under", own: mebibytes(15 << 20), rivals: []rival{{"one", mebibytes(10 << 20)}}, maxOwn: 16},
		{work: "over", own: ms(7100), maxOwn: 7000},
		{work: "not measured", own: mebibytes(0), maxOwn: 16},
	})
	want := `| Work | tokrec | Peer | Ratio | Target, at most | Met |
|---|--:|---|--:|--:|---|
| at the limit | 20.0 ms | one: 100 ms; two: 2.50 s | 0.20 | ratio 0.2 | yes |
| over it | 1.21 s | one: 100 ms | 12.10 | ratio 12 | **no** |
| under | 15.0 MiB | one: 10.0 MiB | 1.50 | 16.0 MiB | yes |
| over | 7.10 s | none | n/a | 7.00 s | **no** |
| not measured | 0 MiB | none | n/a | 16.0 MiB | **no** |
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMedianTakesEachFigureByItself(t *testing.T) {
	j := job{costs: []cost{{9, 1, 5}, {1, 2, 7}, {4, 8, 6}}}
	if got, want := j.median(), (cost{4, 2, 6}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestChoose(t *testing.T) {
	if chosen, err := choose("query,tick"); err != nil || len(chosen) != 2 || chosen[0].name != "tick" || chosen[1].name != "query" {
		t.Errorf("got %v, %v", chosen, err)
	}
	if _, err := choose("tick,tock"); err == nil || !strings.Contains(err.Error(), `"tock"`) {
		t.Errorf("an unknown group gave %v", err)
	}
}

func TestBuildFlags(t *testing.T) {
	const ldflags = "    ldflags:\n      - -s -w -X main.version={{.Version}}\n    mod_timestamp: now\n"
	want := []string{"-trimpath", "-gcflags=a-b/...=-l", "-ldflags=-s -w"}
	for _, flags := range []string{
		"    flags: [-trimpath, -gcflags=a-b/...=-l]\n",
		"    # flags: -no\n    flags:\n      - -trimpath\n      # not -this\n      - -gcflags=a-b/...=-l\n",
	} {
		if got, err := buildFlags(flags + ldflags); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%q gave %q, %v", flags, got, err)
		}
	}
	config, err := os.ReadFile("../../../.goreleaser.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := buildFlags(string(config)); err != nil || got[0] != "-trimpath" {
		t.Errorf("the checkout's config gave %q, %v", got, err)
	}
}

func TestWrongAnswersAreCaught(t *testing.T) {
	truth := totals{"m": {Prompt: 700, Generation: 290, Requests: 10}}
	const header = "model,prompt_tokens,cached_tokens,generation_tokens,requests\r\n"
	for report, right := range map[string]bool{
		header + "m,300,,90,4\r\nm,400,,200,6\r\n":   true,
		header + "m,701,,290,10\r\n":                 false,
		header + "m,700,,290,10\r\nother,1,,1,1\r\n": false,
		header: false,
		"":     false,
	} {
		if err := truth.checkCSV([]byte(report)); (err == nil) != right {
			t.Errorf("%q gave %v", report, err)
		}
	}
	for result, right := range map[string]bool{
		`{"metric": {"model": "m"}, "value": [1, "990.5"]}`:              true,
		`{"metric": {"model": "m"}, "values": [[1, "400"], [2, "610"]]}`: true,
		`{"metric": {"model": "m"}, "value": [1, "500"]}`:                false,
		``: false,
	} {
		if err := truth.checkPeer([]byte(`{"data": {"result": [` + result + `]}}`)); (err == nil) != right {
			t.Errorf("%q gave %v", result, err)
		}
	}
}

func newTestBench(t *testing.T) *bench {
	b := &bench{options: options{dir: t.TempDir(), shrink: 1}, ctx: t.Context()}
	if err := os.Mkdir(b.path(""), 0o700); err != nil {
		t.Fatal(err)
	}
	return b
}

func TestKeptHistoryHasTheSameTruth(t *testing.T) {
	b := newTestBench(t)
	made, err := b.history(1, historyServers)
	if err != nil {
		t.Fatal(err)
	}
	kept, err := b.history(1, historyServers)
	if err != nil || len(kept.truth) != historyServers || !cmp.Equal(made.truth, kept.truth) {
		t.Errorf("made %v, kept %v, %v", made.truth, kept.truth, err)
	}
	var samples strings.Builder
	if err := kept.writeOpenMetrics(&samples); err != nil || strings.Count(samples.String(), "\n") != 4*kept.snapshots()+1 {
		t.Errorf("%d lines for %d snapshots, %v", strings.Count(samples.String(), "\n"), kept.snapshots(), err)
	}
}

func TestMeter(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the meter needs sh and rusage")
	}
	b := newTestBench(t)
	ballast := bytes.Repeat([]byte{1}, 256<<20)
	echo := &job{args: []string{"sh", "-c", "echo hello"}, check: printed("hello")}
	if err := b.raceWarm(2, echo); err != nil || len(echo.costs) != 2 {
		t.Fatalf("%d runs, %v", len(echo.costs), err)
	}
	if c := echo.median(); c.Wall <= 0 || c.PeakBytes < 100<<10 || c.PeakBytes >= int64(len(ballast)) {
		t.Errorf("got %+v, beside %d bytes of this process's own", c, len(ballast))
	}
	runtime.KeepAlive(ballast)

	if err := b.race(1, &job{args: []string{"sh", "-c", "echo broken >&2; exit 3"}}); err == nil || !strings.Contains(err.Error(), "\nbroken") {
		t.Errorf("a command that failed gave %v", err)
	}
	if err := b.race(1, &job{args: echo.args, check: printed("goodbye")}); err == nil {
		t.Error("a wrong answer passed")
	}
}
