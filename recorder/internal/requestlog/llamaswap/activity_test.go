package llamaswap

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
	"github.com/tokrec/tokrec/store"
)

// fakeSwap pages through its rows as llama-swap does.
type fakeSwap struct {
	t      *testing.T
	server Server
	rows   []row // oldest first
	lastID int64
	clock  time.Time
	// beforePage, if set, runs before each answer.
	beforePage func()
	cursor     Cursor
	// command is that of the model own-32b.
	command string
}

func newFakeSwap(t *testing.T) *fakeSwap {
	f := &fakeSwap{t: t, clock: time.Unix(1_793_491_200, 0)}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.server = Server{HTTP: server.Client(), URL: server.URL}
	return f
}

func (f *fakeSwap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/running" {
		_, _ = fmt.Fprintf(w, `{"running":[{"model":"beta","cmd":"llama-server"},{"model":"own-32b","cmd":%q}]}`, f.command)
		return
	}
	if f.beforePage != nil {
		f.beforePage()
	}
	size, _ := strconv.Atoi(r.FormValue("limit"))
	number, _ := strconv.Atoi(r.FormValue("page"))
	newestFirst := slices.Clone(f.rows)
	slices.Reverse(newestFirst)
	rows := newestFirst[min(len(f.rows), (number-1)*size):min(len(f.rows), number*size)]
	_ = json.NewEncoder(w).Encode(page{Rows: rows, TotalPages: (len(f.rows) + size - 1) / size})
}

func (f *fakeSwap) serve(requests int) {
	for range requests {
		f.lastID++
		f.clock = f.clock.Add(time.Second)
		added := row{ID: f.lastID, Time: f.clock, Model: "alpha", Status: http.StatusOK}
		added.Tokens.Input = 10
		f.rows = append(f.rows, added)
	}
}

func (f *fakeSwap) keepLast(rows int) { f.rows = f.rows[len(f.rows)-rows:] }

func (f *fakeSwap) restart() {
	f.rows = nil
	f.lastID = 0
}

type found struct {
	Requests, Lost         int64
	Restarted, Interrupted bool
}

func (f *fakeSwap) read(ctx context.Context) found {
	f.t.Helper()
	progress, err := f.server.Read(ctx, f.cursor)
	if err != nil {
		f.t.Fatal(err)
	}
	f.cursor = progress.Cursor
	got := found{Lost: progress.LostRows, Restarted: progress.Restarted, Interrupted: progress.Interrupted}
	for _, usage := range progress.Tally.Usages {
		var sum store.Interval
		usage.AddTo(&sum)
		got.Requests += sum.Values[store.Requests]
	}
	return got
}

func (f *fakeSwap) expect(want found) {
	f.t.Helper()
	if got := f.read(f.t.Context()); got != want {
		f.t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestCapturedActivityWhereverATickCutsIt(t *testing.T) {
	text, err := os.ReadFile("testdata/activity.json")
	if err != nil {
		t.Fatal(err)
	}
	var captured page
	if err := json.Unmarshal(text, &captured); err != nil {
		t.Fatal(err)
	}
	slices.SortFunc(captured.Rows, func(a, b row) int { return int(a.ID - b.ID) })
	f := newFakeSwap(t)
	for cut := range captured.Rows {
		var sum store.Interval
		var cursor Cursor
		for _, rows := range [][]row{captured.Rows[:cut], captured.Rows} {
			f.rows = rows
			progress, err := f.server.Read(t.Context(), cursor)
			if err != nil {
				t.Fatal(err)
			}
			cursor = progress.Cursor
			for _, usage := range progress.Tally.Usages {
				usage.AddTo(&sum)
				if usage.Model == "nope" {
					t.Error("a request for a model that does not exist made a model")
				}
			}
		}
		// 13 requests finished. Their usage had 81 generated tokens, of which llama-swap missed a second choice's 5.
		want := map[store.Field]int64{
			store.Requests: 16, store.Aborted: 1, store.Failed: 2, store.TokenlessRequests: 2,
			store.UncachedTokens: 1302 - 718, store.CachedTokens: 718, store.GenerationTokens: 76,
		}
		for field, value := range want {
			if sum.Get(field) != value {
				t.Errorf("cut at %d: field %d is %d, want %d", cut, field, sum.Get(field), value)
			}
		}
		if got := sum.Histograms[0].Count(); got != 7 {
			t.Errorf("cut at %d: %d requests were timed, want the 7 with speeds", cut, got)
		}
	}
}

func TestPagingPruningAndRestarts(t *testing.T) {
	f := newFakeSwap(t)
	f.serve(5)
	var err error
	f.cursor, err = f.server.Begin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	f.expect(found{})
	f.serve(2500)
	f.beforePage = func() { f.serve(1) } // one before each of four pages
	f.expect(found{Requests: 2501})
	f.beforePage = nil
	f.expect(found{Requests: 3})

	f.serve(130)
	f.keepLast(100)
	f.expect(found{Requests: 100, Lost: 30})
	f.serve(100)
	f.keepLast(100)
	f.expect(found{Requests: 100})

	f.restart()
	f.serve(4)
	f.expect(found{Requests: 4, Restarted: true})
	f.restart()
	f.serve(9) // past the last ID
	f.expect(found{Requests: 9, Restarted: true})
	f.restart()
	f.serve(9)
	f.keepLast(6)
	f.expect(found{Requests: 6, Lost: 3, Restarted: true})
	f.restart()
	f.expect(found{Restarted: true})
	f.expect(found{})
	f.serve(2)
	f.expect(found{Requests: 2})
}

func TestAnInterruptedReadGoesOnAtTheNextTick(t *testing.T) {
	f := newFakeSwap(t)
	f.serve(2500)
	ctx, cancel := context.WithCancel(t.Context())
	pages := 0
	f.server.HTTP = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		if r.URL.Path == activityPath {
			pages++
		}
		if pages == 3 {
			cancel()
			return nil, ctx.Err()
		}
		return http.DefaultTransport.RoundTrip(r)
	})}
	if got := f.read(ctx); got != (found{Requests: 999, Interrupted: true}) {
		t.Fatalf("got %+v", got)
	}
	f.serve(1200)
	f.expect(found{Requests: 1501, Interrupted: true})
	f.expect(found{Requests: 1200})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestOtherAnswersAreErrors(t *testing.T) {
	for want, answer := range map[string]http.HandlerFunc{
		"v236":             http.NotFound,
		"needs a key":      func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
		"not a whole page": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"status":"ok"}`)) },
	} {
		server := httptest.NewServer(answer)
		_, err := Server{HTTP: server.Client(), URL: server.URL}.Read(t.Context(), Cursor{})
		server.Close()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// sumOf reads rows, oldest first, as those of a model that was started with a command.
func sumOf(t *testing.T, command string, rows ...row) (sum store.Interval) {
	f := newFakeSwap(t)
	f.command = command
	f.rows = rows
	progress, err := f.server.Read(t.Context(), Cursor{})
	if err != nil {
		t.Fatal(err)
	}
	for _, usage := range progress.Tally.Usages {
		usage.AddTo(&sum)
	}
	return sum
}

func savedRows(t *testing.T, name string) []row {
	text, err := os.ReadFile("testdata/" + name + ".json")
	var saved page
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err != nil {
		t.Fatal(err)
	}
	slices.Reverse(saved.Rows)
	return saved.Rows
}

func TestRowsOfOtherServers(t *testing.T) {
	queued := savedRows(t, "swap-vllm-timed")
	queued[1].DurationMs = 60_000 // so that only the command tells
	twoTokens := row{ID: 1, Time: queued[0].Time, Model: "own-32b", Status: http.StatusOK}
	twoTokens.Tokens.Input, twoTokens.Tokens.InputPerSecond = 5, 100
	twoTokens.Tokens.Output, twoTokens.Tokens.OutputPerSecond = 2, 10
	tooLong := row{ID: 1, Time: queued[0].Time, Model: "own-32b", Status: http.StatusBadRequest, Error: "request (9020 tokens) exceeds the available context size"}

	type fields = map[store.Field]int64
	tooLongForVLLM := tooLong
	tooLongForVLLM.Error = "The decoder prompt (length 1200) is longer than the maximum model length of 1000."
	behindVLLM := fields{store.UncachedTokens: 1160, store.CachedTokens: 1040, store.GenerationTokens: 80, store.ContextTokens: 1230}
	for name, c := range map[string]struct {
		got  store.Interval
		want fields
	}{
		"vLLM, told by its prefill": {sumOf(t, "", savedRows(t, "swap-vllm-timed")...), behindVLLM},
		"vLLM, told by its command": {sumOf(t, "vllm serve own", queued...), behindVLLM},
		"streams without usage": {
			sumOf(t, "vllm serve own", savedRows(t, "swap-streams-without-usage")...),
			fields{store.Requests: 5, store.TokenlessRequests: 4, store.Aborted: 0, store.UncachedTokens: 20},
		},
		"counting tokens":        {sumOf(t, "", savedRows(t, "swap-count-tokens")...), fields{store.Requests: 1, store.TokenlessRequests: 0}},
		"a rate of n - 1 tokens": {sumOf(t, "", twoTokens), fields{store.DecodeMs: 100}},
		"too long for vLLM":      {sumOf(t, "", tooLongForVLLM), fields{store.OverContext: 1}},
		"a prompt too long":      {sumOf(t, "", tooLong), fields{store.OverContext: 1, store.TokenlessRequests: 0}},
	} {
		for field, want := range c.want {
			if got := c.got.Get(field); got != want {
				t.Errorf("%s: field %d is %d, want %d", name, field, got, want)
			}
		}
	}
	// A captured row of an older llama.cpp, whose rate is of all 10 tokens.
	if got := decodeTime(10, 3166.5611146295123).Round(time.Microsecond); got != 3158*time.Microsecond {
		t.Errorf("an older llama.cpp took %v", got)
	}
}

func TestHistoryWhileRequestsGoOn(t *testing.T) {
	f := newFakeSwap(t)
	f.serve(2997)
	until, err := f.server.Begin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	f.beforePage = func() { f.serve(3) }
	var times []time.Time
	err = f.server.History(t.Context(), &until, func(_ requestlog.Request, at time.Time) { times = append(times, at) })
	if err != nil || len(times) != 2997 || !slices.IsSortedFunc(times, time.Time.Compare) {
		t.Errorf("got %d requests: %v", len(times), err)
	}
}
