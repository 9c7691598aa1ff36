// Package recorder reads LLM servers' counters into a ledger.
//
// [Recorder.Record] is one tick. Every token that a reading shows is counted
// exactly once, however often the server restarts and however many recorders
// run at the same time.
package recorder

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/tokrec/tokrec/store"
)

// Recorder writes to one ledger, which it creates if need be.
type Recorder struct {
	DB store.DB
	// Now is the clock; nil means the system's.
	Now func() time.Time
	// Transport carries all requests; nil means the network.
	Transport http.RoundTripper
	// LookupHost returns the IP addresses of a "dns+" target's host; nil means
	// the system's resolver. Its contract is that of [net.Resolver.LookupHost].
	LookupHost func(ctx context.Context, host string) ([]string, error)
}

func (r Recorder) now() time.Time {
	if r.Now == nil {
		return time.Now()
	}
	return r.Now()
}

// Record reads the targets side by side and stores what they show, then sends
// the probes that they ask for. It returns an outcome for each target, in order.
// If ctx ends early, the attempts that it cut short are not stored.
func (r Recorder) Record(ctx context.Context, targets ...Target) ([]Outcome, error) {
	visits, err := newVisits(targets)
	if err != nil {
		return nil, err
	}
	defer each(visits, (*visit).close)
	probes, err := r.tick(ctx, visits)
	if err != nil {
		return nil, err
	}
	err = r.sendTickProbes(ctx, probes)
	outcomes := make([]Outcome, len(visits))
	for i, v := range visits {
		outcomes[i] = v.outcome
	}
	return outcomes, err
}

// tick holds the lock from loading the states to storing them, so that no two
// ticks count from the same reading.
func (r Recorder) tick(ctx context.Context, visits []*visit) ([]*claim, error) {
	w, err := r.DB.Lock(ctx)
	if err != nil {
		return nil, err
	}
	defer w.Unlock()
	if err := r.loadToWrite(ctx, w, visits); err != nil {
		return nil, err
	}
	if err := checkSavedTimes(visits); err != nil {
		return nil, err
	}

	tickMs := r.now().UnixMilli()
	each(visits, func(v *visit) {
		if v.outcome.Err != nil || v.skip(tickMs) {
			return
		}
		if r.observe(ctx, v); ctx.Err() != nil && v.answer.State != store.Up {
			v.outcome.Err = ctx.Err()
			return
		}
		v.stitch()
	})

	var read []*visit
	var claims []*claim
	for _, v := range visits {
		if v.outcome.Err != nil {
			continue
		}
		v.history.Target.LastTickMs, read = tickMs, append(read, v)
		if c := r.claimForTick(v); c != nil {
			claims = append(claims, c)
		}
	}
	return claims, save(context.WithoutCancel(ctx), w, read)
}

// each runs work on all items at once, so that one that hangs delays no other.
func each[T *visit | *claim](items []T, work func(T)) {
	if len(items) == 1 {
		work(items[0])
		return
	}
	var group sync.WaitGroup
	for _, item := range items {
		group.Go(func() { work(item) })
	}
	group.Wait()
}

func checkSavedTimes(visits []*visit) error {
	for _, v := range visits {
		if v.SavedAt.IsZero() || v.outcome.Err != nil {
			continue
		}
		if lastMs := v.history.Target.Span().LastAttemptMs; v.SavedAt.UnixMilli() <= lastMs {
			return fmt.Errorf("the scrape's time is not after the last attempt on %s (%s); "+
				"record saved scrapes oldest first, or under another name",
				v.Name, time.UnixMilli(lastMs).In(v.SavedAt.Location()).Format(time.RFC3339Nano))
		}
	}
	return nil
}

// skip applies MinInterval. Only a reading keeps a server awake, so only one counts.
func (v *visit) skip(nowMs int64) bool {
	last := v.history.Target
	sinceMs := nowMs - last.Live.LastReadingMs
	if v.Saved != nil || last.State != store.Up || sinceMs < 0 || sinceMs >= v.MinInterval.Milliseconds() {
		return false
	}
	last.UsualGapMs = max(last.UsualGapMs, v.MinInterval.Milliseconds())
	v.outcome.Skipped, v.outcome.State = true, last.State
	return true
}
