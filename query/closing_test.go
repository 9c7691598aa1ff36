package query_test

import (
	"net"
	"net/http"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

// closingProblems returns what stops the request's window from being closed as if it were a month.
func closingProblems(s *site, r query.Request, minCoverage float64) (lines []string) {
	s.t.Helper()
	r.Billing.Prices = []query.Price{{Prompt: priceOf("1"), Generation: priceOf("1")}}
	err := s.db.View(s.t.Context(), func(tx *store.Tx) error {
		verdict, err := query.CheckClosing(s.t.Context(), tx, r, query.Strictness{MinCoverage: minCoverage})
		lines = problem.Lines(verdict.Stopping)
		return err
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return lines
}

// failing is a network on which every connection fails in one way.
type failing struct{ cause error }

func (f failing) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: f.cause}
}

func TestClosing_DoesNotWaitForAServerThatIsAway(t *testing.T) {
	for state, cause := range map[string]error{"down": syscall.ECONNREFUSED, "unreachable": syscall.EHOSTUNREACH, "timeout": os.ErrDeadlineExceeded} {
		t.Run(state, func(t *testing.T) {
			s := newSite(t)
			s.server("brain", sim.VLLM, "qwen")
			s.tick("00:00", "brain")
			s.tick("19:55", "brain")
			s.wantLine(closingProblems(s, s.between("00:00", "20:00"), 0), "brain: not final")

			s.transport = failing{cause}
			s.tick("19:58", "brain")
			s.wantLine(closingProblems(s, s.between("00:00", "20:00"), 0), "brain: not final")
			s.tick("20:03", "brain")
			if problems := closingProblems(s, s.between("00:00", "20:00"), 0.99); problems != nil {
				t.Errorf("got %q", problems)
			}
			s.wantLine(closingProblems(s, s.between("19:00", "20:00"), 0.99), "brain: it is covered")

			s.tick("20:04", "never")
			s.tick("20:06", "brain", "never")
			s.wantLine(closingProblems(s, s.between("00:00", "20:05"), 0), "never: not final")
		})
	}
}

func TestCheckBill_StopsForAGapAcrossAnEdge(t *testing.T) {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "qwen")
	attic := s.server("attic", sim.VLLM, "qwen")
	for _, clock := range []string{"10:00", "10:05", "10:10", "14:00", "14:05"} {
		brain.Serve(sim.Request{Prompt: 1000})
		if clock != "14:00" {
			attic.Serve(sim.Request{Prompt: 1000})
		}
		attic.Serve(sim.Request{Prompt: 1})
		s.tick(clock, "brain", "attic")
	}
	flat := query.Price{Prompt: priceOf("1")}
	atNoon := query.Match{From: timeOfDay("12:00")}
	atticAtNoon := query.Match{Target: "attic", From: atNoon.From}
	for name, c := range map[string]struct {
		since, until string
		billing      query.Billing
		stops        bool
	}{
		"inside the window":       {"10:00", "14:05", query.Billing{}, false},
		"an edge between ticks":   {"10:02", "14:02", query.Billing{}, false},
		"the end":                 {"10:00", "12:00", query.Billing{}, true},
		"the start":               {"12:00", "14:05", query.Billing{}, true},
		"a new price":             {"10:00", "14:05", query.Billing{Prices: []query.Price{{Match: atNoon, Prompt: priceOf("2")}}}, true},
		"the same price again":    {"10:00", "14:05", query.Billing{Prices: []query.Price{{Match: atNoon, Prompt: priceOf("1")}}}, false},
		"a new owner":             {"10:00", "14:05", query.Billing{Owners: []query.Ownership{{Name: "a"}, {Name: "b", Match: atNoon}}}, true},
		"another target's change": {"10:00", "14:05", query.Billing{Owners: []query.Ownership{{Name: "a"}, {Name: "b", Match: atticAtNoon}}}, false},
	} {
		request := s.between(c.since, c.until)
		request.Billing = c.billing
		request.Billing.Prices = append(request.Billing.Prices, flat)
		problems := problemsOf(s, request, 0.99)
		if c.stops != (len(problems) == 1) || len(problems) > 1 {
			t.Errorf("%s: got %q", name, problems)
		} else if c.stops {
			s.wantLine(problems, "brain: no tick ran from 2026-11-02 10:10 to 2026-11-02 14:00")
		}
	}
}

func TestCheckBill_TakesReadingsDaysApartForAGap(t *testing.T) {
	s := newSite(t)
	brain := s.server("brain", sim.VLLM, "qwen")
	s.tick("10:00", "brain")
	brain.Serve(sim.Request{Prompt: 1000})
	s.clock.Advance(72 * time.Hour)
	s.record(false, "brain")
	s.wantLine(closingProblems(s, s.between("10:00", "23:00"), 0), "brain: no tick ran from")
}
