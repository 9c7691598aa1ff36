package recorder_test

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

const firstLineSeconds = 1761984000

// jsonLines writes a line of the model "brain" for each pair of a minute and a prompt counter.
func jsonLines(pairs ...int) string {
	var file strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		fmt.Fprintf(&file, `{"ts": %d, "model": "brain", "prompt_tokens_total": %d}`+"\n", firstLineSeconds+60*pairs[i], pairs[i+1])
	}
	return file.String()
}

func newImportLedger(t *testing.T) recorder.Recorder {
	return recorder.Recorder{DB: store.DB{Path: filepath.Join(t.TempDir(), "test.db"), Scratch: true}}
}

// importTexts imports each text as a file, named 1.jsonl, 2.jsonl and so on.
func importTexts(t *testing.T, ledger recorder.Recorder, options recorder.ImportOptions, texts ...string) (recorder.Imported, error) {
	var files []recorder.ImportFile
	for i, text := range texts {
		files = append(files, recorder.ImportFile{Name: fmt.Sprint(i+1, ".jsonl"), Content: strings.NewReader(text)})
	}
	return ledger.Import(t.Context(), files, options)
}

// storedSums adds up all of a target's intervals.
func storedSums(t *testing.T, ledger recorder.Recorder, name string) store.Interval {
	t.Helper()
	var sums store.Interval
	err := ledger.DB.View(t.Context(), func(tx *store.Tx) error {
		target, err := tx.Target(name)
		if err != nil {
			return err
		}
		scan := store.Scan{CutsMs: []int64{0, math.MaxInt64}, Fields: store.CountFields() | store.Fields(store.Restarts)}
		return tx.Scan(target, scan, func(interval *store.Interval) {
			for field := range interval.Known.All() {
				sums.Add(field, interval.Values[field])
			}
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	return sums
}

func TestImportOntoStoredLines(t *testing.T) {
	stored := jsonLines(10, 1000, 15, 1100, 20, 1300)
	type lineCounts struct{ taken, alreadyStored, bad int }
	for name, c := range map[string]struct {
		files      []string
		options    recorder.ImportOptions
		wantLines  lineCounts
		wantPrompt int64
		wantError  string
	}{
		"the same lines":      {files: []string{stored}, wantLines: lineCounts{0, 3, 0}, wantPrompt: 300},
		"later lines":         {files: []string{jsonLines(25, 1350, 30, 1400)}, wantLines: lineCounts{2, 0, 0}, wantPrompt: 400},
		"earlier lines":       {files: []string{jsonLines(5, 900)}, wantLines: lineCounts{1, 0, 0}, wantPrompt: 400},
		"both, out of order":  {files: []string{jsonLines(25, 1350, 15, 1100, 5, 900)}, wantLines: lineCounts{2, 1, 0}, wantPrompt: 450},
		"a repeat in a file":  {files: []string{jsonLines(25, 1350, 25, 1350)}, wantLines: lineCounts{1, 1, 0}, wantPrompt: 350},
		"overlapping files":   {files: []string{jsonLines(30, 1400, 35, 1500), jsonLines(25, 1350, 30, 1400)}, wantLines: lineCounts{3, 1, 0}, wantPrompt: 500},
		"a restart":           {files: []string{jsonLines(25, 40)}, wantLines: lineCounts{1, 0, 0}, wantPrompt: 340},
		"an empty scrape":     {files: []string{jsonLines(25, 0, 30, 1400)}, wantLines: lineCounts{2, 0, 0}, wantPrompt: 400},
		"a new line inside":   {files: []string{jsonLines(25, 1350, 12, 1050)}, wantError: "1.jsonl line 2: it is not stored", wantPrompt: 300},
		"other counts inside": {files: []string{jsonLines(15, 1101)}, wantError: "--replace", wantPrompt: 300},
		"two counts at once":  {files: []string{jsonLines(25, 1350, 25, 1360)}, wantError: "1.jsonl line 1 gives other counts", wantPrompt: 300},
		"a bad line":          {files: []string{jsonLines(25, 1350), "?\n"}, wantError: "2.jsonl line 1: not a JSON object", wantPrompt: 300},
		"bad lines skipped": {
			files: []string{jsonLines(25, 1360, 25, 1350) + "?\n"}, options: recorder.ImportOptions{SkipBad: true},
			wantLines: lineCounts{1, 0, 2}, wantPrompt: 350,
		},
		"replaced": {
			files: []string{jsonLines(12, 7, 13, 9)}, options: recorder.ImportOptions{Replace: true},
			wantLines: lineCounts{2, 0, 0}, wantPrompt: 2,
		},
		"replaced without the older lines": {
			files: []string{jsonLines(20, 1300, 25, 1350)}, options: recorder.ImportOptions{Replace: true},
			wantError: "--replace would lose 100 tokens of brain", wantPrompt: 300,
		},
	} {
		t.Run(name, func(t *testing.T) {
			ledger := newImportLedger(t)
			if _, err := importTexts(t, ledger, recorder.ImportOptions{}, stored); err != nil {
				t.Fatal(err)
			}
			imported, err := importTexts(t, ledger, c.options, c.files...)
			switch {
			case c.wantError != "":
				if err == nil || !strings.Contains(err.Error(), c.wantError) {
					t.Errorf("got the error %v, want one with %q", err, c.wantError)
				}
			case err != nil:
				t.Fatal(err)
			default:
				got := lineCounts{imported.Targets[0].Taken, imported.Targets[0].AlreadyStored, imported.BadLines}
				if got != c.wantLines {
					t.Errorf("got the lines %+v, want %+v", got, c.wantLines)
				}
			}
			sums := storedSums(t, ledger, "brain")
			if got := sums.Values[store.UncachedTokens]; got != c.wantPrompt {
				t.Errorf("got %d prompt tokens, want %d", got, c.wantPrompt)
			}
		})
	}
}

func mustImportTexts(t *testing.T, ledger recorder.Recorder, texts ...string) recorder.Imported {
	t.Helper()
	imported, err := importTexts(t, ledger, recorder.ImportOptions{}, texts...)
	if err != nil {
		t.Fatal(err)
	}
	return imported
}

// hostLines writes two hours of a host whose prompt counter rises by 1,000 every five minutes.
func hostLines(offsetSeconds float64, firstPrompt int) []string {
	var lines []string
	for i := range 24 {
		lines = append(lines, fmt.Sprintf(`{"ts": %.1f, "model": "brain", "prompt_tokens_total": %d}`+"\n",
			float64(firstLineSeconds+300*i)+offsetSeconds, firstPrompt+1000*i))
	}
	return lines
}

func TestImportNoticesTwoHostsUnderOneName(t *testing.T) {
	gpu1 := strings.Join(hostLines(0, 1_000_000), "")
	gpu2 := strings.Join(hostLines(0.5, 4_000_000), "")
	ledger := newImportLedger(t)
	_, err := importTexts(t, ledger, recorder.ImportOptions{SkipBad: true}, gpu1, gpu2)
	wantErrorWith(t, err, "1.jsonl and 2.jsonl look like two hosts")
	wantErrorWith(t, err, "--prefix")
}

func TestImportTakesOneHostFromAlternatingFiles(t *testing.T) {
	var files [2]string
	for i, line := range append(hostLines(0, 1_000_000), hostLines(7200, 500)...) {
		files[i%2] += line
	}
	ledger := newImportLedger(t)
	mustImportTexts(t, ledger, files[0], files[1])
	wantImportedPrompt(t, ledger, "brain", 23_000+23_500)
}

func TestImportUsesCachedTokensAndStartTimes(t *testing.T) {
	line := func(minute, prompt, cached, startedMinute int) string {
		return fmt.Sprintf(`{"ts": %d, "model": "brain", "prompt_tokens_total": %d, "prompt_tokens_cached_total": %d, "process_start_time_seconds": %d.5}`+"\n",
			firstLineSeconds+60*minute, prompt, cached, firstLineSeconds+60*startedMinute)
	}
	earlier := line(0, 100, 10, -60)
	// The second process has passed the first one's counters by its first line. The third has served nothing by then.
	rest := line(5, 150, 30, -60) + line(10, 900, 500, 7) + line(15, 0, 0, 12) + line(20, 7, 1, 12)
	for name, imports := range map[string][]string{"at once": {earlier + rest}, "stitched anew": {rest, earlier + rest}} {
		ledger := newImportLedger(t)
		for _, text := range imports {
			mustImportTexts(t, ledger, text)
		}
		wantImportedPrompt(t, ledger, "brain", 50+900+7)
		if sums := storedSums(t, ledger, "brain"); sums.Get(store.CachedTokens) != 20+500+1 || sums.Get(store.Restarts) != 2 {
			t.Errorf("%s: got %d cached tokens and %d restarts", name, sums.Get(store.CachedTokens), sums.Get(store.Restarts))
		}
	}
}

// closeUntil closes the hour that ends at a minute after the first line, as if it were a month.
func closeUntil(t *testing.T, ledger recorder.Recorder, minute int) {
	t.Helper()
	untilMs := minuteOfScrapes(minute).UnixMilli()
	err := ledger.DB.Edit(t.Context(), func(tx *store.Tx) error {
		return tx.CloseMonth(store.ClosedMonth{Name: "2025-10", SinceMs: untilMs - 3_600_000, UntilMs: untilMs})
	})
	if err != nil {
		t.Fatal(err)
	}
}

// forgetImportState makes a target's imported history like one of format 1.
func forgetImportState(t *testing.T, ledger recorder.Recorder) {
	t.Helper()
	err := ledger.DB.Edit(t.Context(), func(tx *store.Tx) error {
		target, err := tx.Target("brain")
		if err != nil {
			return err
		}
		target.Importer = nil
		return tx.Save(target, store.Batch{})
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestImportLeavesAClosedMonthAsItIs(t *testing.T) {
	stored := jsonLines(10, 1000, 15, 1100, 20, 1300)
	for _, isFormat1 := range []bool{false, true} {
		ledger := newImportLedger(t)
		mustImportTexts(t, ledger, stored)
		if isFormat1 {
			forgetImportState(t, ledger)
		}
		closeUntil(t, ledger, 30)
		for name, c := range map[string]struct {
			lines   string
			options recorder.ImportOptions
		}{
			"an earlier line": {lines: jsonLines(5, 900)},
			"a later line":    {lines: jsonLines(25, 1400, 35, 1500)},
			"another target":  {lines: stored, options: recorder.ImportOptions{Prefix: "lab2/"}},
			"a replacement":   {lines: jsonLines(10, 1000, 20, 1301), options: recorder.ImportOptions{Replace: true}},
		} {
			_, err := importTexts(t, ledger, c.options, c.lines)
			if !errors.Is(err, store.ErrClosedMonth) || !strings.Contains(err.Error(), "close --reopen 2025-10") {
				t.Errorf("%s in the closed month: got %v", name, err)
			}
		}
		wantImportedPrompt(t, ledger, "brain", 300)

		if got := mustImportTexts(t, ledger, stored+jsonLines(35, 1500, 40, 1501)).Targets[0]; got.Taken != 2 || got.AlreadyStored != 3 {
			t.Errorf("the next month's lines: got %+v", got)
		}
		wantImportedPrompt(t, ledger, "brain", 501)
	}
}

func TestEarlierLinesDoNotUndoARepair(t *testing.T) {
	ledger := newImportLedger(t)
	mustImportTexts(t, ledger, jsonLines(10, 1000, 15, 1100))
	err := ledger.DB.Edit(t.Context(), func(tx *store.Tx) error {
		target, err := tx.Target("brain")
		if err != nil {
			return err
		}
		voided := store.Event{Kind: store.Voided, FromMs: minuteOfScrapes(10).UnixMilli(), UntilMs: minuteOfScrapes(12).UnixMilli()}
		return tx.Save(target, store.Batch{Events: []store.Event{voided}})
	})
	if err != nil {
		t.Fatal(err)
	}
	_, err = importTexts(t, ledger, recorder.ImportOptions{}, jsonLines(5, 900))
	wantErrorWith(t, err, "would undo a `db void`")
}

func TestImportGoesOnFromAHistoryOfFormat1(t *testing.T) {
	ledger := newImportLedger(t)
	mustImportTexts(t, ledger, jsonLines(10, 1000, 15, 1100, 20, 0))
	forgetImportState(t, ledger)
	withCached := strings.ReplaceAll(jsonLines(15, 1100, 25, 1300, 30, 1400), "}", `, "prompt_tokens_cached_total": 800}`)
	imported := mustImportTexts(t, ledger, withCached)
	if len(imported.Warnings) != 1 || !strings.Contains(imported.Warnings[0], "without their cached tokens") {
		t.Errorf("got the warnings %q", imported.Warnings)
	}
	if sums := storedSums(t, ledger, "brain"); sums.Get(store.UncachedTokens) != 400 || sums.Get(store.CachedTokens) != 0 {
		t.Errorf("got %d uncached and %d cached tokens, want 400 and 0", sums.Get(store.UncachedTokens), sums.Get(store.CachedTokens))
	}
}
