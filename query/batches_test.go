package query_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

// newManyRows returns a request whose rows take two batches.
func newManyRows(t *testing.T) (*site, query.Request) {
	s := newSite(t)
	from := timeOfDay("00:00")
	recordRoughDays(s, from, from.Add(12*time.Hour), func() {})
	request := stepped(s.between("00:00", "12:00"), 4*time.Second)
	request.Billing.Prices = []query.Price{
		{Prompt: priceOf("1"), Generation: priceOf("3")}, {Match: query.Match{From: timeOfDay("11:30")}, Hour: priceOf("1")},
	}
	return s, request
}

func wantSameInBatches[Row any](s *site, ask reportFunc[Row], r query.Request) {
	s.t.Helper()
	batched := reportOf(s, query.InBatches(ask), r)
	if batched.Rows != nil {
		s.t.Fatal("the rows are not in batches")
	}
	want := textOf(s, reportOf(s, ask, r), query.CSV, query.Style{})
	if got := textOf(s, batched, query.CSV, query.Style{}); got != want {
		s.t.Errorf("-whole +batched:\n%.2000s", cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")))
	}
}

func TestInBatches_GivesTheSameRows(t *testing.T) {
	s, request := newManyRows(t)
	wantSameInBatches(s, query.Usage, request)
	wantSameInBatches(s, query.Load, request)
}

// writerFunc is a writer made of a function.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestInBatches_WritesWithTheFileClosedAndStopsWhenCancelled(t *testing.T) {
	s, request := newManyRows(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	report, err := query.InBatches(query.Usage)(ctx, s.db, request)
	if err != nil {
		t.Fatal(err)
	}
	impatient := s.db
	impatient.LockWait = time.Second
	err = report.Write(writerFunc(func(p []byte) (int, error) {
		if ctx.Err() != nil {
			return len(p), nil
		}
		cancel()
		return len(p), impatient.Edit(t.Context(), func(*store.Tx) error { return nil })
	}), query.JSON, query.Style{})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
