package boltfile

import (
	"bytes"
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
	if root == 0 {
		return nil // the bucket lies inside its parent's page
	}
	if checked, found := f.checked[root]; found && checked >= depth {
		return nil
	}
	_ = f.CheckFreelist() // a reader can do without it
	if _, err := f.readHeader(root); err != nil {
		return err
	}
	if err := f.checkNotFree(root, root); err != nil {
		return err
	}
	c := treeCheck{File: f, depth: depth, buffer: make([]byte, headerSize)}
	if depth == Leaves {
		c.buffer = make([]byte, PageSize)
	}
	if _, err := c.checkPage([]uint64{root}, nil); err != nil {
		return err
	}
	f.checked[root] = depth
	return nil
}

type treeCheck struct {
	*File
	depth Depth
	// buffer holds the start of the page that was read last.
	buffer []byte
}

// checkPage checks the last page of a path from the root. It must begin with firstKey, unless that is nil.
func (c *treeCheck) checkPage(path []uint64, firstKey []byte) (isLeaf bool, err error) {
	h, err := c.read(path[len(path)-1], c.buffer)
	switch {
	case err != nil, h.flags != branchFlag && h.flags != leafFlag:
		c.HasUnreadablePages = true
		return false, nil
	case h.flags == branchFlag:
		return false, c.checkBranch(h, path)
	case c.depth == Leaves:
		return true, c.checkLeaf(h, firstKey)
	}
	return true, nil
}

// elementAt returns where a page's element begins.
func elementAt(index uint16) uint64 { return headerSize + uint64(index)*elementSize }

func (c *treeCheck) checkBranch(h header, path []uint64) error {
	damaged := func() error { return fmt.Errorf("page %d of its index is wrong", h.id) }
	if len(path) > maxTreeHeight {
		return damaged()
	}
	level := len(path) - 1
	page, err := c.readWhole(h, c.branchBuffers[level])
	c.branchBuffers[level] = page
	if err != nil || h.count == 0 || elementAt(h.count) > uint64(len(page)) {
		return damaged()
	}

	var childrenAreLeaves bool
	var keyEnd uint64
	for i := range h.count {
		// A branch's element is the position and length of its key, and its child.
		at := elementAt(i)
		keyStart := at + uint64(order.Uint32(page[at:]))
		keyEnd = keyStart + uint64(order.Uint32(page[at+4:]))
		child := order.Uint64(page[at+8:])
		if keyEnd > uint64(len(page)) || slices.Contains(path, child) {
			return damaged()
		}
		if err := c.checkNotFree(child, child); err != nil {
			return err
		}
		if childrenAreLeaves && c.depth == Branches {
			continue
		}
		childrenAreLeaves, err = c.checkPage(append(path, child), page[keyStart:keyEnd])
		if err != nil {
			return err
		}
	}
	if (keyEnd-1)/PageSize != uint64(h.overflow) {
		return damaged()
	}
	return nil
}

// checkLeaf looks only at the leaf's first page, which is in the buffer.
func (c *treeCheck) checkLeaf(h header, firstKey []byte) error {
	if !c.leafFits(h, firstKey) {
		return fmt.Errorf("page %d does not fit its place", h.id)
	}
	return c.checkNotFree(h.id, h.lastPage())
}

func (c *treeCheck) leafFits(h header, firstKey []byte) bool {
	if h.count == 0 {
		return firstKey == nil && h.overflow == 0 // only a root is ever empty
	}
	if elementAt(h.count) > PageSize {
		return false
	}
	keyStart, keyEnd, _ := c.leafElement(0)
	if keyStart != elementAt(h.count) {
		return false
	}
	if firstKey != nil && keyEnd <= PageSize && !bytes.Equal(c.buffer[keyStart:keyEnd], firstKey) {
		return false
	}
	_, _, end := c.leafElement(h.count - 1)
	return (end-1)/PageSize >= uint64(h.overflow)
}

// leafElement reads an element of the leaf in the buffer: its flags, the position of its key, and the two lengths.
func (c *treeCheck) leafElement(index uint16) (keyStart, keyEnd, valueEnd uint64) {
	at := elementAt(index)
	keyStart = at + uint64(order.Uint32(c.buffer[at+4:]))
	keyEnd = keyStart + uint64(order.Uint32(c.buffer[at+8:]))
	valueEnd = keyEnd + uint64(order.Uint32(c.buffer[at+12:]))
	return keyStart, keyEnd, valueEnd
}
