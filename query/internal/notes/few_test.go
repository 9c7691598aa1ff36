package notes

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/internal/testutil/seeded"
)

func TestFewPutsWhatMakesABillWrongFirstAndCountsTheRest(t *testing.T) {
	all := Of(
		problem.New(problem.HiddenRestarts).On("attic"),
		problem.New(problem.Rounded).On("attic"),
		problem.New(problem.Unobserved, "2h", "`tokrec query events`").Touching(0.1).On("brain"),
		problem.New(problem.CachedUnknown, "qwen").Touching(1).On("brain"),
	)
	want := []string{
		"brain: cached tokens of qwen are unknown, so the whole prompt is charged in full; to accept that, give it a [[price]] without `cached`.",
		"brain: 2h went unobserved, so tokens may be missing; see `tokrec query events`.",
		"2 more notes: figures may be too low. --notes shows all.",
	}
	if got := Few(all, table.Style{Width: 80}); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestFewTakesThreeLinesAndOneMore(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		width := rapid.IntRange(80, 200).Draw(t, "width")
		var problems []problem.Problem
		for _, entry := range rapid.SliceOfN(rapid.SampledFrom(problem.Table()), 0, 12).Draw(t, "entries") {
			argument := strings.TrimSpace(strings.Repeat("word ", rapid.IntRange(1, 20).Draw(t, "words")))
			problems = append(problems, problem.New(entry.Kind, argument, argument, argument).On("brain"))
		}
		var lines int
		for _, text := range Few(Of(problems...), table.Style{Width: width}) {
			lines += len(table.Paragraph(text, width))
		}
		if lines > 4 || lines == 0 && problems != nil {
			t.Fatalf("%d lines", lines)
		}
	})
}

func TestFewGivesOneProblemOnManyTargetsOneNote(t *testing.T) {
	all := Of(
		problem.New(problem.Unattributed, "10%").Touching(0.1).On("a"),
		problem.New(problem.Unattributed, "40%").Touching(0.4).On("b"),
		problem.New(problem.Unattributed, "20%").Touching(0.2).On("c"),
		problem.New(problem.Unobserved, "2h", "`tokrec query events`").Touching(0.1).On("d"),
	)
	want := []string{
		"b (likewise a and c): 40% of its tokens are unattributed, and go to the server's owner; " + problem.Unattributed.Entry().Next + ".",
		"d: 2h went unobserved, so tokens may be missing; see `tokrec query events`.",
		"--notes says more.",
	}
	if got := Few(all, table.Style{Width: 90}); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestFewPutsASmallOpeningBalanceAfterWhatExplainsAFigure(t *testing.T) {
	all := Of(problem.New(problem.OpeningBalance, "5 prompt tokens").Touching(0.005).On("brain"))
	all = append(all, New(Method, nil, "TTFT of attic is that of probes"))
	if got := Few(all, table.Style{Width: 80}); got[0] != all[1].Text {
		t.Errorf("got %q", got)
	}
}
