// Package boltfile looks at a bbolt file's own structure before bbolt does.
//
// bbolt trusts its pages. It re-initialises an empty file, silently goes back
// one transaction when a meta page is bad, hands out whatever its free list
// names and follows a branch that points at itself for ever.
package boltfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"slices"
)

// PageSize is fixed, so that a file is the same on every machine.
const PageSize = 4096

// Offsets and values of bbolt's format, version 2.
const (
	headerSize    = 16
	metaSize      = 64
	elementSize   = 16
	magic         = 0xED0CDAED
	branchFlag    = 0x01
	leafFlag      = 0x02
	freelistFlag  = 0x10
	countInList   = 0xFFFF
	maxTreeHeight = 16
)

// ErrForeign is returned for a file with no trace of bbolt in it.
var ErrForeign = errors.New("it does not begin like a database")

// File is a bbolt file whose meta pages are sound.
type File struct {
	// Transaction is the newest that was committed.
	Transaction uint64
	// Fingerprint changes with every commit.
	Fingerprint uint64
	// HasHoles is set once [File.CheckTree] has passed over an unreadable page.
	HasHoles bool

	r               io.ReaderAt
	pages, freelist uint64
	// free is ascending. It is read when first needed, and empty if freeErr is set.
	free     []uint64
	freeErr  error
	freeRead bool
	// checked has the trees that are known to be sound, and branches a buffer for each level of one.
	checked  map[uint64]Depth
	branches [maxTreeHeight][]byte
}

type header struct {
	id              uint64
	flags, count    uint16
	overflowedPages uint32
}

// Inspect checks both meta pages and the file's length. The caller holds bbolt's lock,
// or looks again after a failure.
func Inspect(r io.ReaderAt) (*File, error) {
	f, order := &File{r: r, checked: map[uint64]Depth{}}, binary.NativeEndian
	var marked, sound int
	for page := range int64(2) {
		var meta [metaSize]byte
		if _, err := r.ReadAt(meta[:], page*PageSize+headerSize); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if order.Uint32(meta[:]) == magic {
			marked++
		}
		sum := fnv.New64a()
		sum.Write(meta[:56])
		if sum.Sum64() != order.Uint64(meta[56:]) {
			continue
		}
		sound++
		if transaction := order.Uint64(meta[48:]); transaction >= f.Transaction {
			f.Transaction, f.Fingerprint = transaction, sum.Sum64()
			f.freelist, f.pages = order.Uint64(meta[32:]), order.Uint64(meta[40:])
		}
	}
	switch {
	case marked == 0:
		return nil, ErrForeign
	case sound < 2:
		return nil, errors.New("one of its two header pages is unreadable")
	}
	if _, err := r.ReadAt(make([]byte, 1), f.Bytes()-1); err != nil {
		return nil, fmt.Errorf("it is cut short of its %d pages", f.pages)
	}
	return f, nil
}

// Bytes is the length up to which the file is in use.
func (f *File) Bytes() int64 { return int64(f.pages) * PageSize }

// read fills b, which has room for a header at least, from the start of a page.
func (f *File) read(page uint64, b []byte) (header, error) {
	if page >= f.pages {
		return header{}, fmt.Errorf("page %d is past the end", page)
	}
	if _, err := f.r.ReadAt(b, int64(page)*PageSize); err != nil {
		return header{}, fmt.Errorf("page %d is unreadable: %w", page, err)
	}
	order := binary.NativeEndian
	h := header{order.Uint64(b), order.Uint16(b[8:]), order.Uint16(b[10:]), order.Uint32(b[12:])}
	if h.id != page {
		return header{}, fmt.Errorf("page %d is unreadable", page)
	}
	return h, nil
}

func (f *File) header(page uint64) (header, error) {
	return f.read(page, make([]byte, headerSize))
}

// whole reads a page with those that it overflows into, reusing b if that has room.
func (f *File) whole(h header, b []byte) ([]byte, error) {
	if h.id+uint64(h.overflowedPages) >= f.pages {
		return nil, fmt.Errorf("page %d runs past the end", h.id)
	}
	length := (int(h.overflowedPages) + 1) * PageSize
	b = slices.Grow(b[:0], length)[:length]
	_, err := f.read(h.id, b)
	return b, err
}

// CheckFreelist checks the list of pages that a writer may overwrite.
func (f *File) CheckFreelist() error {
	if !f.freeRead {
		f.free, f.freeErr = f.readFreelist()
		f.freeRead = true
	}
	return f.freeErr
}

func (f *File) readFreelist() ([]uint64, error) {
	damaged := errors.New("its list of free pages is unreadable")
	h, err := f.header(f.freelist)
	if err != nil || h.flags != freelistFlag {
		return nil, damaged
	}
	list, err := f.whole(h, nil)
	if err != nil {
		return nil, damaged
	}
	count, list := uint64(h.count), list[headerSize:]
	if count == countInList {
		count, list = binary.NativeEndian.Uint64(list), list[8:]
	}
	// bbolt sizes the list before it takes the list's own pages out of it.
	spareBytes := PageSize + 8*(uint64(h.overflowedPages)+2)
	if count > uint64(len(list)/8) || uint64(len(list))-8*count > spareBytes {
		return nil, damaged
	}
	free, previous := make([]uint64, count), uint64(1)
	for i := range free {
		page := binary.NativeEndian.Uint64(list[8*i:])
		if page <= previous || page >= f.pages || page >= h.id && page <= h.id+uint64(h.overflowedPages) {
			return nil, damaged
		}
		free[i], previous = page, page
	}
	return free, nil
}
