package query_test

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/testutil/seeded"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// usersWorld is two targets with two models each, and random weights, prices and owners, from 27 October to 4 November.
type usersWorld struct {
	*rapid.T
	db      store.DB
	request query.Request
	// shown holds each user's weights, as prompt and generated tokens.
	shown map[string][2]int64
}

func (w *usersWorld) must(err error) {
	if err != nil {
		w.Fatal(err)
	}
}

func drawFrom[V any](t *rapid.T, values ...V) V { return rapid.SampledFrom(values).Draw(t, "choice") }

func newUsersWorld(t *rapid.T, folder string) *usersWorld {
	zone, _ := time.LoadLocation(drawFrom(t, "UTC", "America/Havana", "Asia/Kathmandu", "Pacific/Auckland"))
	start := time.Date(2026, 10, 27, 7, 0, 0, 0, zone)
	w := &usersWorld{T: t, db: store.DB{Path: filepath.Join(folder, "users.db"), Scratch: true}, shown: map[string][2]int64{}}
	w.request = query.Request{Zone: zone, Now: start.AddDate(0, 0, 9)}
	someTime := func() time.Time {
		return start.Add(time.Duration(rapid.IntRange(0, 8*24*60).Draw(t, "minutes")) * time.Minute)
	}
	someCount := func() int64 { return rapid.Int64Range(0, drawFrom[int64](t, 0, 9, 1e6)).Draw(t, "count") }
	w.addUsage(start, someCount)

	file := "time,user,team,target,model,prompt_tokens,generation_tokens\n"
	for range rapid.IntRange(1, 40).Draw(t, "weights") {
		user, prompt, generation := drawFrom(t, "ann", "ben", "bo"), someCount(), someCount()
		file += fmt.Sprintf("%s,%s,%s,%s,%d,%d\n", someTime().Format(drawFrom(t, time.DateOnly, time.RFC3339)), user, drawFrom(t, "", "red", "blue"),
			drawFrom(t, "a,", "a,x", "b,y", "b,other", ",x", ",y", ",cloud"), prompt, generation)
		w.shown[user] = [2]int64{w.shown[user][0] + prompt, w.shown[user][1] + generation}
	}
	_, err := recorder.Recorder{DB: w.db, Zone: zone, Now: func() time.Time { return w.request.Now }}.ImportUsers(t.Context(), strings.NewReader(file))
	w.must(err)

	amount := func() *decimal.Decimal { return new(decimal.New(rapid.Int64Range(0, 999).Draw(t, "price"), -2)) }
	for _, from := range []time.Time{{}, someTime()} {
		w.request.Billing.Prices = append(w.request.Billing.Prices,
			query.Price{Match: query.Match{From: from}, Prompt: amount(), Cached: amount(), Generation: amount(), Hour: drawFrom(t, nil, amount())})
	}
	w.request.Billing.Owners = []query.Ownership{
		{Name: "lab", Share: new(decimal.New(3, -1))}, {Name: "office", Share: new(decimal.New(7, -1))},
		{Name: "reds", Match: query.Match{Team: "red", From: drawFrom(t, time.Time{}, someTime())}},
		{Name: "people", Match: query.Match{User: drawFrom(t, "ben", "b*", "*n*"), Target: drawFrom(t, "", "a")}},
	}
	return w
}

func (w *usersWorld) addUsage(start time.Time, someCount func() int64) {
	writer, err := w.db.Lock(w.Context())
	w.must(err)
	defer writer.Unlock()
	endMs := w.request.Now.UnixMilli()
	for _, name := range []string{"a", "b"} {
		var intervals []store.Interval
		for atMs := start.UnixMilli(); atMs < endMs; {
			untilMs := min(atMs+rapid.Int64Range(5*3600_000, 40*3600_000).Draw(w.T, "length"), endMs)
			for _, model := range []string{"x", "y"} {
				i := store.Interval{Model: model, StartMs: atMs, EndMs: untilMs}
				for _, f := range []store.Field{store.UncachedTokens, store.CachedTokens, store.GenerationTokens, store.Requests} {
					i.Add(f, someCount())
				}
				intervals = append(intervals, i)
			}
			atMs = untilMs
		}
		span := store.Span{FirstAttemptMs: start.UnixMilli(), FirstCountedMs: start.UnixMilli(), LastAttemptMs: endMs, LastReadingMs: endMs}
		w.must(writer.Update(w.Context(), func(tx *store.Tx) error {
			return tx.Save(&store.Target{Name: name, Live: span, FinalMs: endMs}, store.Batch{Intervals: intervals})
		}))
	}
}

func (w *usersWorld) usage(r query.Request, by ...query.Dimension) *query.Report[query.UsageRow] {
	r.By = by
	report, err := query.Usage(w.Context(), w.db, r)
	w.must(err)
	return report
}

// sums adds up the tokens and the cost of a report's rows, by a name, and leaves out what comes to nothing.
func sums(report *query.Report[query.UsageRow], name func(query.UsageRow) string) string {
	type sum struct {
		Prompt, Cached, Generation int64
		Cost                       decimal.Decimal
	}
	all := map[string]sum{}
	for _, row := range report.Rows {
		s := all[name(row)]
		if *row.PromptTokens+*row.GenerationTokens > 0 || !row.Cost.IsZero() {
			all[name(row)] = sum{s.Prompt + *row.PromptTokens, s.Cached + *row.CachedTokens, s.Generation + *row.GenerationTokens, s.Cost.Add(*row.Cost)}
		}
	}
	return fmt.Sprint(all)
}

func (w *usersWorld) wantSame(what string, a, b *query.Report[query.UsageRow], name func(query.UsageRow) string) {
	if sums(a, name) != sums(b, name) {
		w.Fatalf("%s:\n%s\n%s", what, sums(a, name), sums(b, name))
	}
}

func TestProperty_UsersAddUpToTheServers(t *testing.T) {
	t.Parallel()
	seeded.Check(t, func(rt *rapid.T) {
		w := newUsersWorld(rt, t.TempDir())
		r := w.request
		servers := w.usage(r, query.Target, query.Model)
		ofServer := func(row query.UsageRow) string { return row.Target + row.Model }
		for _, by := range []query.Dimension{query.User, query.Team, query.Owner} {
			w.wantSame("the servers and the rows by "+string(by), servers, w.usage(r, by, query.Target, query.Model), ofServer)
		}
		for _, by := range []query.Dimension{query.User, query.Owner} {
			w.wantSame("days and months", w.usage(r, by, query.Day), w.usage(r, by, query.Month), func(row query.UsageRow) string {
				return row.User + row.Owner + row.PeriodStart.Month().String()
			})
		}

		filtered := r
		filtered.Users = []string{"ben"}
		filtered.Targets = []string{"b"}
		all := w.usage(r, query.User, query.Target)
		for i, row := range all.Rows {
			if row.User == "ben" && row.Target == "b" {
				one := &query.Report[query.UsageRow]{Rows: all.Rows[i : i+1]}
				w.wantSame("a row and its filters", one, w.usage(filtered, query.None), func(query.UsageRow) string { return "" })
			}
		}

		r.Zone = drawFrom(rt, r.Zone, time.UTC)
		for _, row := range w.usage(r, query.User).Rows {
			shown, isUser := w.shown[row.User]
			isAboveGateway := isUser && (*row.PromptTokens > shown[0] || *row.GenerationTokens > shown[1])
			if isAboveGateway || *row.CachedTokens > *row.PromptTokens || *row.CachedTokens < 0 || row.Cost.IsNegative() || row.Requests != nil {
				w.Fatalf("%s has %s, and the gateway shows %v", row.User, sums(&query.Report[query.UsageRow]{Rows: []query.UsageRow{row}}, ofServer), shown)
			}
		}
	})
}

func TestInBatches_DividesACutDayAmongUsersAsAWhole(t *testing.T) {
	t.Parallel()
	w := rapid.Custom(func(rt *rapid.T) *usersWorld { return newUsersWorld(rt, t.TempDir()) }).Example(0)
	r := w.request
	r.By = []query.Dimension{query.Owner, query.Target}
	r.Step = 77 * time.Second
	batched, batchedErr := query.InBatches(query.Usage)(t.Context(), w.db, r)
	whole, wholeErr := query.Usage(t.Context(), w.db, r)
	if err := errors.Join(batchedErr, wholeErr); err != nil || batched.Rows != nil {
		t.Fatalf("the rows are not in batches: %v", err)
	}
	var got, want bytes.Buffer
	err := errors.Join(batched.Write(&got, query.CSV, query.Style{}), whole.Write(&want, query.CSV, query.Style{}))
	if err != nil || got.String() != want.String() {
		t.Errorf("the batches give other rows: %v", err)
	}
}

func TestProperty_AClosedMonthKeepsItsUsers(t *testing.T) {
	t.Parallel()
	seeded.Check(t, func(rt *rapid.T) {
		w := newUsersWorld(rt, t.TempDir())
		r := w.request
		r.Since, r.Until, _ = query.ParseMonth("2026-10", r.Now)
		bill := func(by ...query.Dimension) string {
			var text bytes.Buffer
			w.must(w.usage(r, by...).Write(&text, query.CSV, query.Style{}))
			return text.String()
		}
		w.must(w.db.Edit(w.Context(), func(tx *store.Tx) error { return query.CloseMonth(w.Context(), tx, r, query.Verdict{}, "") }))
		byUser, byOwner := bill(query.User, query.Team, query.Model, query.Day), bill(query.Owner, query.Model)

		r.Billing.Owners = nil
		late := "time,user,target,prompt_tokens,generation_tokens\n2026-11-01,cy,a,500,500\n"
		rec := recorder.Recorder{DB: w.db, Zone: r.Zone, Now: func() time.Time { return r.Now }}
		_, err := rec.ImportUsers(w.Context(), strings.NewReader(late))
		w.must(err)
		if _, err := rec.ImportUsers(w.Context(), strings.NewReader(late+"2026-10-31,cy,a,5,5")); !errors.Is(err, store.ErrClosedMonth) {
			w.Fatalf("importing into a closed month gave %v", err)
		}
		w.must(w.db.Edit(w.Context(), func(tx *store.Tx) error {
			a, err := tx.Target("a")
			return errors.Join(err, tx.Rename(a, "z"))
		}))
		w.must(w.db.Compact(w.Context()))
		if now := bill(query.User, query.Team, query.Model, query.Day); now != byUser {
			w.Fatalf("the bill was\n%s\nand is\n%s", byUser, now)
		}
		if strings.Contains(byUser, "ben") {
			w.must(w.db.Edit(w.Context(), func(tx *store.Tx) error {
				_, err := query.ForgetUser(tx, "ben")
				return err
			}))
		}
		if now := bill(query.Owner, query.Model); now != byOwner || strings.Contains(bill(query.User), "ben") {
			w.Fatalf("the bill was\n%s\nand without ben is\n%s", byOwner, now)
		}
	})
}
