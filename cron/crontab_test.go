//go:build unix

package cron

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/testutil/seeded"
)

const sampleEntry = "*/5 * * * * /bin/tokrec record --quiet --db /data/t.db brain=:8001 # managed by tokrec\n"

func sampleJob() Job {
	return Job{Program: "/bin/tokrec", Database: "/data/t.db", Targets: []string{"brain=:8001"}, Every: 5 * time.Minute}
}

type fataler interface {
	Helper()
	Fatalf(string, ...any)
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func equal[T any](t fataler, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func script(t *testing.T, name, body string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	return path
}

func contents(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

// fakeCrontab keeps the table in the file that it returns.
func fakeCrontab(t *testing.T, table string) (Crontab, string) {
	command := script(t, "crontab", `case $1 in -l) cat "$0.table";; -) cat >"$0.table";; *) exit 2;; esac`)
	must(t, os.WriteFile(command+".table", []byte(table), 0o600))
	return Crontab{command: command}, command + ".table"
}

func TestOtherLinesStayByteForByte(t *testing.T) {
	before := "MAILTO=\"\"\r\n\n# caf\xe9 isn't UTF-8\n#" + sampleEntry + strings.Replace(sampleEntry, "t.db", "t.db2", 1)
	after := "@daily /bin/tokrec record --db /data/t.db by-hand  \n\n"
	edited := strings.Replace(sampleEntry, "brain=:8001", "old", 1)
	c, file := fakeCrontab(t, before+edited+after+sampleEntry)

	job, _, err := c.Find(t.Context(), "/data//t.db")
	must(t, err)
	equal(t, job.Targets, []string{"old", "brain=:8001"})
	must(t, c.Install(t.Context(), sampleJob()))
	equal(t, contents(file), before+sampleEntry+after)
	for _, want := range []bool{true, false} {
		removed, err := c.Remove(t.Context(), "/data/t.db")
		must(t, err)
		equal(t, removed, want)
		equal(t, contents(file), before+after)
	}
	_, found, err := c.Find(t.Context(), "/data/t.db")
	must(t, err)
	equal(t, found, false)
}

func TestInstallEndsAnUnfinishedLastLine(t *testing.T) {
	c, file := fakeCrontab(t, "@daily backup")
	must(t, c.Install(t.Context(), sampleJob()))
	equal(t, contents(file), "@daily backup\n"+sampleEntry)
}

func TestFindsEditedEntries(t *testing.T) {
	for schedule, every := range map[string]time.Duration{
		"2-59/5\t* * * *": 5 * time.Minute, "17 * * * *": time.Hour, "@hourly": time.Hour, "5 3 * * *": day,
		"*/7 * * * *": 0, "*/5 8-18 * * *": 0, "*/5 * * * 1-5": 0, "30-59/5 * * * *": 0, "@reboot": 0,
	} {
		got, _ := parseEntry(schedule+` cd / && A=b nice /bin/tokrec record -q --timeout 3s --db="/data/t.db" brain=:8001 2>&1 | logger `+marker+" (mine)\n", "/data/t.db")
		want := sampleJob()
		want.Every = every
		equal(t, got, want)
	}
}

func TestFindsAnEarlierReleasesEntryWithAQuotedHash(t *testing.T) {
	_, found := parseEntry(strings.Replace(sampleEntry, "/data/t.db", "'/data/#1.db'", 1), "/data/#1.db")
	equal(t, found, true)
}

func TestWritesOnlyWhenTheOldCrontabIsKnown(t *testing.T) {
	for message, isEmpty := range map[string]bool{
		"no crontab for lab":                                   true,
		"crontab: no crontab for lab":                          true,
		"crontab: can't open 'lab': No such file or directory": true,
		"crontab: can't open 'lab': Permission denied":         false,
		"crontab: can't change directory to '/var/spool/cron/crontabs': No such file or directory": false,
		"You (lab) are not allowed to use this program (crontab)":                                  false,
		"": false,
	} {
		c := Crontab{command: script(t, "crontab", `if [ $1 = -l ]; then echo "`+message+`" >&2; exit 1; fi; cat >"$0.table"`)}
		err := c.Install(t.Context(), sampleJob())
		if isEmpty {
			must(t, err)
			equal(t, contents(c.command+".table"), sampleEntry)
		} else {
			wantError(t, err, "cannot read the crontab: "+message)
			equal(t, contents(c.command+".table"), "")
		}
	}
}

func TestRefusedWriteIsReported(t *testing.T) {
	c := Crontab{command: script(t, "crontab", `[ $1 = -l ] || { echo "disk full" >&2; exit 1; }`)}
	wantError(t, c.Install(t.Context(), sampleJob()), "cannot write the crontab: disk full")
}

func TestWithoutTheProgram(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for advice, s := range map[string]Scheduler{"install cron": Crontab{}, "leave out --systemd": Systemd{UnitDir: t.TempDir()}} {
		wantError(t, s.Install(t.Context(), sampleJob()), advice)
		_, found, err := s.Find(t.Context(), "/data/t.db")
		must(t, err)
		removed, err := s.Remove(t.Context(), "/data/t.db")
		must(t, err)
		equal(t, found || removed, false)
	}
}

func TestUnevenIntervalsNameTheNearest(t *testing.T) {
	for every, advice := range map[time.Duration]string{
		7 * time.Minute:        "use --every 6m or 10m, or keep the interval with --systemd",
		90 * time.Minute:       "use --every 1h or 2h,",
		30 * time.Second:       "use --every 1m, or keep the interval with --systemd",
		500 * time.Millisecond: "use --every 1m, or keep the interval with `tokrec record",
		48 * time.Hour:         "use --every 24h,",
		0:                      "above zero",
	} {
		job := sampleJob()
		job.Every = every
		_, err := Crontab{}.Render(job)
		wantError(t, err, advice)
	}
}

func TestRefusesWhatCannotBeWritten(t *testing.T) {
	for _, s := range []Scheduler{Crontab{}, Systemd{}} {
		for config, want := range map[string]string{
			"/a\n* * * * * b": "control", "/a\r": "control", "/a\x00": "control", "/\xff": "UTF-8", "/\uFFFF": "UTF-8", "a.toml": "starts with /",
		} {
			job := sampleJob()
			job.Config = config
			_, err := s.Render(job)
			wantError(t, err, want)
		}
	}
	job := sampleJob()
	job.Targets = []string{strings.Repeat("%", 250)}
	_, err := Crontab{}.Render(job)
	wantError(t, err, "too long")
}

func awkwardJob(t *rapid.T) Job {
	text := rapid.StringOfN(rapid.RuneFrom([]rune("a2 '\"\\\\%%$`#;&|<>()*?~!={}-é模")), 0, 12, -1)
	return Job{
		Program:  "/" + text.Draw(t, "program"),
		Database: "/" + text.Draw(t, "database"),
		Config:   "/" + text.Draw(t, "config"),
		Log:      text.Draw(t, "log"),
		Targets:  rapid.SliceOfN(text, 0, 3).Draw(t, "targets"),
		Every:    rapid.SampledFrom(evenIntervals()).Draw(t, "every"),
		Probe:    rapid.Bool().Draw(t, "probe"),
	}
}

// asCronPassesIt returns what the shell gets from a cron that ends the command
// at % and drops the backslash before any of unescaped.
func asCronPassesIt(command, unescaped string) string {
	var out []byte
	for i := 0; i < len(command) && command[i] != '%'; i++ {
		if command[i] == '\\' && i+1 < len(command) {
			i++
			if !strings.Contains(unescaped, command[i:i+1]) {
				out = append(out, '\\')
			}
		}
		out = append(out, command[i])
	}
	return string(out)
}

func TestAnyJobSurvivesCronAndTheShell(t *testing.T) {
	program := script(t, `my 'tok"rec\%\\ $HOME`, `printf '%s\n' "$0" "$@"`)
	seeded.Check(t, func(t *rapid.T) {
		job := awkwardJob(t)
		job.Program = program
		line, err := Crontab{}.Render(job)
		must(t, err)
		found, _ := parseEntry(line, job.Database)
		equal(t, found, job)

		args, _ := job.arguments()
		command := strings.SplitN(line, " ", 6)[5]
		inBusyBox, _, _ := strings.Cut(command, "#")
		dialects := []string{command, inBusyBox + "\n", asCronPassesIt(command, `%`), asCronPassesIt(command, `%\`)}
		shell := exec.Command("/bin/sh", "-c", strings.Join(dialects, ""))
		shell.Env = []string{}
		out, err := shell.CombinedOutput()
		must(t, err)
		equal(t, string(out), strings.Repeat(strings.Join(args, "\n")+"\n", len(dialects)))
	})
}

func FuzzReplacingIsRepeatable(f *testing.F) {
	f.Add("@daily 'a\n" + sampleEntry + "#" + sampleEntry)
	f.Fuzz(func(t *testing.T, table string) {
		once, found := replaceEntries(table, "/data/t.db", sampleEntry)
		twice, _ := replaceEntries(once, "/data/t.db", sampleEntry)
		equal(t, twice, once)
		if !found {
			equal(t, once, table)
		}
	})
}
