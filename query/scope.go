package query

import (
	"cmp"
	"context"
	"time"

	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/store"
)

// scope is a request applied to an open ledger: its window is settled and its targets are loaded.
// It lives only within one call of [view], whose context it carries.
type scope struct {
	aggregate.Scope
	request Request
	ctx     context.Context
}

// view runs read with the file open. Nothing that read returns may need the file.
func view[T any](ctx context.Context, db store.DB, r Request, read func(*scope) (T, error)) (result T, err error) {
	if err := cmp.Or(r.Check(), ctx.Err()); err != nil {
		return result, err
	}
	err = db.View(ctx, func(tx *store.Tx) error {
		s, err := newScope(ctx, tx, r, tx.Names())
		if err != nil {
			return err
		}
		s.SideBySide = true
		result, err = read(s)
		return cmp.Or(err, ctx.Err())
	})
	return result, err
}

// newScope applies a request to the named targets.
func newScope(ctx context.Context, tx *store.Tx, r Request, names []string) (*scope, error) {
	s := &scope{request: r, ctx: ctx, Scope: aggregate.Scope{
		Tx: tx, Zone: r.zone(), NowMs: cmp.Or(r.Now, time.Now()).UnixMilli(),
		Filter: aggregate.Filter{Targets: r.Targets, Models: r.Models, Owners: r.Owners, Teams: r.Teams, Users: r.Users},
	}}
	if err := s.LoadTargets(names); err != nil {
		return nil, err
	}
	s.SetWindow(r.Since, r.Until)
	return s, s.loadBilling()
}

// loadBilling sets the terms for all of the window: the request's, and those of its closed months.
func (s *scope) loadBilling() error {
	closed, err := billing.ClosedMonths(s.Tx, s.request.wholeWindow.Hull(s.Window()))
	if err != nil {
		return err
	}
	s.Billing = billing.Schedule{Current: s.request.Billing, Closed: closed}
	if s.request.Prices != nil {
		s.Billing.ReplacePrices(s.request.Prices)
	}
	return nil
}

// fixedRequest returns the request with a window and a present that no longer depend on the clock or the ledger.
func (s *scope) fixedRequest() Request {
	r := s.request
	r.Now = s.Time(s.NowMs)
	r.Since, r.Until = s.Time(s.SinceMs), s.Time(s.UntilMs)
	return r
}

// by returns the scope with its rows grouped in another way.
func (s *scope) by(dimensions ...Dimension) *scope {
	regrouped := *s
	regrouped.request.By = dimensions
	return &regrouped
}

// withoutPeriods returns the scope with the window as one period, and rows by the given names.
func (s *scope) withoutPeriods(names ...Dimension) *scope {
	regrouped := s.by(names...)
	regrouped.request.Step = 0
	return regrouped
}

// between returns the scope with another window. It knows only the closed months of its own.
func (s *scope) between(sinceMs, untilMs int64) *scope {
	narrowed := *s
	narrowed.SinceMs, narrowed.UntilMs = sinceMs, untilMs
	return &narrowed
}

// aggregate adds the scope's intervals up into the rows that the request asks for.
func (s *scope) aggregate(spec aggregate.Spec) (*aggregate.Table, error) {
	spec.Grouping = s.request.grouping()
	spec.IncludeProbes = s.request.IncludeProbes
	spec.WholeWindow = s.request.wholeWindow
	return aggregate.Run(s.ctx, &s.Scope, spec)
}
