package boltfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
)

// Depth says how much of a tree to check.
type Depth int

const (
	// Branches is enough for a reader: every descent ends, and none leads to the
	// outdated copy in a free page. Branch pages are a few in a thousand.
	Branches Depth = iota
	// Leaves is for a writer, which frees the pages that it changes: each leaf
	// is the one that its branch means, and claims no pages but its own.
	Leaves
)

// CheckTree checks the pages under a bucket's root. A page that is plainly
// unreadable is left to the reader that needs it, so that it stops nothing else.
func (f *File) CheckTree(root uint64, depth Depth) error {
	// A root of 0 means that the bucket lies inside its parent's page.
	if checked, ok := f.checked[root]; root == 0 || ok && checked >= depth {
		return nil
	}
	_ = f.CheckFreelist() // a reader can do without it
	if _, err := f.header(root); err != nil {
		return err
	}
	c := treeCheck{File: f, depth: depth, buffer: make([]byte, headerSize)}
	if depth == Leaves {
		c.buffer = make([]byte, PageSize)
	}
	if err := f.checkInUse(root, 0); err != nil {
		return err
	}
	_, err := c.page([]uint64{root}, nil)
	if err == nil {
		f.checked[root] = depth
	}
	return err
}

type treeCheck struct {
	*File
	depth  Depth
	buffer []byte
}

func (f *File) checkInUse(page uint64, overflowedPages uint32) error {
	if at, _ := slices.BinarySearch(f.free, page); at < len(f.free) && f.free[at] <= page+uint64(overflowedPages) {
		return fmt.Errorf("page %d is both in use and free", f.free[at])
	}
	return nil
}

// page checks the last page of a path, which begins with firstKey unless that is nil.
func (c *treeCheck) page(path []uint64, firstKey []byte) (isLeaf bool, err error) {
	h, err := c.read(path[len(path)-1], c.buffer)
	switch {
	case err != nil, h.flags != branchFlag && h.flags != leafFlag:
		c.HasHoles = true
		return false, nil
	case h.flags == branchFlag:
		return false, c.branch(h, path)
	case c.depth == Leaves:
		return true, c.leaf(h, firstKey)
	}
	return true, nil
}

func (c *treeCheck) branch(h header, path []uint64) error {
	damaged, order := fmt.Errorf("page %d of its index is wrong", h.id), binary.NativeEndian
	if len(path) > maxTreeHeight {
		return damaged
	}
	page, err := c.whole(h, c.branches[len(path)-1])
	if c.branches[len(path)-1] = page; err != nil || h.count == 0 || headerSize+int(h.count)*elementSize > len(page) {
		return damaged
	}
	aboveLeaves, end := false, uint64(0)
	for at := uint64(headerSize); at < headerSize+uint64(h.count)*elementSize; at += elementSize {
		start, child := at+uint64(order.Uint32(page[at:])), order.Uint64(page[at+8:])
		if end = start + uint64(order.Uint32(page[at+4:])); end > uint64(len(page)) || slices.Contains(path, child) {
			return damaged
		}
		if err := c.checkInUse(child, 0); err != nil {
			return err
		}
		if aboveLeaves && c.depth == Branches {
			continue
		}
		if aboveLeaves, err = c.page(append(path, child), page[start:end]); err != nil {
			return err
		}
	}
	if (end-1)/PageSize != uint64(h.overflowedPages) {
		return damaged
	}
	return nil
}

// leaf looks only at the first page, which is in the buffer.
func (c *treeCheck) leaf(h header, firstKey []byte) error {
	damaged := fmt.Errorf("page %d does not fit its place", h.id)
	if h.count == 0 && (firstKey != nil || h.overflowedPages > 0) || headerSize+int(h.count)*elementSize > PageSize {
		return damaged
	} else if h.count == 0 {
		return nil
	}
	element := func(i uint16) (keyStart, keyEnd, valueEnd uint64) {
		at, order := headerSize+uint64(i)*elementSize, binary.NativeEndian
		keyStart = at + uint64(order.Uint32(c.buffer[at+4:]))
		keyEnd = keyStart + uint64(order.Uint32(c.buffer[at+8:]))
		return keyStart, keyEnd, keyEnd + uint64(order.Uint32(c.buffer[at+12:]))
	}
	keyStart, keyEnd, _ := element(0)
	_, _, end := element(h.count - 1)
	if keyStart != headerSize+uint64(h.count)*elementSize ||
		firstKey != nil && keyEnd <= PageSize && !bytes.Equal(c.buffer[keyStart:keyEnd], firstKey) ||
		(end-1)/PageSize < uint64(h.overflowedPages) {
		return damaged
	}
	return c.checkInUse(h.id, h.overflowedPages)
}
