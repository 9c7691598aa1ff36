package query

import (
	"context"
	"encoding/json"
	"math"
	"slices"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/store"
)

// MonthName returns the name, as in 2026-11, of the calendar month that the request's window stands
// for. It goes by the window's middle, since a closed month next to it can have moved an end.
func (r Request) MonthName() string {
	return r.Since.Add(r.Until.Sub(r.Since) / 2).In(r.zone()).Format("2006-01")
}

// monthScope applies a request for a month to all of a ledger, whatever the request's filters.
func monthScope(ctx context.Context, tx *store.Tx, r Request) (*scope, error) {
	r = Request{Since: r.Since, Until: r.Until, Now: r.Now, Zone: r.Zone, Billing: r.Billing}
	if err := r.Check(); err != nil {
		return nil, err
	}
	return newScope(ctx, tx, r, tx.Names())
}

// CheckClosing is [CheckBill] for a month that is about to be closed. It does not wait for a
// server that has not answered since the month's end, because late tokens go to the next bill.
// Late weights go nowhere, so it does wait for a gateway that the owners depend on.
func CheckClosing(ctx context.Context, tx *store.Tx, r Request, strictness Strictness) (Verdict, error) {
	s, err := monthScope(ctx, tx, r)
	if err != nil {
		return Verdict{}, err
	}
	problems, err := s.billProblems(strictness)
	if err != nil {
		return Verdict{}, err
	}
	var away, unread []string
	for _, t := range s.Targets {
		at := slices.IndexFunc(problems, func(p problem.Problem) bool { return p.Kind == problem.NotFinal && p.Target == t.Name })
		if at < 0 && t.IsGateway && !t.Retired && t.Span().LastReadingMs < s.UntilMs {
			unread = append(unread, t.Name)
		}
		// One that has never been read has no coverage to hold it to.
		if at < 0 || t.IsGateway || t.Span().LastReadingMs == 0 {
			continue
		}
		events, err := tx.AppendEvents(nil, t, s.UntilMs, math.MaxInt64)
		if err != nil {
			return Verdict{}, err
		}
		if slices.ContainsFunc(events, isOutage) {
			away = append(away, t.Name)
			problems = slices.Delete(problems, at, at+1)
		}
	}
	verdict := strictness.judge(problems)
	verdict.Away = away
	verdict.UnreadGateways = unread
	return verdict, nil
}

// CloseMonth closes the request's window, a month that has ended and is final, with the request's billing
// and zone. The verdict and the note go into the month's history; with problems that stop it, it is forced.
func CloseMonth(ctx context.Context, tx *store.Tx, r Request, verdict Verdict, note string) error {
	s, err := monthScope(ctx, tx, r)
	if err != nil {
		return err
	}
	entry := Closing{Month: r.MonthName(), AtMs: s.NowMs, Action: Closed, Note: note}
	if verdict.minCoverage < DefaultMinCoverage {
		entry.MinCoverage = &verdict.minCoverage
	}
	if len(verdict.Stopping) > 0 {
		entry.Action = Forced
	}
	for _, p := range verdict.Waived {
		entry.Waived = plain.AppendNew(entry.Waived, p.Target)
	}
	slices.Sort(entry.Waived)
	for _, group := range problem.Merge(slices.Concat(verdict.Stopping, verdict.Waived)) {
		entry.Problems = append(entry.Problems, group.Named(group.Cause()))
	}
	if entry.Charges, err = s.charges(); err != nil {
		return err
	}

	bill := s.bill()
	bill.HasUnknownCost = entry.HasUnknownCost()
	month := store.ClosedMonth{Name: entry.Month, SinceMs: s.SinceMs, UntilMs: s.UntilMs, ClosedAtMs: s.NowMs}
	if month.Bill, err = json.Marshal(bill); err != nil {
		return err
	}
	if err := tx.CloseMonth(month); err != nil {
		return err
	}
	return entry.store(tx)
}

// bill returns what has to be stored for the window's rows to stay as they are.
func (s *scope) bill() billing.Bill {
	bill := billing.Bill{
		Rules: billing.CurrentRules, Zone: s.Zone.String(), Terms: s.Billing.Current, Targets: map[string]billing.TargetAtClosing{},
	}
	for _, t := range s.Targets {
		if span := t.Span(); span.LastReadingMs != 0 && span.FirstAttemptMs < s.UntilMs {
			bill.Targets[t.Name] = billing.TargetAtClosing{
				LastAttemptMs: min(span.LastAttemptMs, s.UntilMs), Retired: t.Retired, Rounded: t.Rounded, RestartSign: t.RestartSign,
			}
		}
	}
	return bill
}

// ReopenMonth lets the closed month that is the request's window follow the request's billing
// again. It returns what that alone moves between owners.
func ReopenMonth(ctx context.Context, tx *store.Tx, r Request, note string) ([]Move, error) {
	entry := Closing{Month: r.MonthName(), AtMs: r.Now.UnixMilli(), Action: Reopened, Note: note}
	// Reopening is also the way out of a bill that cannot be read, so that only leaves the charges unknown.
	var before []Charge
	if closed, err := monthScope(ctx, tx, r); err == nil {
		before, _ = closed.charges()
		if err := closed.recordFormerClosing(entry.Month, before); err != nil {
			return nil, err
		}
	}
	if err := tx.ReopenMonth(entry.Month); err != nil {
		return nil, err
	}
	if open, err := monthScope(ctx, tx, r); err == nil {
		entry.Charges, _ = open.charges()
	}
	return movesBetween(before, entry.Charges), entry.store(tx)
}
