package incident

import "github.com/tokrec/tokrec/store"

// signal is a figure that rises when something is wrong.
type signal struct {
	kind           Kind
	source, metric string
	// isTime is false for a figure that is not in ms.
	isTime bool
	// floor is the least value that anyone would call an incident, however low the usual is.
	floor float64
	// weight is how much one unit of a measure's count says, where one request's time to the first token says 1.
	weight float64
	// extremesNeeded is how many extreme values in a row make an incident, however few requests they stand for.
	extremesNeeded int
	// ignoresUsual makes every value at the floor extreme.
	ignoresUsual bool
	// measure has a count of 0 for a sample that says nothing.
	measure func(*sample) mean
}

// signals lists the signals. Where several show one incident, the first one names it.
func signals() []signal {
	const firstTokenFloorMs, perTokenFloorMs, queueFloorMs = 250, 5, 1000
	// Times per token vary far less than times to the first token, so 20 tokens say as much as a request.
	const tokenWeight = 1.0 / 20
	traffic := func(metric string, floorMs, weight float64, measure func(*sample) mean) signal {
		return signal{
			kind: Slow, source: store.FromServer, metric: metric, isTime: true,
			floor: floorMs, weight: weight, extremesNeeded: 2, measure: measure,
		}
	}
	return []signal{
		traffic("ttft", firstTokenFloorMs, 1, func(s *sample) mean { return s.ttft }),
		traffic("prefill", firstTokenFloorMs, 1, func(s *sample) mean { return s.prefill }),
		traffic("queue", queueFloorMs, 1, func(s *sample) mean { return onlyIf(s.ttft.count == 0, s.queue) }),
		traffic("itl", perTokenFloorMs, tokenWeight, func(s *sample) mean { return s.itl }),
		traffic("tpot", perTokenFloorMs, tokenWeight, func(s *sample) mean { return onlyIf(s.itl.count == 0, s.perToken()) }),
		{
			// On a healthy server too, a probe now and then waits behind someone's prompt.
			kind: Slow, source: store.FromTick, metric: "ttft", isTime: true, floor: firstTokenFloorMs, weight: 0.25, extremesNeeded: 4,
			measure: func(s *sample) mean { return s.probeTTFT },
		},
		{
			kind: Slow, source: store.FromTick, metric: "tpot", isTime: true, floor: perTokenFloorMs, weight: 16, extremesNeeded: 2,
			measure: func(s *sample) mean { return s.probeTPOT },
		},
		{
			// llama.cpp does not time its queue, but shows how many requests are in it.
			kind: Slow, source: store.FromServer, metric: "queue", floor: 3, weight: 1, extremesNeeded: 2,
			measure: func(s *sample) mean { return onlyIf(s.ttft.count+s.queue.count == 0, s.waiting) },
		},
		{
			// The floor is that of the first token, for a reply of 250 tokens. A reply's length varies too, so a token says little.
			kind: Slow, source: store.FromServer, metric: "prefill", floor: 1, weight: 1.0 / 400, extremesNeeded: 3,
			measure: (*sample).prefillPerGeneratedToken,
		},
		{kind: Failing, source: store.FromServer, floor: 0.25, weight: 1, extremesNeeded: 2, measure: failedShare},
		{
			kind: Failing, source: store.FromTick, floor: 1, extremesNeeded: 3, ignoresUsual: true,
			measure: func(s *sample) mean { return s.probeFailures },
		},
	}
}

func failedShare(s *sample) mean {
	const leastRequests = 3
	// Some engines count failed requests among the finished ones, and some do not.
	requests := max(s.requests, s.failed)
	return onlyIf(s.known.Has(store.Failed) && requests >= leastRequests, mean{s.failed, requests})
}

func onlyIf(applies bool, m mean) mean {
	if !applies {
		return mean{}
	}
	return m
}
