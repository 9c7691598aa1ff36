package aggregate_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/tokrec/tokrec/query/internal/aggregate"
	"github.com/tokrec/tokrec/store"
)

// scriptedReader reads as it is told to, and lists the targets that it adds.
type scriptedReader struct {
	read  func(name string) error
	added *[]string
}

func (r scriptedReader) Read(t *store.Target) error { return r.read(t.Name) }

func (r scriptedReader) Add(t *store.Target) error {
	*r.added = append(*r.added, t.Name)
	return nil
}

// readTargets reads the targets a to f with three readers.
func readTargets(t *testing.T, read func(name string) error) (added []string, _ error) {
	t.Helper()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	db := store.DB{Path: filepath.Join(t.TempDir(), "tokrec.db"), Scratch: true}
	writer, err := db.Lock(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	writer.Unlock()
	err = db.View(t.Context(), func(tx *store.Tx) error {
		scope := aggregate.Scope{Tx: tx, SideBySide: true}
		if err := scope.LoadTargets([]string{"a", "b", "c", "d", "e", "f"}); err != nil {
			return err
		}
		return scope.ReadTargets(t.Context(), func(*aggregate.Scope) aggregate.TargetReader { return scriptedReader{read, &added} })
	})
	return added, err
}

func TestTargetsAreAddedInOrderThoughTheFirstIsReadLate(t *testing.T) {
	thirdIsRead := make(chan struct{})
	added, err := readTargets(t, func(name string) error {
		switch name {
		case "a":
			<-thirdIsRead
		case "c":
			close(thirdIsRead)
		}
		return nil
	})
	if want := []string{"a", "b", "c", "d", "e", "f"}; err != nil || !slices.Equal(added, want) {
		t.Fatalf("added %v with the error %v, want %v", added, err, want)
	}
}

func TestTheErrorIsThatOfTheFirstTargetThatFails(t *testing.T) {
	errSecond := errors.New("b is damaged")
	thirdHasFailed := make(chan struct{})
	added, err := readTargets(t, func(name string) error {
		switch name {
		case "b":
			<-thirdHasFailed
			return errSecond
		case "c":
			defer close(thirdHasFailed)
			return fmt.Errorf("%s is damaged too", name)
		}
		return nil
	})
	if !errors.Is(err, errSecond) || !slices.Equal(added, []string{"a"}) {
		t.Fatalf("added %v with the error %v, want only a and %v", added, err, errSecond)
	}
}
