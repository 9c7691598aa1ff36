package table_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/internal/testutil/seeded"
)

func cells(texts ...string) (all []table.Cell) {
	for _, text := range texts {
		all = append(all, table.Cell{Text: text})
	}
	return all
}

func name(title string, texts ...string) table.Column {
	return table.Column{Title: title, Key: true, Name: true, Cells: cells(texts...)}
}

func number(title string, texts ...string) table.Column {
	return table.Column{Title: title, Right: true, Cells: cells(texts...)}
}

func chart(rows int) table.Column {
	return table.Column{Title: "Bar", Cells: make([]table.Cell, rows), Chart: &table.Chart{
		Widths: []int{4, 8, 16}, Draw: func(row, width int) string { return strings.Repeat("#", width>>row) },
	}}
}

func breaking(c table.Column) table.Column {
	c.Break = true
	return c
}

func written(style table.Style, ruledTotal bool, columns ...table.Column) string {
	var out strings.Builder
	_ = table.Write(&out, columns, ruledTotal, style) // a Builder does not fail
	return out.String()
}

func TestWrite(t *testing.T) {
	for title, test := range map[string]struct {
		style   table.Style
		total   bool
		columns []table.Column
		want    string
	}{
		"wide characters keep numbers aligned": {
			table.Style{Unicode: true}, true,
			[]table.Column{name("Model", "通义千问", "e\u0301", "Total"), number("Prompt\ntokens", "1,200", "7", "1,207")},
			"\n          Prompt\nModel     tokens\n────────  ──────\n通义千问   1,200\ne\u0301              7\n────────  ──────\nTotal      1,207\n",
		},
		"a long name loses its middle": {
			table.Style{Width: 24}, false,
			[]table.Column{name("Model", "meta-llama/Llama-3.3-70B-Instruct-AWQ"), number("Tokens", "5")}, `
Model             Tokens
----------------  ------
meta-ll..uct-AWQ       5
`},
		"like names stay apart": {
			table.Style{Width: 24}, false,
			[]table.Column{name("Model", "Qwen/Qwen3-32B-Instruct-AWQ", "Qwen/Qwen3-14B-Instruct-AWQ"), number("N", "5", "6")}, `
Model                      N
-------------------------  -
Qwen/Qwen3-3..nstruct-AWQ  5
Qwen/Qwen3-1..nstruct-AWQ  6
`},
		"a chart takes the room that is left": {
			table.Style{Width: 20}, false,
			[]table.Column{name("Day", "Mon", "Tue"), number("N", "2", "1"), chart(2)}, `
Day  N  Bar
---  -  --------
Mon  2  ########
Tue  1  ####
`},
		"a chart does not stand alone": {
			table.Style{Width: 22}, false,
			[]table.Column{name("Day", "Mon"), number("Prompt", "2"), number("Generated", "1"), chart(1)}, `
Day  Prompt
---  ------
Mon       2

Day  Generated  Bar
---  ---------  ----
Mon          1  ####
`},
		"a split repeats only the keys that tell rows apart": {
			table.Style{Width: 34}, false,
			[]table.Column{
				name("Day", "Mon", "Mon"), name("Target", "a", "b"), name("Model", "x", "y"),
				number("Prompt", "1", "2"), breaking(number("Mean", "3", "4")), number("Peak", "5", "6"),
			}, `
Day  Target  Model  Prompt
---  ------  -----  ------
Mon  a       x           1
Mon  b       y           2

Day  Target  Mean  Peak
---  ------  ----  ----
Mon  a          3     5
Mon  b          4     6
`},
		"prose wraps under itself": {
			table.Style{Width: 40}, false,
			[]table.Column{name("Kind", "down"), {Title: "Detail", Prose: true, Cells: cells("connection refused; start the server, or check the address")}}, `
Kind  Detail
----  ----------------------------------
down  connection refused; start the
      server, or check the address
`},
	} {
		t.Run(title, func(t *testing.T) {
			if diff := cmp.Diff(test.want[1:], written(test.style, test.total, test.columns...)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestWrite_ColourMovesNothing(t *testing.T) {
	column := number("Coverage", "100%", "9%")
	column.Cells[1].Colour = table.Yellow
	coloured := written(table.Style{Colour: true}, false, name("Target", "a", "b"), column)
	if !strings.Contains(coloured, "\x1b[33m9%\x1b[0m") {
		t.Errorf("no yellow cell in %q", coloured)
	}
	stripped := regexp.MustCompile("\x1b\\[[0-9]+m").ReplaceAllString(coloured, "")
	if diff := cmp.Diff(written(table.Style{}, false, name("Target", "a", "b"), column), stripped); diff != "" {
		t.Error(diff)
	}
}

func anyText() *rapid.Generator[string] {
	return rapid.StringOfN(rapid.RuneFrom([]rune("ab/- 通义é🙂")), 0, 80, -1)
}

func TestWrite_FitsAndKeepsEveryNumber(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		style := table.Style{Width: rapid.IntRange(60, 140).Draw(t, "width"), Unicode: rapid.Bool().Draw(t, "unicode")}
		columns := []table.Column{name("Model", anyText().Draw(t, "first"), anyText().Draw(t, "second"))}
		count := rapid.IntRange(1, 15).Draw(t, "numbers")
		for range count {
			columns = append(columns, number("Tokens", "123,456,789", "0"))
		}
		out := written(style, false, append(columns, chart(2))...)
		for line := range strings.Lines(out) {
			line = strings.TrimSuffix(line, "\n")
			if table.Width(line) > style.Width {
				t.Fatalf("%q is wider than %d", line, style.Width)
			}
		}
		if got := strings.Count(out, "123,456,789"); got != count {
			t.Fatalf("%d of %d numbers in\n%s", got, count, out)
		}
	})
}

func TestWrap_FitsAndLosesOnlySpaces(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		text := anyText().Draw(t, "text")
		width := rapid.IntRange(2, 40).Draw(t, "width")
		lines := table.Wrap(text, width)
		for _, line := range lines {
			if table.Width(line) > width {
				t.Fatalf("%q is wider than %d", line, width)
			}
		}
		if got := strings.Join(lines, ""); strings.ReplaceAll(got, " ", "") != strings.ReplaceAll(text, " ", "") {
			t.Fatalf("got %q", lines)
		}
	})
}
