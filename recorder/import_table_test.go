package recorder_test

import (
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
				sums.Add(field, interval.Value(field))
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
			if got := sums.Value(store.UncachedTokens); got != c.wantPrompt {
				t.Errorf("got %d prompt tokens, want %d", got, c.wantPrompt)
			}
		})
	}
}
