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

// Stall writes a timeline, and the figures below it.
func Stall(w io.Writer, s recorder.Stall, style table.Style) error {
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
	fmt.Fprintf(w, "%s\n\n", style.Paint(table.Bold, plain.Text("A prompt of "+length+" arrives at "+s.Target)))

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

	fmt.Fprintln(w)
	paragraph(w, fmt.Sprintf("%s waiting for the first token, %s the stream's tokens arriving.", line.waiting, line.arriving), style)
	paragraph(w, fmt.Sprintf("During the prefill the stream's gaps came to %s; the longest was %s, and %d lasted over 1 s. "+
		"Outside it the median gap was %s.", ms(&s.TotalGapMs), ms(s.MaxGapMs), s.GapsOver1s, ms(s.MedianGapOutsideMs)), style)
	if s.StreamRestarts > 0 {
		paragraph(w, "The stream ran out of tokens and was begun again "+plain.Count(s.StreamRestarts, "time")+"; those waits are no gaps.", style)
	}
	return nil
}

// timeline maps times to the cells of a line.
type timeline struct {
	fromMs, untilMs   float64
	cells             int
	waiting, arriving string
}

func newTimeline(s recorder.Stall, style table.Style) timeline {
	const labelsWidth, mostCells = 44, 56
	t := timeline{
		untilMs: s.PrefillMs, cells: min(max(style.Columns()-labelsWidth, 20), mostCells),
		waiting: style.Choose("█", "#"), arriving: style.Choose("│", "|"),
	}
	if s.SecondLongMs != nil {
		t.untilMs = max(t.untilMs, *s.SecondLongSentMs+*s.SecondLongMs)
	}
	for _, p := range s.Probes {
		if t.untilMs = max(t.untilMs, p.SentMs); p.TTFTMs != nil {
			t.untilMs = max(t.untilMs, p.SentMs+*p.TTFTMs)
		}
	}
	// A margin on both sides shows the stream flowing before and after.
	t.untilMs = max(t.untilMs, 1)
	t.fromMs, t.untilMs = -t.untilMs/10, t.untilMs*1.1
	return t
}

func (t timeline) cell(ms float64) int {
	return int(math.Floor((ms - t.fromMs) / (t.untilMs - t.fromMs) * float64(t.cells)))
}

func (t timeline) scale() string {
	start, end := strings.Repeat(" ", t.cell(0))+"0", plain.Number(t.untilMs/1000)+" s"
	return pad(start, t.cells-len(end)) + end
}

func (t timeline) span(startMs, lengthMs float64) string {
	first := max(t.cell(startMs), 0)
	return pad(strings.Repeat(" ", first)+strings.Repeat(t.waiting, max(t.cell(startMs+lengthMs)-first, 1)), t.cells)
}

func (t timeline) marks(timesMs []float64) string {
	cells := slices.Repeat([]string{" "}, t.cells)
	for _, ms := range timesMs {
		if cell := t.cell(ms); cell >= 0 && cell < t.cells {
			cells[cell] = t.arriving
		}
	}
	return strings.Join(cells, "")
}
