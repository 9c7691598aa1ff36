package boltfile

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
)

// sample is a file that bbolt wrote: one bucket, whose root is a branch over several leaves, and some free pages.
type sample struct {
	raw []byte
	// These are page numbers. leaf is the root's second child.
	root, leaf, freelist, free uint64
	transaction                uint64
}

func newSample(t *testing.T) sample {
	path := filepath.Join(t.TempDir(), "sample.db")
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{PageSize: PageSize, NoSync: true})
	if err != nil {
		t.Fatal(err)
	}
	fill := func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte("bucket"))
		for n := 0; n < 40 && err == nil; n++ {
			err = bucket.Put(fmt.Appendf(nil, "key%02d", n), make([]byte, 300))
		}
		return err
	}
	var s sample
	locate := func(tx *bbolt.Tx) error {
		s.root = uint64(tx.Bucket([]byte("bucket")).Root())
		s.transaction = uint64(tx.ID())
		return nil
	}
	if err := errors.Join(db.Update(fill), db.Update(fill), db.View(locate), db.Close()); err != nil {
		t.Fatal(err)
	}
	s.raw, err = os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	s.leaf = order.Uint64(s.child(1))
	s.freelist = order.Uint64(s.page(s.transaction % 2)[headerSize+metaFreelistAt:])
	s.free = order.Uint64(s.page(s.freelist)[headerSize:])
	return s
}

func (s sample) clone() sample {
	s.raw = bytes.Clone(s.raw)
	return s
}

func (s sample) page(id uint64) []byte { return s.raw[id*PageSize:][:PageSize] }

// child returns where the root names one of its children.
func (s sample) child(index uint16) []byte { return s.page(s.root)[elementAt(index)+8:] }

func (s sample) inspect(t *testing.T) *File {
	f, err := Inspect(bytes.NewReader(s.raw))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// Offsets in a page's header.
const (
	flagsAt    = 8
	countAt    = 10
	overflowAt = 12
)

// wantError takes an empty text for no error.
func wantError(t *testing.T, what string, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("%s: got %v, want %q", what, err, text)
	}
}

func TestInspect(t *testing.T) {
	sound := newSample(t)
	f := sound.inspect(t)
	if f.Transaction != sound.transaction || f.Bytes() > int64(len(sound.raw)) || f.Bytes() <= int64(sound.root*PageSize) {
		t.Errorf("it is at transaction %d with %d bytes", f.Transaction, f.Bytes())
	}
	flipped := func(at int) []byte {
		raw := bytes.Clone(sound.raw)
		raw[at] ^= 1
		return raw
	}
	for _, c := range []struct {
		name string
		raw  []byte
		want string
	}{
		{"cut after its last page", sound.raw[:f.Bytes()], ""},
		{"empty", nil, ErrForeign.Error()},
		{"text", bytes.Repeat([]byte("text\n"), 9000), ErrForeign.Error()},
		{"a flip in the first meta page", flipped(headerSize + metaTransactionAt), "header pages"},
		{"a flip in the second's magic", flipped(PageSize + headerSize), "header pages"},
		{"cut after one page", sound.raw[:PageSize], "header pages"},
		{"a byte short", sound.raw[:f.Bytes()-1], "cut short"},
	} {
		_, err := Inspect(bytes.NewReader(c.raw))
		wantError(t, c.name, err, c.want)
	}
}

func TestCheckFreelist(t *testing.T) {
	sound := newSample(t)
	wantError(t, "a sound list", sound.inspect(t).CheckFreelist(), "")
	lastEntry := headerSize + pageIDSize*(int(order.Uint16(sound.page(sound.freelist)[countAt:]))-1)
	for name, damage := range map[string]func(list []byte){
		"zeroed":               func(list []byte) { clear(list) },
		"a leaf":               func(list []byte) { order.PutUint16(list[flagsAt:], leafFlag) },
		"longer than its page": func(list []byte) { order.PutUint16(list[countAt:], 600) },
		"past the end":         func(list []byte) { order.PutUint32(list[overflowAt:], 1000) },
		"naming a meta page":   func(list []byte) { order.PutUint64(list[headerSize:], 1) },
		"naming a page twice":  func(list []byte) { order.PutUint64(list[headerSize+pageIDSize:], sound.free) },
		"naming no page":       func(list []byte) { order.PutUint64(list[lastEntry:], 1000) },
		"naming itself":        func(list []byte) { order.PutUint64(list[lastEntry:], sound.freelist) },
	} {
		s := sound.clone()
		damage(s.page(s.freelist))
		wantError(t, name, s.inspect(t).CheckFreelist(), "free pages")
	}
}

func TestCheckTree(t *testing.T) {
	const wrongIndex, misplaced, alsoFree = "of its index is wrong", "does not fit its place", "both in use and free"
	sound := newSample(t)
	for _, c := range []struct {
		name                 string
		damage               func(s sample)
		forReader, forWriter string
		hasUnreadablePages   bool
	}{
		{"sound", func(sample) {}, "", "", false},
		{"a zeroed leaf", func(s sample) { clear(s.page(s.leaf)) }, "", "", true},
		{"a child past the end", func(s sample) { order.PutUint64(s.child(1), 1000) }, "", "", true},
		{"a zeroed root", func(s sample) { clear(s.page(s.root)) }, "unreadable", "unreadable", false},
		{"a loop", func(s sample) { order.PutUint64(s.child(1), s.root) }, wrongIndex, wrongIndex, false},
		{"an empty branch", func(s sample) { order.PutUint16(s.page(s.root)[countAt:], 0) }, wrongIndex, wrongIndex, false},
		{"a branch that claims a page", func(s sample) { s.page(s.root)[overflowAt] ^= 1 }, wrongIndex, wrongIndex, false},
		{"a key past its page", func(s sample) { order.PutUint32(s.page(s.root)[headerSize:], PageSize) }, wrongIndex, wrongIndex, false},
		{"a free child", func(s sample) { order.PutUint64(s.child(1), s.free) }, alsoFree, alsoFree, false},
		{"a leaf named twice", func(s sample) { order.PutUint64(s.child(2), s.leaf) }, "", misplaced, false},
		{"an empty leaf", func(s sample) { order.PutUint16(s.page(s.leaf)[countAt:], 0) }, "", misplaced, false},
		{"a leaf with a wrong count", func(s sample) { s.page(s.leaf)[countAt] ^= 1 }, "", misplaced, false},
		{"a leaf that claims a page", func(s sample) { s.page(s.leaf)[overflowAt] ^= 1 }, "", misplaced, false},
	} {
		s := sound.clone()
		c.damage(s)
		f := s.inspect(t)
		wantError(t, c.name+", for a reader", f.CheckTree(s.root, Branches), c.forReader)
		wantError(t, c.name+", for a writer", f.CheckTree(s.root, Leaves), c.forWriter)
		if f.HasUnreadablePages != c.hasUnreadablePages {
			t.Errorf("%s: HasUnreadablePages is %t", c.name, f.HasUnreadablePages)
		}
	}
}
