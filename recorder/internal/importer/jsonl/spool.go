package jsonl

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"os"
)

// position is where a line stands in the import's files.
type position struct{ file, number int32 }

// numberedLine is a line with its position, for messages.
type numberedLine struct {
	Line
	position
}

// spool is a temporary file that holds an import's lines until all have been
// checked, so that the ledger is not locked while a slow pipe is read.
type spool struct {
	file      *os.File
	fileBytes int64
	// err is the first failure of the file. Lines that are read after it are incomplete.
	err error
}

// sectionBytes is how much of a list is written to the spool at a time.
const sectionBytes = 16 << 10

// lineList is one target's lines. Each is stored as its differences from the one before, in varints.
type lineList struct {
	spool *spool
	// The encoded lines are the sections of the spool's file, followed by tail.
	sections []section
	tail     []byte
	length   int
	// first and last are valid if length is above 0.
	first, last numberedLine
}

func (l *lineList) add(line numberedLine) {
	previous := l.last.values()
	for i, value := range line.values() {
		l.tail = binary.AppendVarint(l.tail, *value-*previous[i])
	}
	l.tail = binary.AppendVarint(l.tail, int64(line.file-l.last.file))
	l.tail = binary.AppendVarint(l.tail, int64(line.number-l.last.number))
	if l.length == 0 {
		l.first = line
	}
	l.last = line
	l.length++
	if len(l.tail) >= sectionBytes {
		section, err := l.spool.write(l.tail)
		l.spool.fail(err)
		l.sections = append(l.sections, section)
		l.tail = l.tail[:0]
	}
}

// all yields the lines in the order in which they were added.
func (l *lineList) all() iter.Seq[numberedLine] {
	return func(yield func(numberedLine) bool) {
		var parts []io.Reader
		for _, section := range l.sections {
			parts = append(parts, io.NewSectionReader(l.spool.file, section.offset, section.length))
		}
		in := bufio.NewReader(io.MultiReader(append(parts, bytes.NewReader(l.tail))...))
		next := func() int64 {
			difference, err := binary.ReadVarint(in)
			l.spool.fail(err)
			return difference
		}
		var line numberedLine
		for range l.length {
			for _, value := range line.values() {
				*value += next()
			}
			line.file += int32(next())
			line.number += int32(next())
			if l.spool.err != nil || !yield(line) {
				return
			}
		}
	}
}

// between yields those of a sorted list's lines that lie in [fromMs, untilMs).
func (l *lineList) between(fromMs, untilMs int64) iter.Seq[numberedLine] {
	return func(yield func(numberedLine) bool) {
		if l.last.AtMs < fromMs || fromMs >= untilMs {
			return
		}
		for line := range l.all() {
			if line.AtMs >= untilMs || line.AtMs >= fromMs && !yield(line) {
				return
			}
		}
	}
}

// section is a part of the spool's file, in bytes.
type section struct{ offset, length int64 }

// write appends to the file, which it creates if need be.
func (s *spool) write(encoded []byte) (section, error) {
	if s.file == nil {
		file, err := os.CreateTemp("", "tokrec-import-")
		if err != nil {
			return section{}, err
		}
		s.file = file
		_ = os.Remove(file.Name()) // so that a killed import leaves nothing; Windows refuses, and close tries again
	}
	written := section{s.fileBytes, int64(len(encoded))}
	s.fileBytes += written.length
	_, err := s.file.Write(encoded)
	return written, err
}

func (s *spool) fail(err error) {
	if err != nil && s.err == nil {
		s.err = fmt.Errorf("cannot keep the lines in a temporary file: %w; set TMPDIR to a folder with room", err)
	}
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}

// inBatches yields the lines in slices of a length, each valid until the next.
func inBatches(lines iter.Seq[numberedLine], length int) iter.Seq[[]numberedLine] {
	return func(yield func([]numberedLine) bool) {
		var batch []numberedLine
		for line := range lines {
			batch = append(batch, line)
			if len(batch) < length {
				continue
			}
			if !yield(batch) {
				return
			}
			batch = batch[:0]
		}
		if len(batch) > 0 {
			yield(batch)
		}
	}
}
