// Package boltfile checks a bbolt file's own structure before bbolt reads it.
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

// Sizes and values of bbolt's format, version 2.
const (
	headerSize   = 16
	elementSize  = 16
	pageIDSize   = 8
	magic        = 0xED0CDAED
	branchFlag   = 0x01
	leafFlag     = 0x02
	freelistFlag = 0x10
	// countInList in a free list's header says that the real count is the list's first entry.
	countInList = 0xFFFF
	// maxTreeHeight is far more than any real tree's.
	maxTreeHeight = 16
)

// Offsets in a meta page, after its header.
const (
	metaFreelistAt    = 32
	metaPageCountAt   = 40
	metaTransactionAt = 48
	metaChecksumAt    = 56
	metaSize          = 64
)

// order is that of bbolt's own structure.
var order = binary.NativeEndian

// ErrForeign is returned for a file with no trace of bbolt in it.
var ErrForeign = errors.New("it does not begin like a database")

// File is a bbolt file whose meta pages are sound.
type File struct {
	// Transaction is the newest that was committed.
	Transaction uint64
	// Fingerprint changes with every commit.
	Fingerprint uint64
	// HasUnreadablePages is set once [File.CheckTree] has skipped an unreadable page.
	HasUnreadablePages bool

	r            io.ReaderAt
	pageCount    uint64
	freelistPage uint64
	// free is ascending. It is read when first needed, and empty if freeErr is set.
	free     []uint64
	freeErr  error
	freeRead bool
	// checked has the trees that are known to be sound, by their root.
	checked map[uint64]Depth
	// branchBuffers has a buffer for each level of a tree.
	branchBuffers [maxTreeHeight][]byte
}

// header begins each page. The page runs on through overflow further ones.
type header struct {
	id           uint64
	flags, count uint16
	overflow     uint32
}

func (h header) lastPage() uint64 { return h.id + uint64(h.overflow) }

// Inspect checks both meta pages and the file's length. The caller holds bbolt's lock,
// or looks again after a failure.
func Inspect(r io.ReaderAt) (*File, error) {
	f := &File{r: r, checked: map[uint64]Depth{}}
	var withMagic, sound int
	for page := range int64(2) {
		var meta [metaSize]byte
		if _, err := r.ReadAt(meta[:], page*PageSize+headerSize); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if order.Uint32(meta[:]) == magic {
			withMagic++
		}
		checksum := fnv.New64a()
		checksum.Write(meta[:metaChecksumAt])
		if checksum.Sum64() != order.Uint64(meta[metaChecksumAt:]) {
			continue
		}
		sound++
		if transaction := order.Uint64(meta[metaTransactionAt:]); transaction >= f.Transaction {
			f.Transaction = transaction
			f.Fingerprint = checksum.Sum64()
			f.freelistPage = order.Uint64(meta[metaFreelistAt:])
			f.pageCount = order.Uint64(meta[metaPageCountAt:])
		}
	}
	switch {
	case withMagic == 0:
		return nil, ErrForeign
	case sound < 2:
		return nil, errors.New("one of its two header pages is unreadable")
	}
	if _, err := r.ReadAt(make([]byte, 1), f.Bytes()-1); err != nil {
		return nil, fmt.Errorf("it is cut short of its %d pages", f.pageCount)
	}
	return f, nil
}

// Bytes is the length up to which the file is in use.
func (f *File) Bytes() int64 { return int64(f.pageCount) * PageSize }

// read fills b, which has room for at least a header, from the start of a page.
func (f *File) read(page uint64, b []byte) (header, error) {
	if page >= f.pageCount {
		return header{}, fmt.Errorf("page %d is past the end", page)
	}
	if _, err := f.r.ReadAt(b, int64(page)*PageSize); err != nil {
		return header{}, fmt.Errorf("page %d is unreadable: %w", page, err)
	}
	h := header{id: order.Uint64(b), flags: order.Uint16(b[8:]), count: order.Uint16(b[10:]), overflow: order.Uint32(b[12:])}
	if h.id != page {
		return header{}, fmt.Errorf("page %d is unreadable", page)
	}
	return h, nil
}

func (f *File) readHeader(page uint64) (header, error) {
	return f.read(page, make([]byte, headerSize))
}

// readWhole reads a page with those that it overflows into, reusing b if that has room.
func (f *File) readWhole(h header, b []byte) ([]byte, error) {
	if h.lastPage() >= f.pageCount {
		return nil, fmt.Errorf("page %d runs past the end", h.id)
	}
	length := (int(h.overflow) + 1) * PageSize
	b = slices.Grow(b[:0], length)[:length]
	_, err := f.read(h.id, b)
	return b, err
}
