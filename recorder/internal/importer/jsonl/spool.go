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

// maxSpoolMemoryBytes is about a million lines.
const maxSpoolMemoryBytes = 12 << 20

// position is where a line stands in the import's files.
type position struct{ file, number int32 }

// numberedLine is a line with its position, for messages.
type numberedLine struct {
	Line
	position
}

// spool holds an import's lines until all have been checked, so that the ledger
// is not locked while a slow pipe is read. Past a size, it uses a temporary file.
type spool struct {
	lists       []*lineList
	memoryBytes int
	file        *os.File
	fileBytes   int64
	// err is the first failure of the file. Lines that are read after it are incomplete.
	err error
}

// lineList is one target's lines. Each is stored as its differences from the one before, in varints.
type lineList struct {
	spool *spool
	// The encoded lines are the sections of the spool's file, followed by tail.
	sections []*io.SectionReader
	tail     []byte
	length   int
	// first and last are valid if length is above 0.
	first, last numberedLine
}

func (s *spool) newList() *lineList {
	list := &lineList{spool: s}
	s.lists = append(s.lists, list)
	return list
}

func (l *lineList) add(line numberedLine) {
	sizeBefore := len(l.tail)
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
	l.spool.memoryBytes += len(l.tail) - sizeBefore
	if l.spool.memoryBytes > maxSpoolMemoryBytes {
		l.spool.fail(l.spool.moveToFile())
	}
}

// clear empties the list. Its room in the file is not used again.
func (l *lineList) clear() {
	l.spool.memoryBytes -= len(l.tail)
	*l = lineList{spool: l.spool}
}

// all yields the lines in the order in which they were added.
func (l *lineList) all() iter.Seq[numberedLine] {
	return func(yield func(numberedLine) bool) {
		var parts []io.Reader
		for _, section := range l.sections {
			parts = append(parts, io.NewSectionReader(section, 0, section.Size()))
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

func (s *spool) moveToFile() error {
	if s.file == nil {
		file, err := os.CreateTemp("", "tokrec-import-")
		if err != nil {
			return err
		}
		s.file = file
		_ = os.Remove(file.Name()) // so that a killed import leaves nothing; Windows refuses, and close tries again
	}
	for _, list := range s.lists {
		if len(list.tail) == 0 {
			continue
		}
		if _, err := s.file.Write(list.tail); err != nil {
			return err
		}
		list.sections = append(list.sections, io.NewSectionReader(s.file, s.fileBytes, int64(len(list.tail))))
		s.fileBytes += int64(len(list.tail))
		list.tail = nil
	}
	s.memoryBytes = 0
	return nil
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
