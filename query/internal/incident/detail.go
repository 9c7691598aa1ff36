package incident

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/store"
)

const clauseSeparator = "; "

// joinClauses leaves out the empty ones.
func joinClauses(clauses ...string) string {
	return strings.Join(slices.DeleteFunc(clauses, func(clause string) bool { return clause == "" }), clauseSeparator)
}

func firstClause(detail string) string {
	first, _, _ := strings.Cut(detail, clauseSeparator)
	return first
}

// detail words the evidence: first what speaks for the cause, then how full the server was.
func (e *evidence) detail(cause Cause) string {
	if e.during.lengthMs == 0 {
		return "the server's counters were not read, so its load is not known"
	}
	var clauses []string
	switch cause {
	case MoreTraffic:
		clauses = []string{e.describeTraffic(), when(e.promptSize.factor() >= 2, e.describePrompts())}
	case LongerPrompts:
		clauses = []string{
			e.describePrompts(), e.describePrefill(),
			when(!e.countsRequests, "a `log` would tell longer prompts from shorter replies"), e.describeTraffic(),
		}
	case CacheMisses:
		clauses = []string{describe(e.cachedShare, "of prompt tokens cached", percent), e.describePrefill(), e.describeTraffic()}
	case SlowerServer:
		clauses = []string{describe(e.perTokenMs, "ms a token", plain.Number), e.describeTraffic()}
	default:
		isAmbiguous := e.countsOnlyComputedTokens() && e.computedSize.factor() >= 2
		clauses = []string{
			e.describePrompts(), e.describePrefill(),
			when(isAmbiguous, "a `log` would tell longer prompts from cache misses"), e.describeTraffic(),
		}
	}
	return joinClauses(append(clauses, e.describeQueue(), e.describeKVCache())...)
}

func (e *evidence) describeTraffic() string {
	if e.during.promptTokens()+e.during.generatedTokens == 0 {
		return "no other traffic"
	}
	if e.countsRequests {
		return describe(e.traffic, "requests an hour", whole)
	}
	return describe(e.traffic, "generated tokens an hour", whole)
}

func (e *evidence) describePrompts() string {
	if e.countsRequests {
		return describe(e.promptSize, "prompt tokens a request", whole)
	}
	return describe(e.promptSize, "prompt tokens for each generated one", plain.Number)
}

func (e *evidence) describePrefill() string {
	return describe(e.prefillMs, "ms of prefill for each generated token", plain.Number)
}

func (e *evidence) describeQueue() string {
	if share := e.during.queue.value() / e.during.ttft.value(); share >= 0.5 {
		return percent(min(share, 1)) + " of the wait was queue"
	}
	return when(e.waiting.now >= 1, describe(e.waiting, "waiting", whole))
}

func (e *evidence) describeKVCache() string {
	const nearlyFull = 0.9
	used := e.during.kvCache.value()
	return when(used >= nearlyFull, "KV cache "+percent(used))
}

// describeFailures says how many requests or probes of a stretch failed.
func describeFailures(s *stretch) string {
	if s.signal.source == store.FromServer {
		return fmt.Sprintf("%s failed (usual %s)", plain.Count(int64(s.value.sum), "request"), percent(s.usual))
	}
	return plain.Count(int64(s.value.sum), "probe") + " failed"
}

// lastProbeError returns that of the last failed probe up to a time.
func (t *timeline) lastProbeError(untilMs int64) (text string) {
	for _, probe := range t.failedProbes {
		if probe.AtMs <= untilMs {
			text = probe.Error
		}
	}
	return text
}

// describe words a comparison as "1,850 requests an hour (usual 55)", or as "" if it is not known.
func describe(c comparison, unit string, format func(float64) string) string {
	if !c.isKnown() {
		return ""
	}
	return fmt.Sprintf("%s %s (usual %s)", format(c.now), unit, format(c.usual))
}

func when(holds bool, clause string) string {
	if !holds {
		return ""
	}
	return clause
}

func whole(value float64) string { return plain.Int(int64(math.Round(value))) }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }
