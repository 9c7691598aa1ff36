package returns

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

const (
	startMs = 1_790_000_000_000
	tickMs  = 300_000
)

func sourceShowing(prompt int64) *observed.Source {
	counters := []observed.Counter{{Field: store.UncachedTokens, Value: prompt}}
	return &observed.Source{Reading: &observed.Reading{Counters: counters}}
}

// findings returns a finding for each reading. The watch goes through JSON between them, as it does between ticks.
func findings(t *testing.T, gapMs int64, prompts []int64) (all []Finding) {
	state := []byte("{}")
	for i, prompt := range prompts {
		var w Watch
		err := json.Unmarshal(state, &w)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, w.Observe(startMs+int64(i)*gapMs, "", sourceShowing(prompt)))
		if state, err = json.Marshal(w); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

// firstSuspect returns the number of the first reading at which the source is suspect, or -1.
func firstSuspect(gapMs int64, prompts []int64) int {
	var w Watch
	for i, prompt := range prompts {
		if w.Observe(startMs+int64(i)*gapMs, "", sourceShowing(prompt)).IsSuspect {
			return i
		}
	}
	return -1
}

func alternating(readings int) (prompts []int64) {
	for i := range int64(readings) {
		prompts = append(prompts, 1_000_000+i%2*3_000_000+500*i)
	}
	return prompts
}

func TestTheSixthReturnMakesASourceSuspectUntilNoneIsRecent(t *testing.T) {
	prompts := alternating(10)
	for range 40 {
		prompts = append(prompts, prompts[len(prompts)-1]+500)
	}
	got := findings(t, tickMs, prompts)
	want := slices.Concat(
		make([]Finding, 8),
		[]Finding{{IsSuspect: true, IsFirst: true, DoubtFromMs: startMs}, {IsSuspect: true, DoubtFromMs: startMs + 8*tickMs}},
		slices.Repeat([]Finding{{IsSuspect: true}}, 36),
		make([]Finding, 4),
	)
	if !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestRecentIsAlsoTheLast32Readings(t *testing.T) {
	const dayMs = 24 * 3_600_000
	if got := firstSuspect(dayMs, alternating(10)); got != 8 {
		t.Errorf("read daily, it is suspect from reading %d, want 8", got)
	}
}

func TestWhatIsNoReturn(t *testing.T) {
	var staleAnswers []int64
	for i := range int64(40) {
		staleAnswers = append(staleAnswers, 9_000_000+2000*i-i%2*3000)
	}
	for name, prompts := range map[string][]int64{
		"a warm-up request after each restart": slices.Repeat([]int64{6, 900}, 20),
		"stale answers":                        staleAnswers,
		"ever shorter runs":                    {90_000, 80_000, 70_000, 60_000, 50_000, 40_000, 30_000, 20_000, 10_000},
	} {
		if got := firstSuspect(tickMs, prompts); got >= 0 {
			t.Errorf("%s: suspect at reading %d", name, got)
		}
	}
}

func TestASourceWithAnIdentityIsNotWatched(t *testing.T) {
	var w Watch
	for i, prompt := range alternating(20) {
		source := sourceShowing(prompt)
		source.Reading.Identity.StartedMs = startMs
		if finding := w.Observe(startMs+int64(i)*tickMs, "", source); finding.IsSuspect || w.Sources != nil {
			t.Fatalf("reading %d gives %+v", i, finding)
		}
	}
}

func TestBalancersAreSuspectWithinADay(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 1))
		replicas := make([]int64, 2+random.IntN(7))
		for i := range replicas {
			replicas[i] = random.Int64N(50_000_000)
		}
		var prompts []int64
		for tick := range 288 {
			for i := range replicas {
				replicas[i] += random.Int64N(20_000)
			}
			answering := tick % len(replicas)
			if seed%2 == 0 {
				answering = random.IntN(len(replicas))
			}
			prompts = append(prompts, replicas[answering])
		}
		// Replicas within 1% of each other pass for one that gives stale answers, which counts nothing twice.
		areClose := slices.Max(replicas)-slices.Min(replicas) < slices.Max(replicas)/50
		if firstSuspect(tickMs, prompts) < 0 && !areClose {
			t.Errorf("seed %d: %d replicas went unnoticed", seed, len(replicas))
		}
	}
}

func TestAServerThatRestartsDailyIsNeverSuspect(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 2))
		var prompt int64
		var prompts []int64
		for range 30 * 288 {
			if random.IntN(288) == 0 {
				prompt = 0
			}
			// Idle, then a little, then a batch job.
			prompt += random.Int64N([]int64{1, 1, 5000, 3_000_000}[random.IntN(4)])
			prompts = append(prompts, prompt)
		}
		if got := firstSuspect(tickMs, prompts); got >= 0 {
			t.Errorf("seed %d: suspect at reading %d", seed, got)
		}
	}
}
