//go:build unix

package main

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/problem"
)

// scenario makes one kind of problem happen to a [lab], and ends it. Each function may be nil.
type scenario struct {
	// words are in each line that tells of the problem, and in no other.
	words string
	// prepare runs before the first tick, begin after the second, and during before each of the next
	// six, which lead past the end of November. Then comes after, and the problem must hold.
	prepare, begin, during, after func(*lab)
	// end cures the problem, or lets it pass. Three more ticks follow.
	end func(*lab)
	// limits are flags for `check`. window, if set, is asked for in place of November.
	limits, window []string
	// isStanding is for a limit of the server or a fact of the history, which does not end.
	isStanding bool
	// hasOtherStop says that what causes the problem also causes another, which stops the bill.
	hasOtherStop bool
}

func allScenarios() map[problem.Kind]scenario {
	all := map[problem.Kind]scenario{}
	for _, some := range []map[problem.Kind]scenario{countingScenarios(), logScenarios(), serverScenarios(), statusScenarios(), reportScenarios(), billScenarios(), userScenarios()} {
		maps.Copy(all, some)
	}
	return all
}

// TestEveryProblem holds each entry of the table to what the commands do.
func TestEveryProblem(t *testing.T) {
	t.Parallel()
	scenarios := allScenarios()
	for _, entry := range problem.Table() {
		t.Run(string(entry.Kind), func(t *testing.T) {
			t.Parallel()
			s, found := scenarios[entry.Kind]
			if !found {
				t.Fatal("it has no scenario in problems_scenarios_test.go")
			}
			walk{newLab(t), entry, s}.run()
		})
	}
}

type walk struct {
	*lab
	entry problem.Entry
	scenario
}

func (w walk) run() {
	do := func(step func(*lab)) {
		if step != nil {
			step(w.lab)
		}
	}
	do(w.prepare)
	w.ticks(2)
	do(w.begin)
	for range 6 {
		do(w.during)
		w.ticks(1)
	}
	do(w.after)

	november := []string{"--month", "2025-11"}
	if w.window != nil {
		november = w.window
	}
	seen := w.views(november)
	w.wantEntrysWords(seen)
	w.wantCheck(seen["check"])
	w.wantBearing(seen, november)
	for _, command := range nextCommands(w.lines(slices.Collect(maps.Values(seen))...)) {
		w.wantWorking(command)
	}

	do(w.end)
	w.ticks(3)
	w.wantAnnouncements()
	if !w.isStanding {
		w.wantEnded(november)
	}
}

// views returns what each command prints of the present, or of a window.
func (w walk) views(window []string) map[string]string {
	printed := func(args ...string) string {
		got := w.try(args...)
		return got.stdout + got.stderr
	}
	return map[string]string{
		"record": w.printed,
		"status": printed("status"),
		"check":  printed(append([]string{"check"}, w.limits...)...),
		"notes":  printed(append([]string{"query", "usage", "--notes"}, window...)...),
		"export": w.try(append([]string{"export"}, window...)...).stderr,
		"strict": printed(append([]string{"export", "--strict", "-o", "bill.csv"}, window...)...),
	}
}

// lines returns those lines of some outputs that tell of the problem.
func (w walk) lines(outputs ...string) (lines []string) {
	for line := range strings.Lines(strings.Join(outputs, "\n")) {
		if strings.Contains(strings.ToLower(line), strings.ToLower(w.words)) {
			lines = append(lines, line)
		}
	}
	return lines
}

func (w walk) wantEntrysWords(seen map[string]string) {
	cause := regexp.MustCompile(`\\\{\d\\\}`).ReplaceAllString(regexp.QuoteMeta(w.entry.Cause), ".*")
	if !slices.ContainsFunc(w.lines(slices.Collect(maps.Values(seen))...), regexp.MustCompile("(?i)"+cause).MatchString) {
		w.t.Fatalf("no command says %q with %q: %s", w.entry.Cause, w.words, seen)
	}
}

func (w walk) wantWorking(command string) {
	got := w.onCopy(command)
	if strings.Contains(got.stderr, "is in a temporary folder") { // as only a test's tokrec is
		got = w.onCopy(command + " --force")
	}
	findsDamage := command == "tokrec db check" && strings.Contains(got.stdout, "damaged: ")
	if got.status != 0 && !findsDamage {
		w.t.Errorf("%s does not work as printed: %+v", command, got)
	}
}

func (w walk) wantCheck(findings string) {
	fails := func(line string) bool { return strings.HasPrefix(line, string(w.entry.Check)+": ") }
	if w.entry.Check != "" && !slices.ContainsFunc(w.lines(findings), fails) {
		w.t.Errorf("the check %s should fail, and `check` says:\n%s", w.entry.Check, findings)
	}
}

func (w walk) wantBearing(seen map[string]string, window []string) {
	if w.entry.Bill == problem.Warns && w.lines(seen["export"]) == nil {
		w.t.Errorf("export should warn of it, and says:\n%s", seen["export"])
	}
	closing := w.onCopy("tokrec close 2025-11")
	if w.entry.Bill < problem.StopsByTime {
		if closing.status != 0 && !w.hasOtherStop {
			w.t.Errorf("it should stop no bill, and close says:\n%s", closing.stderr)
		}
		return
	}
	if w.window == nil && (closing.status != 3 || w.lines(closing.stderr) == nil) {
		w.t.Errorf("it should stop close, which gives %+v", closing)
	}
	if !strings.Contains(seen["strict"], "nothing was written") || w.lines(seen["strict"]) == nil {
		w.t.Errorf("it should stop export --strict, which says:\n%s", seen["strict"])
	}
	waived := w.try(slices.Concat([]string{"export", "--strict", "--waive", "*", "--note", "seen"}, window)...)
	if isStopped := waived.status != 0 && w.lines(waived.stderr) != nil; isStopped == w.entry.Waivable && !w.hasOtherStop {
		w.t.Errorf("its entry has Waivable: %v, and with a waiver export --strict gives %+v", w.entry.Waivable, waived)
	}
}

// wantAnnouncements counts by target, since two targets can have one problem.
func (w walk) wantAnnouncements() {
	announced := w.lines(w.mailed)
	var targets []string
	for _, line := range announced {
		target, _, _ := strings.Cut(strings.TrimPrefix(line, "tokrec: warning: "), ": ")
		if slices.Contains(targets, target) {
			w.t.Errorf("record --quiet announced it twice:\n%s", w.mailed)
		}
		targets = append(targets, target)
	}
	if w.entry.NeedsPerson && announced == nil {
		w.t.Errorf("record --quiet should announce it, and said:\n%s", w.mailed)
	}
}

func (w walk) wantEnded(earlier []string) {
	w.printed = ""
	w.isLoud = true
	w.ticks(1)
	now := w.clock.Now()
	latest := []string{"--since", now.Add(-2 * labTickGap).Format(time.RFC3339), "--until", now.Add(-labTickGap).Format(time.RFC3339)}
	for view, output := range w.views(latest) {
		if w.lines(output) != nil {
			w.t.Errorf("it has ended, and %s says:\n%s", view, output)
		}
	}
	if w.entry.HasHistory {
		notes := w.lines(w.views(earlier)["notes"])
		if notes == nil || slices.ContainsFunc(notes, func(note string) bool { return strings.Contains(note, "; ") }) {
			w.t.Errorf("November should have a note with no next step, and has %q", notes)
		}
	}
}

// nextCommands returns the commands in the next steps of some lines.
func nextCommands(lines []string) (commands []string) {
	for _, line := range lines {
		_, next, _ := strings.Cut(line, "; ")
		for _, match := range regexp.MustCompile("`(tokrec [^`]*)`").FindAllStringSubmatch(next, -1) {
			commands = append(commands, match[1])
		}
	}
	slices.Sort(commands)
	return slices.Compact(commands)
}
