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
	freelistFlag  = 0x10
	countInList   = 0xFFFF
	maxTreeHeight = 16
)

// ErrForeign is returned for a file with no trace of bbolt in it.
var ErrForeign = errors.New("it does not begin like a database")

// File is a bbolt file whose meta pages are sound.
type File struct {
	r               io.ReaderAt
	pages, freelist uint64
}

type header struct {
	id              uint64
	flags, count    uint16
	overflowedPages uint32
}

// Inspect checks both meta pages and the file's length. The caller holds bbolt's lock,
// or looks again after a failure.
func Inspect(r io.ReaderAt) (*File, error) {
	f, order := &File{r: r}, binary.NativeEndian
	var newest uint64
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
		if transaction := order.Uint64(meta[48:]); transaction >= newest {
			newest, f.freelist, f.pages = transaction, order.Uint64(meta[32:]), order.Uint64(meta[40:])
		}
	}
	switch {
	case marked == 0:
		return nil, ErrForeign
	case sound < 2:
		return nil, errors.New("one of its two header pages is unreadable")
	}
	if _, err := r.ReadAt(make([]byte, 1), int64(f.pages)*PageSize-1); err != nil {
		return nil, fmt.Errorf("it is cut short of its %d pages", f.pages)
	}
	return f, nil
}

func (f *File) header(page uint64) (header, error) {
	var b [headerSize]byte
	if page >= f.pages {
		return header{}, fmt.Errorf("page %d is past the end", page)
	}
	if _, err := f.r.ReadAt(b[:], int64(page)*PageSize); err != nil {
		return header{}, err
	}
	order := binary.NativeEndian
	h := header{order.Uint64(b[:]), order.Uint16(b[8:]), order.Uint16(b[10:]), order.Uint32(b[12:])}
	if h.id != page || page+uint64(h.overflowedPages) >= f.pages {
		return header{}, fmt.Errorf("page %d is unreadable", page)
	}
	return h, nil
}

// CheckFreelist checks the list of pages that a writer may overwrite.
func (f *File) CheckFreelist() error {
	damaged := errors.New("its list of free pages is unreadable")
	h, err := f.header(f.freelist)
	if err != nil || h.flags != freelistFlag {
		return damaged
	}
	list := make([]byte, (int64(h.overflowedPages)+1)*PageSize-headerSize)
	if _, err := f.r.ReadAt(list, int64(f.freelist)*PageSize+headerSize); err != nil {
		return damaged
	}
	count := uint64(h.count)
	if count == countInList {
		count, list = binary.NativeEndian.Uint64(list), list[8:]
	}
	if count > uint64(len(list)/8) {
		return damaged
	}
	previous := uint64(1)
	for i := range count {
		page := binary.NativeEndian.Uint64(list[8*i:])
		if page <= previous || page >= f.pages {
			return damaged
		}
		previous = page
	}
	return nil
}

// CheckTree checks that a descent from a bucket's root page ends. It reads the
// branch pages, which are a few in a thousand, and one leaf under each.
func (f *File) CheckTree(root uint64) error {
	if root == 0 {
		return nil // the bucket lies inside its parent's page
	}
	return f.checkBranch([]uint64{root})
}

func (f *File) checkBranch(path []uint64) error {
	page := path[len(path)-1]
	h, err := f.header(page)
	if err != nil {
		return err
	}
	if h.flags != branchFlag {
		return nil
	}
	damaged := fmt.Errorf("page %d points in a circle", page)
	elements := make([]byte, int(h.count)*elementSize)
	if _, err := f.r.ReadAt(elements, int64(page)*PageSize+headerSize); err != nil || len(path) > maxTreeHeight {
		return damaged
	}
	aboveLeaves := false
	for element := range slices.Chunk(elements, elementSize) {
		child := binary.NativeEndian.Uint64(element[8:])
		if slices.Contains(path, child) {
			return damaged
		}
		if aboveLeaves {
			continue
		}
		// An unreadable child is left to the reader that needs it, so that it stops nothing else.
		if h, err := f.header(child); err == nil && h.flags == branchFlag {
			if err := f.checkBranch(append(path, child)); err != nil {
				return err
			}
		} else {
			aboveLeaves = err == nil
		}
	}
	return nil
}
