package recorder_test

import (
	"bytes"
	"context"
	"encoding/json"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// Each file of testdata/cases holds saved scrapes, named by their time in seconds.
// Its comment gives the right figures as "# want [throughput.]KEY[@MODEL] OP VALUE",
// and events as "# want event KIND".
func TestSavedScrapesGiveTheirRightFigures(t *testing.T) {
	wantFigure := regexp.MustCompile(`(?m)^# want (throughput\.)?(\w+)(?:@(\S+))? ([<>]?=) (\d+)$`)
	wantEvent := regexp.MustCompile(`(?m)^# want event (\w+)$`)
	paths, err := filepath.Glob("testdata/cases/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no cases, or %v", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			ledger := newTestLedger(t, t.TempDir(), nil)
			start := ledger.clock.Now()
			ledger.clock.Advance(24 * time.Hour)
			for _, scrape := range archive.Files {
				seconds, _ := strconv.Atoi(scrape.Name)
				ledger.tick(recorder.Target{Name: "t", Saved: scrape.Data, SavedAt: start.Add(time.Duration(seconds) * time.Second)})
			}
			events := wantEvent.FindAllStringSubmatch(string(archive.Comment), -1)
			for _, want := range events {
				if !ledger.hasEvent("t", store.EventKind(want[1])) {
					t.Errorf("there is no %s event", want[1])
				}
			}
			figures := wantFigure.FindAllStringSubmatch(string(archive.Comment), -1)
			for _, want := range figures {
				got := ledger.figure(want[1] != "", want[2], want[3])
				limit, _ := strconv.ParseFloat(want[5], 64)
				if holds := map[string]bool{"=": got == limit, "<=": got <= limit, ">=": got >= limit}[want[4]]; !holds {
					t.Errorf("%s, got %v", want[0], got)
				}
			}
			if len(events)+len(figures) == 0 {
				t.Error("the case wants nothing")
			}
		})
	}
}

// figure returns one JSON key of the usage or the throughput of all history, for a model or for all.
func (ledger *testLedger) figure(ofThroughput bool, key, model string) float64 {
	request := query.Request{Now: ledger.clock.Now(), By: []query.Dimension{query.None}}
	if model != "" {
		request.Models = []string{model}
	}
	var out bytes.Buffer
	if ofThroughput {
		report, err := query.Throughput(context.Background(), ledger.DB, request)
		ledger.must(err)
		ledger.must(report.Write(&out, query.JSON, query.Style{}))
	} else {
		report, err := query.Usage(context.Background(), ledger.DB, request)
		ledger.must(err)
		ledger.must(report.Write(&out, query.JSON, query.Style{}))
	}
	var report struct{ Total map[string]json.RawMessage }
	ledger.must(json.Unmarshal(out.Bytes(), &report))
	value, err := strconv.ParseFloat(string(report.Total[key]), 64)
	ledger.must(err)
	return value
}
