package jsonl

import (
	"slices"
	"testing"
)

func TestSpoolReturnsLinesFromFileAndMemory(t *testing.T) {
	var s spool
	defer s.close()
	lists := []*lineList{{spool: &s}, {spool: &s}}
	var want [2][]numberedLine
	for i := range int64(10_000) {
		line := numberedLine{Line{AtMs: 1e12 + i, Prompt: i % 7 << 50, Cached: -1, StartedMs: 1e12 - i}, position{int32(i % 3), int32(i)}}
		lists[i%2].add(line)
		want[i%2] = append(want[i%2], line)
	}
	for i, list := range lists {
		if got := slices.Collect(list.all()); !slices.Equal(got, want[i]) || s.err != nil || len(list.sections) < 2 {
			t.Errorf("list %d: got %d lines, %v", i, len(got), s.err)
		}
	}
	if got := slices.Collect(lists[0].between(1e12+298, 1e12+304)); !slices.Equal(got, want[0][149:152]) {
		t.Errorf("got %v", got)
	}
}
