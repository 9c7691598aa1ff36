package query_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/testutil/seeded"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

func TestShares_DivideTokensAndMoneyButNotRestarts(t *testing.T) {
	s := newSite(t)
	s.plant(store.Target{Name: "brain"}, []store.Interval{with(served("qwen", "10:00", "11:00", 1001), store.Restarts, 1)})
	request := s.between("10:00", "12:00", query.Owner)
	request.Billing = query.Billing{
		Prices: []query.Price{{Prompt: priceOf("1000"), Generation: priceOf("0")}},
		Owners: []query.Ownership{{Name: "robotics", Share: priceOf("0.4")}, {Name: "vision", Share: priceOf("0.6")}},
	}
	wantRows(s, query.Usage, request, `
		owner    prompt_tokens cost   restarts coverage
		robotics 400           0.4004 1        1
		vision   601           0.6006 1        1`)
	request.By = nil
	request.Owners = []string{"vis*"}
	wantRows(s, query.Usage, request, "target prompt_tokens cost\nbrain 601 0.6006")
	request.Owners = []string{"nobody"}
	s.wantLine(reportOf(s, query.Usage, request).Notes, "No owner matches")
}

func TestBilling_Check(t *testing.T) {
	brain := query.Match{Target: "brain"}
	for want, owners := range map[string][]query.Ownership{
		`shares of target "brain" add up to 0.9`: {{Match: brain, Share: priceOf("0.4")}, {Match: brain, Share: priceOf("0.5")}, {Share: priceOf("1")}},
		`but "b" has none`:                       {{Name: "a", Share: priceOf("1")}, {Name: "b"}},
		`"Vision" and "vision" differ`:           {{Name: "Vision"}, {Name: "vision", Match: brain}},
		`"ML lab" and "MLlab " differ`:           {{Name: "ML lab"}, {Name: "MLlab ", Match: brain}},
		`"\u00e9" and "e\u0301" differ`:          {{Name: "\u00e9"}, {Name: "e\u0301", Match: brain}},
		"above 0":                                {{Share: priceOf("-1")}, {Share: priceOf("2")}},
	} {
		if err := (query.Billing{Owners: owners}).Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEntries_AreWarnedOfIfTheyMatchNothingOrAreDisplaced(t *testing.T) {
	s := newPair(t)
	request := s.between("09:00", "11:00")
	request.Targets = []string{"brain"}
	for _, match := range []query.Match{{Model: "qwen"}, {Target: "br*"}, {Model: "gemma"}, {Target: "atic"}} {
		request.Billing.Owners = append(request.Billing.Owners, query.Ownership{Name: "lab", Match: match})
	}
	warnings := reportOf(s, query.Usage, request).Warnings
	s.wantLine(warnings, `the [[owner]] for model "qwen" is displaced by the one for target "br*"`)
	s.wantLine(warnings, `the [[owner]] for target "atic" matches nothing`)
	if len(warnings) != 2 {
		t.Errorf("got %q", warnings)
	}
}

// plantFleet stores a router and a target with replicas, read at uneven times for five weeks.
func plantFleet(s *site, from time.Time) {
	rng := rand.New(rand.NewPCG(2, 3))
	history := func(model string, hasReplicas bool) (intervals []store.Interval) {
		for startMs := from.UnixMilli(); startMs < from.AddDate(0, 0, 35).UnixMilli(); {
			i := store.Interval{Model: model, StartMs: startMs, EndMs: startMs + 1 + rng.Int64N(20*time.Hour.Milliseconds())}
			for _, f := range []store.Field{store.UncachedTokens, store.CachedTokens, store.GenerationTokens, store.Requests} {
				i.Add(f, rng.Int64N(1_000_000))
			}
			if hasReplicas {
				i.Add(store.UpMs, rng.Int64N(3*(i.EndMs-i.StartMs)))
			}
			if rng.IntN(5) > 0 {
				intervals = append(intervals, i)
			}
			startMs = i.EndMs
		}
		return intervals
	}
	s.plant(store.Target{Name: "hub"}, slices.Concat(history("a", false), history("b", false), history("c", false)))
	s.plant(store.Target{Name: "pool"}, history("a", true))
}

func drawBilling(t *rapid.T, from time.Time) (b query.Billing) {
	amount := rapid.Custom(func(t *rapid.T) *decimal.Decimal {
		return new(decimal.New(rapid.Int64Range(0, 99_999).Draw(t, "digits"), -rapid.Int32Range(0, 7).Draw(t, "decimals")))
	})
	match := func(nth int) query.Match {
		if nth == 0 {
			return query.Match{}
		}
		return query.Match{
			Target: rapid.SampledFrom([]string{"", "hub", "p*"}).Draw(t, "target"), Model: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "model"),
			// The seconds keep two sets of shares from having the same beginning.
			From: from.Add(time.Duration(rapid.IntRange(0, 35*24).Draw(t, "hour"))*time.Hour + time.Duration(nth)*time.Second),
		}
	}
	for nth := range rapid.IntRange(1, 4).Draw(t, "prices") {
		b.Prices = append(b.Prices, query.Price{
			Match: match(nth), Prompt: amount.Draw(t, "prompt"), Cached: amount.Draw(t, "cached"),
			Generation: amount.Draw(t, "generation"), Hour: amount.Draw(t, "hour"),
		})
	}
	for nth := range rapid.IntRange(1, 4).Draw(t, "sets of owners") {
		m := match(nth)
		for rest := int64(1000); rest > 0; {
			share := rapid.Int64Range(min(rest, 150), rest).Draw(t, "share")
			name := fmt.Sprint("team", rapid.IntRange(1, 3).Draw(t, "team"))
			b.Owners = append(b.Owners, query.Ownership{Match: m, Name: name, Share: new(decimal.New(share, -3))})
			rest -= share
		}
	}
	return b
}

func TestOwnersAddUpToTheWholeAndDaysToMonths(t *testing.T) {
	for name, month := range map[string]string{"Europe/Berlin": "2026-10", "America/Santiago": "2025-09", "Asia/Kathmandu": "2026-02"} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			zone, err := time.LoadLocation(name)
			if err != nil {
				t.Fatal(err)
			}
			since, until, err := query.ParseMonth(month, s.clock.Now().In(zone))
			if err != nil {
				t.Fatal(err)
			}
			from := since.AddDate(0, 0, -2)
			plantFleet(s, from)
			seeded.Check(t, func(t *rapid.T) {
				checkBill(t, s, query.Request{Since: since, Until: until, Now: s.clock.Now(), Zone: zone, Billing: drawBilling(t, from)})
			})
		})
	}
}

func checkBill(t *rapid.T, s *site, month query.Request) {
	rowsOf := func(r query.Request, by ...query.Dimension) []query.UsageRow {
		r.By = by
		report, err := query.Usage(t.Context(), s.db, r)
		if err != nil {
			t.Fatal(err)
		}
		if got, want := addedUp(report.Rows...), addedUp(*report.Total); got != want {
			t.Fatalf("by %v, the rows add up to %+v, but the total is %+v", by, got, want)
		}
		return report.Rows
	}
	whole := addedUp(rowsOf(month, query.None)...)
	owners := rowsOf(month, query.Owner)
	if got := addedUp(owners...); got != whole || whole.Prompt == 0 {
		t.Fatalf("the owners add up to %+v, want %+v", got, whole)
	}

	// One owner's bill is that owner's row, and its days add up to it in money.
	owner := rapid.SampledFrom(owners).Draw(t, "owner")
	month.Owners = []string{owner.Owner}
	if got, want := addedUp(rowsOf(month, query.ByPrice, query.Model)...), addedUp(owner); got != want {
		t.Fatalf("the owner's own bill has %+v, want %+v", got, want)
	}
	days := rowsOf(month, query.Day)
	if got, want := addedUp(days...).Cost, addedUp(owner).Cost; got != want {
		t.Fatalf("the owner's days cost %s, want %s", got, want)
	}

	// A day costs the same when it is asked for by itself.
	day := rapid.SampledFrom(days).Draw(t, "day")
	month.Since, month.Until = day.PeriodStart, day.PeriodEnd
	if got, want := addedUp(rowsOf(month, query.None)...), addedUp(day); got != want {
		t.Fatalf("by itself the day has %+v, want %+v", got, want)
	}
}
