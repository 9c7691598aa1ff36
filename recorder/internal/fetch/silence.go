package fetch

import (
	"context"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// healthCheck is a request for /health beside a reading that is slow. It tells a server that is
// busy, which answers it, and a host that is off, which accepts no connection, from one that is hung.
type healthCheck struct {
	timer      *time.Timer
	connected  atomic.Bool
	unanswered chan bool
}

// askHealthIfSlow asks for /health once half of the time until ctx's deadline has
// passed, so that it makes no tick longer. The caller must stop the timer.
func (c *Client) askHealthIfSlow(ctx context.Context) *healthCheck {
	check := &healthCheck{unanswered: make(chan bool, 1)}
	wait := time.Hour
	if deadline, ok := ctx.Deadline(); ok {
		wait = time.Until(deadline) / 2
	}
	check.timer = time.AfterFunc(wait, func() {
		trace := &httptrace.ClientTrace{ConnectDone: func(_, _ string, err error) {
			if err == nil {
				check.connected.Store(true)
			}
		}}
		_, err := c.getSmall(httptrace.WithClientTrace(ctx, trace), healthPath)
		check.unanswered <- StatusOf(err) == 0 && ctx.Err() != nil
	})
	return check
}

// wentUnanswered reports whether /health was asked and gave no response in time. Call it once, after the deadline.
func (check *healthCheck) wentUnanswered() bool { return !check.timer.Stop() && <-check.unanswered }
