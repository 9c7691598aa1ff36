package query_test

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/seeded"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// patchyNetwork cannot reach some of its hosts, whose servers go on running.
type patchyNetwork struct {
	sim.Network
	isCutOff map[string]bool
}

func (n patchyNetwork) RoundTrip(r *http.Request) (*http.Response, error) {
	if n.isCutOff[r.URL.Host] {
		return failing{syscall.EHOSTUNREACH}.RoundTrip(r)
	}
	return n.Network.RoundTrip(r)
}

// One history is recorded into two ledgers, of which one has its months closed as soon as they end.
func TestClosing_MovesLateTokensAndHoursButLosesAndDoublesNone(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	var round int
	seeded.Check(t, func(t *rapid.T) {
		round++
		ledger := func(name string) store.DB {
			return store.DB{Path: filepath.Join(folder, fmt.Sprint(name, round)), Scratch: true}
		}
		closed, open := ledger("closed"), ledger("open")
		clock := sim.NewClock(time.Date(2026, 1, 20, 0, 0, 0, 0, time.UTC))
		network := patchyNetwork{sim.Network{}, map[string]bool{}}
		hosts := []string{"one.invalid:80", "a.invalid:80", "b.invalid:80"}
		for _, host := range hosts {
			network.Network[host] = sim.New(sim.Config{Model: host[:1], Now: clock.Now})
			clock.Advance(time.Minute)
		}
		log, err := os.Create(filepath.Join(folder, fmt.Sprint("log", round)))
		if err != nil {
			t.Fatal(err)
		}
		defer log.Close()
		llama := sim.New(sim.Config{Engine: sim.LlamaCpp, Now: clock.Now})
		llama.SetLog(log)
		network.Network["logged.invalid:80"] = llama
		targets := []recorder.Target{
			{Name: "one", Address: hosts[0]}, {Name: "pool", Replicas: hosts[1:]}, {Name: "logged", Address: "logged.invalid:80", Log: log.Name()},
		}
		tick := func() {
			for _, db := range []store.DB{closed, open} {
				r := recorder.Recorder{DB: db, Now: clock.Now, Transport: network}
				if _, err := r.Record(t.Context(), targets...); err != nil {
					t.Fatal(err)
				}
			}
		}
		request := query.Request{Zone: time.UTC, Billing: query.Billing{Prices: []query.Price{{Hour: priceOf("1")}}}}

		tick()
		for range 8 {
			month := clock.Now().Month()
			llama.Serve(sim.Request{Prompt: 1000, Generation: 100})
			for _, host := range hosts {
				network.Network[host].Serve(sim.Request{Prompt: 1000, Generation: 100})
				network.isCutOff[host] = rapid.Bool().Draw(t, "cut off")
				if rapid.IntRange(0, 5).Draw(t, "restarts") == 5 {
					clock.Advance(time.Hour)
					network.Network[host].Restart()
				}
			}
			clock.Advance(time.Duration(rapid.IntRange(24, 400).Draw(t, "hours")) * time.Hour)
			if rapid.Bool().Draw(t, "ticks") {
				tick()
			}
			if clock.Now().Month() != month {
				request.Now = clock.Now()
				forceLastMonth(t, closed, request, rapid.Bool().Draw(t, "reopens"))
			}
		}
		clear(network.isCutOff)
		clock.Advance(time.Hour)
		tick()

		request.Now = clock.Now()
		request.By = []query.Dimension{query.Target}
		got, gotErr := query.Usage(t.Context(), closed, request)
		want, wantErr := query.Usage(t.Context(), open, request)
		if err := cmp.Or(gotErr, wantErr); err != nil {
			t.Fatal(err)
		}
		for i, row := range got.Rows {
			if never := want.Rows[i]; *row.PromptTokens != *never.PromptTokens || math.Abs(*row.UpHours-*never.UpHours) > 0.001 {
				t.Fatalf("%s has %d tokens and %.3f hours, and with no closing %d and %.3f",
					row.Target, *row.PromptTokens, *row.UpHours, *never.PromptTokens, *never.UpHours)
			}
		}
	})
}

func forceLastMonth(t *rapid.T, db store.DB, r query.Request, reopens bool) {
	r.Since, r.Until, _ = query.ParseMonth("last", r.Now)
	err := db.Edit(t.Context(), func(tx *store.Tx) error {
		return cmp.Or(recorder.MakeFinal(tx, r.Until), query.CloseMonth(t.Context(), tx, r, query.Verdict{}, ""))
	})
	if err == nil && reopens {
		err = db.Edit(t.Context(), func(tx *store.Tx) error {
			_, err := query.ReopenMonth(t.Context(), tx, r, "")
			return err
		})
	}
	if err != nil {
		t.Fatal(err)
	}
}
