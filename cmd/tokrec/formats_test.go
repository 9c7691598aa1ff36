package main

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
)

// withReleasedDatabase returns a sandbox with a copy of the database in a folder of testdata.
func withReleasedDatabase(t *testing.T, folder string) *sandbox {
	content, err := os.ReadFile(filepath.Join(folder, "tokrec.db"))
	if err != nil {
		t.Fatal(err)
	}
	s := newSandbox(t)
	s.write(filepath.Base(s.db), string(content))
	return s
}

// csvColumns returns the rows of some columns; with no names given, of all but the prose.
func csvColumns(t *testing.T, text string, names []string) (rows [][]string) {
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil || len(records) < 2 {
		t.Fatalf("no rows, or %v, in %s", err, text)
	}
	if names == nil {
		names = slices.DeleteFunc(slices.Clone(records[0]), func(name string) bool { return name == "detail" })
	}
	for _, record := range records {
		var row []string
		for _, name := range names {
			if at := slices.Index(records[0], name); at >= 0 {
				row = append(row, record[at])
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// corrected replaces the answers that a release had wrong. The target "gone" has an accepted opening
// balance, which was served before its first reading, and so belongs in no mean or peak rate.
func corrected(answer []byte) string {
	return strings.NewReplacer(
		",gone,t,143109,9307,62,0.596634,,0.238474,", ",gone,t,143109,9307,62,,,,",
		",gone,t,15599.173,9.17414,0.596634,70.573586,", ",gone,t,15599.173,,,0.646587,",
		",gone,t,62,0.238474,28.200088,", ",gone,t,62,,0.200577,",
	).Replace(string(answer))
}

func TestDatabasesOfEveryFormatGiveTheirAnswers(t *testing.T) {
	t.Parallel()
	for folder, until := range map[string]string{
		"testdata/format-1": "2025-03-31T21:00", "testdata/format-2": "2025-04-01T03:50", "testdata/format-3": "2025-04-01T06:20",
	} {
		answers, err := txtar.ParseFile(filepath.Join(folder, "answers.txtar"))
		if err != nil {
			t.Fatal(err)
		}
		s := withReleasedDatabase(t, folder)
		s.run("db", "check")
		window := strings.Fields("--since 2025-03-26 --until " + until + " --tz Europe/Berlin --format csv")
		for _, answer := range answers.Files {
			args := slices.Insert(strings.Fields(answer.Name), 2, window...)
			want := csvColumns(t, corrected(answer.Data), nil)
			if diff := cmp.Diff(want, csvColumns(t, s.run(args...), want[0])); diff != "" {
				t.Errorf("%s, %s (-want +got):\n%s", folder, answer.Name, diff)
			}
		}
	}
}

func TestFormat3KeepsItsClosings(t *testing.T) {
	t.Parallel()
	list := withReleasedDatabase(t, "testdata/format-3").run("close", "--list", "--format", "json")
	var actions []string
	for _, match := range regexp.MustCompile(`"action": *"(\w+)"`).FindAllStringSubmatch(list, -1) {
		actions = append(actions, match[1])
	}
	if !slices.Equal(actions, []string{"forced", "reopened", "closed"}) || !strings.Contains(list, "a trial month") {
		t.Errorf("got %s", list)
	}
}

func TestRecordingGoesOnFromFormat1(t *testing.T) {
	t.Parallel()
	s := withReleasedDatabase(t, "testdata/format-1")
	s.run("record", "--at", "2025-03-29T00:25:00Z", "saved=@"+s.write("scrape", `process_start_time_seconds 1742000000
vllm:prompt_tokens_total{model_name="m"} 9750
vllm:generation_tokens_total{model_name="m"} 975
vllm:request_success_total{model_name="m",finished_reason="error"} 96
`))
	if got, want := s.usage("--target", "saved"), (counts{1050, 105, 9}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// The server restarted in the fixture's last hour, which that release still had in doubt. Its last reading showed 8,478 prompt tokens.
func TestADoubtOfFormat2StaysCounted(t *testing.T) {
	t.Parallel()
	s := withReleasedDatabase(t, "testdata/format-2")
	restarts := func() int {
		return strings.Count(s.run("query", "events", "--target", "anon", "--since", "all", "--format", "csv"), ",restart,")
	}
	before, restartsBefore := s.usage("--target", "anon"), restarts()
	s.run("record", "--at", "2025-04-01T02:00:00Z", "anon=@"+s.write("scrape", `sglang:prompt_tokens_total{model_name="s"} 137586
sglang:generation_tokens_total{model_name="s"} 13386
`))
	if got, want := s.usage("--target", "anon").Prompt, before.Prompt+137_586-8478; got != want {
		t.Errorf("%d prompt tokens, want %d", got, want)
	}
	if got := restarts(); got != restartsBefore || got == 0 {
		t.Errorf("%d restarts, and %d before", got, restartsBefore)
	}
}
