package query

import (
	"fmt"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/query/internal/notes"
	"github.com/tokrec/tokrec/query/internal/screen"
	"github.com/tokrec/tokrec/store"
)

// describeRecording returns the overview's first line: whether ticks come, and what the last one saw.
func (s *scope) describeRecording() (screen.Headline, error) {
	var servers, up, running, lastTickMs int64
	isOverdue := true
	noun := "server"
	for _, t := range s.Targets {
		if t.Retired || t.Live.LastAttemptMs == 0 {
			continue
		}
		servers++
		if t.IsGateway {
			noun = "target"
		}
		lastTickMs = max(lastTickMs, t.Live.LastAttemptMs)
		if s.IsOverdue(t) {
			continue
		}
		isOverdue = false
		if t.State != store.Up && t.State != store.Asleep {
			continue
		}
		up++
		lastReading := store.Scan{CutsMs: []int64{t.Live.LastAttemptMs, t.Live.LastAttemptMs + 1}, Fields: store.Fields(store.Running)}
		if err := s.Tx.Scan(t, lastReading, func(i *store.Interval) { running += i.Values[store.Running] }); err != nil {
			return screen.Headline{}, err
		}
	}
	age := plain.Minutes(time.Duration(max(s.NowMs-lastTickMs, 1000)) * time.Millisecond)
	switch {
	case s.Attempts.LastAttemptMs == 0:
		return screen.Headline{}, nil // the note for no rows says why
	case servers == 0:
		return screen.Headline{State: "History", Detail: "up to " + s.Time(s.Attempts.LastAttemptMs).Format(notes.MinuteLayout)}, nil
	case isOverdue:
		return screen.Headline{State: "Not recording", Detail: "the last tick was " + age + " ago; see `tokrec status`", IsAmiss: true}, nil
	}
	detail := fmt.Sprintf("%d of %s up, %s ago", up, plain.Count(servers, noun), age)
	if running > 0 {
		detail += "; " + plain.Count(running, "request") + " running"
	}
	if up < servers {
		detail += "; see `tokrec status`"
	}
	return screen.Headline{State: "Recording", Detail: detail, IsAmiss: up < servers}, nil
}
