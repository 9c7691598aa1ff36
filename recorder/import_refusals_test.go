package recorder_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

// balancedPrompts returns the counters of two replicas that answer in turn.
func balancedPrompts(readings int) (prompts []int) {
	for i := range readings {
		prompts = append(prompts, 1_000_000+i%2*3_000_000+500*i)
	}
	return prompts
}

// linesEveryFiveMinutes writes a line for each prompt counter.
func linesEveryFiveMinutes(prompts []int) (lines string) {
	for i, prompt := range prompts {
		lines += jsonLines(5*i, prompt)
	}
	return lines
}

// unusualMinutes returns the time of each unusual event, in minutes after the first line.
func unusualMinutes(t *testing.T, ledger recorder.Recorder, name string) (ranges []string) {
	t.Helper()
	err := ledger.DB.View(t.Context(), func(tx *store.Tx) error {
		target, err := tx.Target(name)
		if err != nil {
			return err
		}
		minute := func(timeMs int64) int64 { return (timeMs/1000 - firstLineSeconds) / 60 }
		return tx.EachEvent(target, 0, math.MaxInt64, func(e *store.Event) {
			if e.Kind == store.Unusual {
				ranges = append(ranges, fmt.Sprint(minute(e.FromMs), "-", minute(e.UntilMs)))
			}
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	return ranges
}

func forgetBefore(t *testing.T, ledger recorder.Recorder, name string, before time.Time) {
	t.Helper()
	err := ledger.DB.Edit(t.Context(), func(tx *store.Tx) error {
		target, err := tx.Target(name)
		if err != nil {
			return err
		}
		return tx.Forget(target, before.UnixMilli())
	})
	if err != nil {
		t.Fatal(err)
	}
}

// recordScrape records one saved scrape of a vLLM named brain. Unless startedMinute is 0, it has a start time.
func recordScrape(t *testing.T, ledger recorder.Recorder, minute, prompt int) {
	t.Helper()
	scrape := fmt.Sprintf("vllm:prompt_tokens_total{model_name=\"m\"} %d\n", prompt)
	scrape += fmt.Sprintf("process_start_time_seconds %d\n", minuteOfScrapes(-10).Unix())
	outcomes, err := ledger.Record(t.Context(), recorder.Target{Name: "brain", Saved: []byte(scrape), SavedAt: minuteOfScrapes(minute)})
	if err != nil || outcomes[0].Err != nil {
		t.Fatal(err, outcomes)
	}
}

func TestLinesOfABalancerAreRefused(t *testing.T) {
	ledger := newImportLedger(t)
	_, err := importTexts(t, ledger, recorder.ImportOptions{SkipBad: true}, linesEveryFiveMinutes(balancedPrompts(24)))
	for _, want := range []string{"from 2025-11-01T08:00:00Z to 2025-11-01T08:40:00Z", "brain", "--prefix", "--trust-restarts"} {
		wantErrorWith(t, err, want)
	}
	wantImportedPrompt(t, ledger, "brain", 0)
}

func TestTrustedRestartsAreCountedByThePlainRule(t *testing.T) {
	crashLoop := linesEveryFiveMinutes(slices.Repeat([]int{2000, 9000}, 12))
	ledger := newImportLedger(t)
	_, err := importTexts(t, ledger, recorder.ImportOptions{}, crashLoop)
	wantErrorWith(t, err, "--trust-restarts")
	if _, err := importTexts(t, ledger, recorder.ImportOptions{TrustRestarts: true}, crashLoop); err != nil {
		t.Fatal(err)
	}
	// The lines that are stored are not judged again.
	mustImportTexts(t, ledger, crashLoop+jsonLines(120, 9500))
	wantImportedPrompt(t, ledger, "brain", 12*9000-2000+500)
	if got := unusualMinutes(t, ledger, "brain"); got != nil {
		t.Errorf("got the unusual events %v", got)
	}
}

func TestReturnsThatEarlierImportsStoredAreFlaggedOnce(t *testing.T) {
	ledger := newImportLedger(t)
	for lines := 1; lines <= 12; lines++ {
		_, err := importTexts(t, ledger, recorder.ImportOptions{}, linesEveryFiveMinutes(balancedPrompts(lines)))
		if isRefused := err != nil; isRefused != (lines > 8) {
			t.Errorf("%d lines: got %v", lines, err)
		}
	}
	if got := unusualMinutes(t, ledger, "brain"); !slices.Equal(got, []string{"0-35"}) {
		t.Errorf("got the unusual events %v", got)
	}
}

func TestHistoryThatIsImportedLastAddsToTheTicks(t *testing.T) {
	line := func(minute, prompt int) string {
		return fmt.Sprintf(`{"ts": %d, "model": "brain", "prompt_tokens_total": %d, "process_start_time_seconds": %d}`+"\n",
			minuteOfScrapes(minute).Unix(), prompt, minuteOfScrapes(-10).Unix())
	}
	ledger := newImportLedger(t)
	recordScrape(t, ledger, 60, 180_000)
	recordScrape(t, ledger, 120, 360_000)
	options := recorder.ImportOptions{Models: map[string]string{"brain": "m"}}
	if _, err := importTexts(t, ledger, options, line(0, 3000)+line(30, 90_000)+line(55, 177_000)+line(65, 190_000)); err != nil {
		t.Fatal(err)
	}
	wantImportedPrompt(t, ledger, "brain", 174_000+180_000)
}

func TestAnAcceptedOpeningIsNotImportedAgain(t *testing.T) {
	ledger, request := newSampleImport(t, queryAPI{promptSeries("job=brain instance=one", risingBy(10, 60)...)})
	recordScrape(t, ledger, 60, 1600)
	recordScrape(t, ledger, 65, 1650)
	opening := recorder.Repair{Target: "brain", Since: minuteOfScrapes(60), Until: minuteOfScrapes(60).Add(time.Millisecond)}
	if _, err := ledger.Accept(t.Context(), opening); err != nil {
		t.Fatal(err)
	}
	const cure = "`tokrec db void --target brain --since 2025-11-01T09:00:00Z --until 2025-11-01T09:00:00.001Z --yes`"
	_, err := ledger.ImportPrometheus(t.Context(), request)
	wantErrorWith(t, err, cure)
	_, err = importTexts(t, ledger, recorder.ImportOptions{}, jsonLines(0, 1000, 55, 1550))
	wantErrorWith(t, err, cure)
	wantImportedPrompt(t, ledger, "brain", 1650)

	// What ended before that process started is none of its tokens.
	mustImportTexts(t, ledger, jsonLines(-30, 5000, -20, 5007))
	wantImportedPrompt(t, ledger, "brain", 1657)

	if _, err := ledger.Void(t.Context(), opening); err != nil {
		t.Fatal(err)
	}
	mustImportTexts(t, ledger, jsonLines(0, 1000, 55, 1550))
	wantImportedPrompt(t, ledger, "brain", 7+1550+50)
}

func TestReplaceKeepsWhatTheSourceHasLost(t *testing.T) {
	api := queryAPI{promptSeries("job=brain instance=one", risingBy(10, 60)...)}
	ledger, request := newSampleImport(t, &api)
	mustImportSamples(t, ledger, request)
	request.Replace = true
	request.Step = 20 * time.Minute
	mustImportSamples(t, ledger, request)

	copy(api[0].values, slices.Repeat([]int{absent}, 30))
	_, err := ledger.ImportPrometheus(t.Context(), request)
	wantErrorWith(t, err, "`tokrec db forget --target brain --before 2025-11-01T08:30:30Z --yes`")
	wantImportedPrompt(t, ledger, "brain", 590)

	forgetBefore(t, ledger, "brain", minuteOfScrapes(30).Add(30*time.Second))
	mustImportSamples(t, ledger, request)
	wantImportedPrompt(t, ledger, "brain", 290)
}

func TestLinesThatWereRewoundAreNotImportedAgain(t *testing.T) {
	ledger := newImportLedger(t)
	ledger.Now = func() time.Time { return minuteOfScrapes(11) }
	lines := jsonLines(0, 1000, 10, 2000, 20, 3000, 30, 4000, 35, 0, 40, 5000)
	mustImportTexts(t, ledger, lines)
	if rewound, err := ledger.Rewind(t.Context()); err != nil || len(rewound) != 1 {
		t.Fatal(rewound, err)
	}
	if got := mustImportTexts(t, ledger, lines).Targets[0]; got.Taken != 0 || got.AlreadyStored != 6 {
		t.Errorf("got %+v", got)
	}
	wantImportedPrompt(t, ledger, "brain", 4000)

	// The script's clock has been put right, and an older file turns up.
	for _, more := range []string{jsonLines(15, 5100), jsonLines(-5, 990), ""} {
		lines += more
		mustImportTexts(t, ledger, lines)
	}
	wantImportedPrompt(t, ledger, "brain", 4110)
}
