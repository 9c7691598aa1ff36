package show

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/recorder"
)

// Stall writes a timeline, and the figures below it. askedWords is the length that the long prompt was meant to have.
func Stall(w io.Writer, s recorder.Stall, askedWords int, style table.Style) error {
	ms := func(value *float64) string {
		if value == nil {
			return unknown(style)
		}
		return plain.Number(*value) + " ms"
	}
	length := plain.Count(s.Words, "word")
	if s.PromptTokens != nil {
		length += " (" + plain.Count(*s.PromptTokens, "token") + ")"
	}
	title := "A prompt of " + length + " arrives at " + s.Target
	if s.Replica != "" {
		title += ", replica " + s.Replica
	}
	fmt.Fprintf(w, "%s\n\n", style.Paint(table.Bold, plain.Text(title)))

	line := newTimeline(s, style)
	columns := []table.Column{{Key: true}, {Title: line.scale()}, {Right: true}, {Prose: true}}
	addRow(columns, "long prompt", line.span(0, s.PrefillMs), ms(&s.PrefillMs), "prefill")
	if s.SecondLongMs != nil {
		addRow(columns, "second one", line.span(*s.SecondLongSentMs, *s.SecondLongMs), ms(s.SecondLongMs), "prefill")
	}
	addRow(columns, "stream", line.marks(s.ChunksMs), ms(s.MaxGapMs), "longest gap")
	for i, p := range s.Probes {
		var waitedMs float64
		if p.TTFTMs != nil {
			waitedMs = *p.TTFTMs
		}
		what := "TTFT, after"
		if p.Error != nil {
			what = "failed: " + *p.Error
		} else if p.During {
			what = "TTFT, during"
		}
		addRow(columns, fmt.Sprintf("request %d", i+1), line.span(p.SentMs, waitedMs), ms(p.TTFTMs), what)
	}
	if err := table.Write(w, columns, false, style); err != nil {
		return err
	}

	fmt.Fprintf(w, "\n%s waiting for the first token   %s tokens arriving   %s held up\n\n", line.waiting, line.arriving, line.stalled)
	for _, figure := range [][2]string{
		{"Longest gap during the prefill", ms(s.MaxGapMs)},
		{"Gaps over 1 s", plain.Int(int64(s.GapsOver1s))},
		{"All its gaps together", ms(&s.TotalGapMs)},
		{"Median gap outside the prefill", ms(s.MedianGapOutsideMs)},
	} {
		fmt.Fprintf(w, "%-31s %s\n", figure[0], figure[1])
	}
	if s.Words < askedWords || s.StreamRestarts > 0 {
		fmt.Fprintln(w)
	}
	if s.Words < askedWords {
		paragraph(w, "The prompt was cut from "+plain.Count(askedWords, "word")+" to leave room in the server's context.", style)
	}
	if s.StreamRestarts > 0 {
		paragraph(w, "The stream ran out of tokens and was begun again "+plain.Count(s.StreamRestarts, "time")+"; those waits are no gaps.", style)
	}
	return nil
}

// timeline maps times to the cells of a line.
type timeline struct {
	fromMs, untilMs float64
	cells           int
	// The characters that are drawn.
	waiting, arriving, stalled string
}

func newTimeline(s recorder.Stall, style table.Style) timeline {
	const labelsWidth, maxCells = 44, 56
	t := timeline{
		untilMs: s.PrefillMs, cells: min(max(style.Columns()-labelsWidth, 20), maxCells),
		waiting: style.Choose("█", "#"), arriving: style.Choose("│", "|"), stalled: style.Choose("·", "."),
	}
	if s.SecondLongMs != nil {
		t.untilMs = max(t.untilMs, *s.SecondLongSentMs+*s.SecondLongMs)
	}
	for _, p := range s.Probes {
		t.untilMs = max(t.untilMs, p.SentMs)
		if p.TTFTMs != nil {
			t.untilMs = max(t.untilMs, p.SentMs+*p.TTFTMs)
		}
	}
	// A margin on both sides shows the stream flowing before and after.
	t.untilMs = max(t.untilMs, 1)
	t.fromMs = -t.untilMs / 10
	t.untilMs *= 1.1
	return t
}

func (t timeline) cell(ms float64) int {
	return int(math.Floor((ms - t.fromMs) / (t.untilMs - t.fromMs) * float64(t.cells)))
}

func (t timeline) scale() string {
	start := strings.Repeat(" ", t.cell(0)) + "0"
	end := plain.Number(t.untilMs/1000) + " s"
	return pad(start, t.cells-len(end)) + end
}

func (t timeline) span(startMs, lengthMs float64) string {
	first := max(t.cell(startMs), 0)
	return pad(strings.Repeat(" ", first)+strings.Repeat(t.waiting, max(t.cell(startMs+lengthMs)-first, 1)), t.cells)
}

// marks draws rising times. It is blank before the first and after the last.
func (t timeline) marks(timesMs []float64) string {
	cells := slices.Repeat([]string{" "}, t.cells)
	for i := range cells {
		switch next := slices.IndexFunc(timesMs, func(ms float64) bool { return t.cell(ms) >= i }); {
		case next >= 0 && t.cell(timesMs[next]) == i:
			cells[i] = t.arriving
		case next > 0:
			cells[i] = t.stalled
		}
	}
	return strings.Join(cells, "")
}
