package boltfile

import (
	"errors"
	"fmt"
	"slices"
)

var errFreelist = errors.New("its list of free pages is unreadable")

// CheckFreelist checks the list of pages that a writer may overwrite.
func (f *File) CheckFreelist() error {
	if !f.freeRead {
		f.free, f.freeErr = f.readFreelist()
		f.freeRead = true
	}
	return f.freeErr
}

func (f *File) readFreelist() ([]uint64, error) {
	h, err := f.readHeader(f.freelistPage)
	if err != nil || h.flags != freelistFlag {
		return nil, errFreelist
	}
	whole, err := f.readWhole(h, nil)
	if err != nil {
		return nil, errFreelist
	}
	list := whole[headerSize:]
	count := uint64(h.count)
	if count == countInList {
		count = order.Uint64(list)
		list = list[pageIDSize:]
	}
	// The list must fill its pages, or it would claim pages that are not its own.
	// It may fall a little short, because bbolt sizes it before taking those pages out of it.
	maxSpareBytes := PageSize + pageIDSize*(uint64(h.overflow)+2)
	if count > uint64(len(list)/pageIDSize) || uint64(len(list))-pageIDSize*count > maxSpareBytes {
		return nil, errFreelist
	}

	free := make([]uint64, count)
	previous := uint64(1) // the second meta page
	for i := range free {
		page := order.Uint64(list[pageIDSize*i:])
		holdsTheList := page >= h.id && page <= h.lastPage()
		if page <= previous || page >= f.pageCount || holdsTheList {
			return nil, errFreelist
		}
		free[i] = page
		previous = page
	}
	return free, nil
}

// checkNotFree fails if any page from first to last is on the free list.
func (f *File) checkNotFree(first, last uint64) error {
	at, _ := slices.BinarySearch(f.free, first)
	if at < len(f.free) && f.free[at] <= last {
		return fmt.Errorf("page %d is both in use and free", f.free[at])
	}
	return nil
}
