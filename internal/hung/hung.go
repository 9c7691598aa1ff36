// Package hung holds the one rule for a hung server: for ten minutes it has had
// requests and shown no sign of progress, or has accepted connections and
// answered none. Ticks apply it to each process, and incidents to the stored history.
package hung

import (
	"fmt"
	"time"

	"github.com/tokrec/tokrec/store"
)

// after is how long a stall must last to be a hang. It is a little under ten
// minutes, so that two ticks which are nominally five minutes apart add up to it.
const after = 10*time.Minute - 15*time.Second

// SilentDetail is the detail of a timeout in which the server accepted the connection and did not answer /health either.
const SilentDetail = "it accepts connections but answers nothing, not even /health; if that lasts, restart it"

// Extend returns the stall that one reading shows, with the beginning of the last
// reading's if nothing has moved since. In a long prefill, only the KV cache's use moves.
func Extend(last, now store.Stall) store.Stall {
	if last.Sign == now.Sign && last.Work == now.Work && last.KVCacheBasisPoints == now.KVCacheBasisPoints {
		now.FromMs = last.FromMs
	}
	return now
}

// IsWork reports whether any rise of a field shows that the server works.
func IsWork(f store.Field) bool {
	return f == store.UncachedTokens || f == store.CachedTokens || f == store.GenerationTokens || f == store.ProgressSteps
}

func isLongEnough(s store.Stall) bool { return s.UntilMs-s.FromMs >= after.Milliseconds() }

// Describe words a stall: "2 running and 31 waiting, with no progress for 25 minutes".
func Describe(s store.Stall) string {
	minutes := (time.Duration(s.UntilMs-s.FromMs) * time.Millisecond).Round(time.Minute) / time.Minute
	length := fmt.Sprintf("%d minutes", minutes)
	if minutes >= 120 {
		length = fmt.Sprintf("%d hours", (minutes+30)/60)
	}
	switch s.Sign {
	case store.Silent:
		return "connections accepted, with no answer for " + length
	case store.EngineDead:
		return "a dead engine, by its /health"
	}
	return fmt.Sprintf("%d running and %d waiting, with no progress for %s", s.Running, s.Waiting, length)
}
