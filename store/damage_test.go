package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tokrec/tokrec/store/internal/boltfile"
)

var randomFlips = flag.Int("flips", 100, "how many random bits TestFlippedBit flips")

// sampleLedger is a ledger with sealed and open blocks, and outdated copies in its free pages.
type sampleLedger struct {
	raw       []byte
	intervals map[string][]Interval
	db        DB
}

func newSampleLedger(t *testing.T) *sampleLedger {
	const sealed, bulk, ticks = 2 * sealedRows, 512, 6
	db := newDB(t)
	v := &sampleLedger{db: sibling(db, "damaged.db"), intervals: map[string][]Interval{
		"a": ticksFrom(epochMs, sealed+bulk+ticks), "b": ticksFrom(epochMs+1, sealed+bulk+ticks),
	}}
	for from, step := 0, sealed; from < sealed+bulk+ticks; from += step {
		if from >= sealed+bulk {
			step = 1
		} else if from >= sealed {
			step = openBlockRows
		}
		must(t, v.tick(db, func(name string) []Interval { return v.intervals[name][from : from+step] }))
	}
	v.raw = readFile(t, db)
	return v
}

func (v *sampleLedger) tick(db DB, next func(name string) []Interval) error {
	return db.Edit(background, func(tx *Tx) error {
		for _, name := range []string{"a", "b"} {
			t, err := tx.Target(name)
			if err == nil {
				err = saveWithSpan(tx, t, Batch{Intervals: next(name)})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func isRefusal(err error) bool {
	_, isDamage := errors.AsType[*Damage](err)
	return isDamage || strings.Contains(err.Error(), "tokrec database")
}

// tryDamaged checks that reading, checking, salvaging and ticking on a damaged copy give nothing wrong.
// It reports whether a tick could still be stored.
func (v *sampleLedger) tryDamaged(t *testing.T, what string, raw []byte) (recorded bool) {
	t.Helper()
	must(t, os.WriteFile(v.db.Path, raw, 0o600))
	readable := v.readsRightOrNotAtAll(t, what)
	findings, err := v.db.Check(background)
	sound := err == nil && len(findings.Damage) == 0
	if err != nil && !isRefusal(err) || sound && !readable {
		t.Fatalf("%s: readable is %t, and check says %v, %v", what, readable, findings.Damage, err)
	}
	v.salvagesWhatItSays(t, what, sound)
	if !bytes.Equal(readFile(t, v.db), raw) {
		t.Fatalf("%s: reading changed the file", what)
	}

	// Three ticks, so that pages freed by one are written over by another.
	for tick := range 3 {
		err := v.tick(v.db, func(name string) []Interval {
			startMs := v.intervals[name][len(v.intervals[name])-1].EndMs + int64(tick)*tickMs
			return []Interval{{Model: "m", StartMs: startMs, EndMs: startMs + tickMs, Known: v.intervals[name][0].Known}}
		})
		if err == nil {
			continue
		}
		if sound || !isRefusal(err) || tick == 0 && !bytes.Equal(readFile(t, v.db), raw) {
			t.Fatalf("%s: sound is %t, and a tick failed or changed the file: %v", what, sound, err)
		}
		return false
	}
	if !v.readsRightOrNotAtAll(t, what+", after ticks") && sound {
		t.Fatalf("%s: ticks damaged a file that check found sound", what)
	}
	return true
}

func (v *sampleLedger) readsRightOrNotAtAll(t *testing.T, what string) (readable bool) {
	readable = true
	for name, intervals := range v.intervals {
		for _, from := range []int{0, sealedRows + 5, len(intervals) - 3} {
			got, err := generatedAfter(v.db, name, intervals[from].StartMs)
			if want := sumGenerated(intervals[from:]); err == nil && got != want || err != nil && !isRefusal(err) {
				t.Fatalf("%s: %s generated %d (%v), want %d", what, name, got, err, want)
			}
			readable = readable && err == nil
		}
	}
	return readable
}

// salvagesWhatItSays wants each interval either saved as it was, or reported and not passed off as covered.
func (v *sampleLedger) salvagesWhatItSays(t *testing.T, what string, sound bool) {
	saved := sibling(v.db, "saved.db")
	defer os.Remove(saved.Path)
	findings, err := v.db.Salvage(background, saved.Path)
	if err != nil && !bytes.Contains(readFile(t, v.db), []byte("\x89TKR")) {
		return
	}
	err = errors.Join(err, checkInvariants(saved))
	if err != nil || sound && len(findings.Damage) > 0 {
		t.Fatalf("%s: salvage: %v, %v", what, findings.Damage, err)
	}
	for name, intervals := range v.intervals {
		target, events := loadTarget(t, saved, name)
		kept := map[int64]int64{}
		must(t, saved.View(background, func(tx *Tx) error {
			scan := Scan{CutsMs: []int64{0, 2 * epochMs}, Fields: Fields(GenerationTokens), Singly: true}
			return tx.Scan(target, scan, func(i *Interval) { kept[i.EndMs] += i.Values[GenerationTokens] })
		}))
		for _, i := range intervals {
			if kept[i.EndMs] == i.Values[GenerationTokens] {
				if len(target.Recorder) > 0 && i.EndMs > target.Live.LastReadingMs {
					t.Fatalf("%s: %s would count the interval at %d again", what, name, i.EndMs)
				}
				continue
			}
			covered := i.EndMs <= target.Live.LastAttemptMs && i.StartMs >= target.Live.FirstAttemptMs &&
				!slices.ContainsFunc(events, func(e Event) bool { return e.FromMs <= i.StartMs && e.UntilMs >= i.EndMs })
			if kept[i.EndMs] != 0 || covered || len(findings.Damage) == 0 {
				t.Fatalf("%s: %s has %d for the interval at %d; covered is %t; losses %v", what, name, kept[i.EndMs], i.EndMs, covered, findings.Damage)
			}
		}
	}
}

func (v *sampleLedger) pages() int { return len(v.raw) / boltfile.PageSize }

func (v *sampleLedger) zeroed(page int) []byte {
	raw := bytes.Clone(v.raw)
	clear(raw[page*boltfile.PageSize:][:boltfile.PageSize])
	return raw
}

func TestZeroedPage(t *testing.T) {
	t.Parallel()
	v := newSampleLedger(t)
	stops := 0
	for page := range v.pages() {
		if !v.tryDamaged(t, fmt.Sprint("page ", page, " zeroed"), v.zeroed(page)) {
			stops++
		}
	}
	// Two header pages, the free list, the root, the ledger's branch, and the targets' records in one or two.
	if stops > 7 {
		t.Errorf("%d of %d pages stop recording when they are lost", stops, v.pages())
	}
}

func TestTruncatedFile(t *testing.T) {
	t.Parallel()
	v := newSampleLedger(t)
	for length := 0; length < len(v.raw); length += boltfile.PageSize + 500 {
		v.tryDamaged(t, fmt.Sprint("cut to ", length), v.raw[:length])
	}
}

// A free page still holds a sound ledger of a tick ago, with checksums that match.
func TestPointerToAnotherPage(t *testing.T) {
	t.Parallel()
	v := newSampleLedger(t)
	for page := range v.pages() {
		raw := bytes.Clone(v.raw)
		for _, rest := range bytes.SplitAfter(raw, []byte(ledgerBucket))[1:] {
			binary.NativeEndian.PutUint64(rest, uint64(page))
		}
		v.tryDamaged(t, fmt.Sprint("the ledger's root is page ", page), raw)
	}
}

// Half of the flips go to the start of a page, where bbolt's own unchecked structure is.
func TestFlippedBit(t *testing.T) {
	t.Parallel()
	v, random := newSampleLedger(t), rand.New(rand.NewPCG(1, 1))
	for flip := range *randomFlips {
		at := random.IntN(v.pages())*boltfile.PageSize + random.IntN([]int{boltfile.PageSize, 96}[flip%2])
		raw, bit := bytes.Clone(v.raw), random.IntN(8)
		raw[at] ^= 1 << bit
		v.tryDamaged(t, fmt.Sprintf("bit %d of byte %d of page %d flipped", bit, at%boltfile.PageSize, at/boltfile.PageSize), raw)
	}
}
