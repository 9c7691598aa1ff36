package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/tokrec/tokrec/internal/sim"
)

func TestImportGivesTheTruthHoweverTheLinesArrive(t *testing.T) {
	t.Parallel()
	var file strings.Builder
	end := time.Date(2025, time.December, 20, 0, 0, 0, 0, time.UTC)
	truth, err := sim.WriteSnapshots(&file, sim.SnapshotOptions{Days: 60, Servers: 2, End: end})
	if err != nil {
		t.Fatal(err)
	}
	lines := slices.Collect(strings.Lines(file.String()))
	whole := file.String()
	first := strings.Join(lines[:len(lines)/2+1], "")
	second := strings.Join(lines[len(lines)/2+1:], "")
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })

	var wantHours string
	for name, imports := range map[string][]string{
		"once": {whole}, "again": {whole, whole}, "shuffled": {strings.Join(lines, "")},
		"in halves": {first, second}, "last half first": {second, first, whole},
	} {
		s := newSandbox(t)
		for _, content := range imports {
			s.run("import", s.write("usage.jsonl", content))
		}
		for target, served := range truth {
			if got, want := s.usage("--target", target), (counts{served.Prompt, served.Generation, served.Requests}); got != want {
				t.Errorf("%s: %s has %+v, want %+v", name, target, got, want)
			}
		}
		hours := s.run("query", "usage", "--since", "all", "--until", "2025-12-20", "--by", "target,hour", "--format", "csv")
		if wantHours == "" {
			wantHours = hours
		} else if hours != wantHours {
			t.Errorf("%s: the hours differ:\n%.2000s", name, cmp.Diff(wantHours, hours))
		}
	}
}

func TestImportReadsEverySpellingAsTheSameLines(t *testing.T) {
	t.Parallel()
	written := func(format string) string {
		var file strings.Builder
		for i := range int64(3) {
			at := time.UnixMilli(1761984000250 + i*300_000).In(time.FixedZone("", 3600))
			fmt.Fprintf(&file, format+"\n", at.Unix(), at.UnixMilli(), at.Format(time.RFC3339Nano), 1000+100*i)
		}
		return file.String()
	}
	usual := written(`{"ts": %[1]d.25, "model": "模型", "prompt_tokens_total": %[4]d.0}`)
	var wide, zipped bytes.Buffer
	for _, unit := range utf16.Encode([]rune("\uFEFF" + usual)) {
		wide.Write([]byte{byte(unit), byte(unit >> 8)})
	}
	zip := gzip.NewWriter(&zipped)
	if _, err := zip.Write([]byte(usual)); err != nil || zip.Close() != nil {
		t.Fatal(err)
	}

	s := newSandbox(t)
	torn := s.try("import", s.write("torn.jsonl", usual+`{"ts": 17619`))
	if torn.status != 0 || !strings.Contains(torn.stderr, "torn.jsonl line 4 is cut short") {
		t.Fatalf("a torn last line: %+v", torn)
	}
	for name, content := range map[string]string{
		"byte-order mark":      "\uFEFF" + usual,
		"CRLF and blank lines": strings.ReplaceAll(usual, "\n", "\r\n\r\n"),
		"UTF-16":               wide.String(),
		"gzip":                 zipped.String(),
		"other keys and order": written(`{"prompt_tokens_total":%[4]d,"gpu":{"ts":1},"model":"\u6a21\u578b","ts":%[1]d.25}`),
		"numbers as strings":   written(`{"ts": "%[1]d.25", "model": "模型", "prompt_tokens_total": "%[4]d"}`),
		"milliseconds":         written(`{"ts": %[2]d, "model": "模型", "prompt_tokens_total": %[4]d}`),
		"RFC 3339":             written(`{"ts": "%[3]s", "model": "模型", "prompt_tokens_total": %[4]d}`),
	} {
		if out := s.run("import", s.write("usage.jsonl", content)); !strings.Contains(out, "Imported 0 lines; skipped 3 already stored.") {
			t.Errorf("%s:\n%s", name, out)
		}
	}
	if got := s.usage(); got.Prompt != 200 {
		t.Errorf("got %+v, want 200 prompt tokens", got)
	}
}
