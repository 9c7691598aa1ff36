package render

import "testing"

func TestHuman_NeverRoundsToAllOrNothing(t *testing.T) {
	for _, test := range []struct {
		kind Kind
		cell Cell
		want string
	}{
		{Share, Cell{Float: 1}, "100%"},
		{Share, Cell{Float: 0.99999}, "99.9%"},
		{Share, Cell{Float: 0.00001}, "<0.1%"},
		{Share, Cell{}, "0%"},
		{Money, Cell{Text: "1234.565"}, "1,234.57"},
		{Money, Cell{Text: "0.0049"}, "<0.01"},
		{Money, Cell{Text: "0"}, "0.00"},
	} {
		test.cell.Known = true
		if got := Human(test.kind, test.cell, Style{}); got != test.want {
			t.Errorf("%+v: got %s, want %s", test.cell, got, test.want)
		}
	}
	if got := string(appendValue(nil, Share, &Cell{Float: 0.99999999})); got != "0.999999" {
		t.Errorf("programs get %s for a share that is not whole", got)
	}
}

func TestEscapeListMark(t *testing.T) {
	for text, want := range map[string]string{
		"+ Not final": `\+ Not final`, "12. name": `12\. name`, "1.5 tokens": "1.5 tokens", "10m of time": "10m of time", "": "",
	} {
		if got := escapeListMark(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCSVText_QuotesWhatASpreadsheetWouldSplitAndKeepsLineBreaks(t *testing.T) {
	for text, want := range map[string]string{
		"a;=1": `"a;=1"`, "a\t=1": "\"a\t=1\"", "a\nb\r": "\"a\nb\r\"", " =1": "' =1", `say "a"`: `"say ""a"""`, " a": " a",
	} {
		if got := csvText(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
