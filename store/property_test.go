package store

import (
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/testutil/seeded"
)

// mirror applies each operation both to a ledger and to plain slices, so that the two can be compared.
type mirror struct {
	db      DB
	random  *rand.Rand
	nowMs   int64
	targets map[string]*history
}

type history struct {
	live, imported Batch
	// crowded is set once a rewind has had less than a millisecond for each timestamp.
	// Blocks that end together are then keyed, and so found, a little late.
	crowded bool
}

func TestLedgerAgreesWithSlices(t *testing.T) {
	folder := t.TempDir()
	seeded.Check(t, func(t *rapid.T) {
		m := &mirror{
			db: createIn(t, folder), random: rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)),
			nowMs: epochMs, targets: map[string]*history{},
		}
		defer os.Remove(m.db.Path)
		steps := map[string]func(*rapid.T, string){
			"ticks": m.ticks, "more ticks": m.ticks, "bulk": m.bulk, "import": m.importAnew, "forget": m.forget,
			"rewind": m.rewind, "rename": m.rename, "delete": m.delete, "copy": m.copy,
			"replace": m.replace, "replace again": m.replace, "import more": m.importMore,
		}
		m.bulk(t, "a")
		for _, step := range rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(steps))), 1, 10).Draw(t, "steps") {
			name := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "target")
			steps[step](t, name)
			m.compareWindow(t, name)
		}
		m.compareAll(t)
		must(t, checkInvariants(m.db))
	})
}

// generate returns records after *atMs, which it moves on.
func (m *mirror) generate(atMs *int64, ticks int, imported bool) Batch {
	r, batch := m.random, Batch{Imported: imported}
	shape, models := r.IntN(3), []string{"m"}
	if ticks < 100 && r.IntN(4) == 0 {
		models = []string{"m", "other\x00model"}
	}
	for range ticks {
		startMs := *atMs
		*atMs += 1 + r.Int64N(2*tickMs)
		if r.IntN(400) == 0 {
			shape = r.IntN(3)
		}
		if r.IntN(10) == 0 {
			startMs += r.Int64N(*atMs - startMs + 1)
			batch.Attempts = append(batch.Attempts, Attempt{startMs, Down})
			batch.Probes = append(batch.Probes, Probe{AtMs: *atMs, Source: "tick", TTFTUs: r.Int64N(1e6), Running: Unknown})
			// Events come in no order, and may reach far back.
			untilMs := *atMs - r.Int64N(3)*tickMs
			batch.Events = append(batch.Events, Event{
				Kind: Switched, FromMs: untilMs - r.Int64N(dayMs), UntilMs: untilMs, Requests: r.Int64(),
				Source: "s", Sources: r.Int64N(3), Process: "p", Shared: r.IntN(2) == 0, Version: "v", ModelFile: "f",
			})
		}
		for _, model := range models {
			i := Interval{Model: model, StartMs: startMs, EndMs: *atMs}
			i.Add(UncachedTokens, r.Int64N(1<<r.IntN(40)))
			i.Add(Requests, 0)
			if shape > 0 {
				i.Add(Running, r.Int64N(9))
			}
			if shape > 1 {
				i.Histograms = []Histogram{{Queue, []int64{1e6, 1e9}, []int64{r.Int64N(50), 0, r.Int64N(2)}, r.Int64N(1e5)}}
			}
			batch.Intervals = append(batch.Intervals, i)
		}
	}
	return batch
}

func (m *mirror) add(t *rapid.T, name string, batch Batch) {
	must(t, appendTo(m.db, name, batch))
	if m.targets[name] == nil {
		m.targets[name] = &history{}
	}
	all := &m.targets[name].live
	if batch.Imported {
		all = &m.targets[name].imported
	}
	all.append(batch)
}

func (m *mirror) ticks(t *rapid.T, name string) {
	for range 1 + m.random.IntN(openBlockRows+4) {
		m.add(t, name, m.generate(&m.nowMs, 1, false))
	}
}

// bulk often stops just short of a seal, so that ticks go through one.
func (m *mirror) bulk(t *rapid.T, name string) {
	m.add(t, name, m.generate(&m.nowMs, rapid.SampledFrom([]int{1, 40, sealedRows - 8, 1500}).Draw(t, "rows"), false))
}

func (m *mirror) importAnew(t *rapid.T, name string) {
	if h := m.targets[name]; h != nil {
		h.imported = Batch{}
		must(t, editTarget(m.db, name, func(tx *Tx, target *Target) error {
			if err := tx.DropImported(target); err != nil {
				return err
			}
			return tx.Save(target, Batch{})
		}))
	}
	atMs := importEpochMs
	m.add(t, name, m.generate(&atMs, 1+m.random.IntN(1200), true))
}

// importMore adds a few small batches to the imported history, in one transaction.
func (m *mirror) importMore(t *rapid.T, name string) {
	h := m.targets[name]
	if h == nil || len(h.imported.Intervals) == 0 {
		return
	}
	must(t, editTarget(m.db, name, func(tx *Tx, target *Target) error {
		atMs := target.Imported.LastAttemptMs
		for range 3 {
			batch := m.generate(&atMs, 1+m.random.IntN(20), true)
			h.imported.append(batch)
			must(t, saveWithSpan(tx, target, batch))
		}
		return nil
	}))
}

// replace drops, splits and changes the intervals in a range.
func (m *mirror) replace(t *rapid.T, name string) {
	h := m.targets[name]
	if h == nil {
		return
	}
	sinceMs, untilMs := m.someTime(h), m.someTime(h)
	if m.random.IntN(2) == 0 {
		sinceMs, untilMs = m.nowMs-12*tickMs, math.MaxInt64
	}
	edit := func(i Interval) []Interval {
		i.Values[UncachedTokens]++
		if i.EndMs%3 == 0 && i.EndMs != m.nowMs {
			return nil
		}
		if i.EndMs%3 == 1 && i.EndMs-i.StartMs > 2 {
			first, second := i, i
			first.EndMs = i.StartMs + 1
			second.StartMs = first.EndMs
			return []Interval{first, second}
		}
		return []Interval{i}
	}
	for _, batch := range []*Batch{&h.live, &h.imported} {
		var want []Interval
		for _, i := range batch.Intervals {
			if i.EndMs >= sinceMs && i.StartMs <= untilMs {
				want = append(want, edit(i)...)
			} else {
				want = append(want, i)
			}
		}
		batch.Intervals = want
	}
	must(t, editTarget(m.db, name, func(tx *Tx, target *Target) error {
		must(t, tx.EditIntervals(target, through(sinceMs, untilMs), func(stored []Interval) (edited []Interval) {
			for _, i := range stored {
				edited = append(edited, edit(i)...)
			}
			return edited
		}))
		return tx.Save(target, Batch{})
	}))
}

func (b *Batch) append(more Batch) {
	b.Intervals = append(b.Intervals, more.Intervals...)
	b.Attempts = append(b.Attempts, more.Attempts...)
	b.Events = append(b.Events, more.Events...)
	b.Probes = append(b.Probes, more.Probes...)
}

// someTime is often exactly at, or just beside, the end of an interval.
func (m *mirror) someTime(h *history) int64 {
	batch := &h.live
	if len(batch.Intervals) == 0 || len(h.imported.Intervals) > 0 && m.random.IntN(3) == 0 {
		batch = &h.imported
	}
	if len(batch.Intervals) == 0 {
		return m.nowMs
	}
	offsetsMs := []int64{-1, 0, 0, 1, tickMs / 2, -dayMs, dayMs}
	return batch.Intervals[m.random.IntN(len(batch.Intervals))].EndMs + offsetsMs[m.random.IntN(len(offsetsMs))]
}

func (m *mirror) forget(t *rapid.T, name string) {
	h := m.targets[name]
	if h == nil {
		return
	}
	beforeMs := m.someTime(h)
	for _, b := range []*Batch{&h.live, &h.imported} {
		b.Intervals = slices.DeleteFunc(b.Intervals, func(i Interval) bool { return i.EndMs < beforeMs })
		b.Attempts = slices.DeleteFunc(b.Attempts, func(a Attempt) bool { return a.AtMs < beforeMs })
		b.Events = slices.DeleteFunc(b.Events, func(e Event) bool { return e.UntilMs < beforeMs })
		b.Probes = slices.DeleteFunc(b.Probes, func(p Probe) bool { return p.AtMs < beforeMs })
	}
	must(t, editTarget(m.db, name, func(tx *Tx, target *Target) error {
		err := tx.Forget(target, beforeMs)
		if !tx.Has(name) {
			delete(m.targets, name)
		}
		return err
	}))
}

func (m *mirror) rewind(t *rapid.T, name string) {
	h := m.targets[name]
	if h == nil {
		return
	}
	nowMs := max(m.someTime(h), epochMs-dayMs)
	var move func(int64) int64
	must(t, editTarget(m.db, name, func(tx *Tx, target *Target) (err error) {
		move, err = tx.Rewind(target, nowMs)
		if err != nil {
			return err
		}
		return tx.Save(target, Batch{})
	}))
	if move == nil {
		return
	}
	moveTimes := func(c cells) {
		startMs, endMs := move(*c.startMs), move(*c.endMs)
		if endMs > nowMs || startMs > endMs || *c.endMs <= nowMs && endMs != *c.endMs {
			t.Fatalf("rewinding to %d moved %d-%d to %d-%d", nowMs, *c.startMs, *c.endMs, startMs, endMs)
		}
		*c.startMs, *c.endMs = startMs, endMs
	}
	for i := range h.live.Intervals {
		interval := &h.live.Intervals[i]
		hadLength := interval.StartMs < interval.EndMs
		moveTimes(cells{startMs: &interval.StartMs, endMs: &interval.EndMs})
		h.crowded = h.crowded || hadLength && interval.StartMs == interval.EndMs
	}
	for i := range h.live.Events {
		moveTimes(h.live.Events[i].cells())
	}
	for i := range h.live.Probes {
		moveTimes(h.live.Probes[i].cells())
	}
}

func (m *mirror) rename(t *rapid.T, name string) {
	other := map[string]string{"a": "b", "b": "a"}[name]
	if m.targets[name] == nil || m.targets[other] != nil {
		return
	}
	must(t, editTarget(m.db, name, func(tx *Tx, target *Target) error { return tx.Rename(target, other) }))
	m.targets = map[string]*history{other: m.targets[name]}
}

func (m *mirror) delete(t *rapid.T, name string) {
	must(t, editTarget(m.db, name, (*Tx).Delete))
	delete(m.targets, name)
}

// copy goes on in a compacted, backed up or salvaged file.
func (m *mirror) copy(t *rapid.T, _ string) {
	copied := sibling(m.db, "copy.db")
	switch rapid.SampledFrom([]string{"salvage", "compact", "backup"}).Draw(t, "how") {
	case "compact":
		must(t, m.db.Compact(background))
		return
	case "backup":
		must(t, m.db.Backup(background, copied.Path))
	default:
		findings, err := m.db.Salvage(background, copied.Path)
		if err != nil || len(findings.Damage) > 0 {
			t.Fatalf("salvaging a sound file: %v, %v", findings.Damage, err)
		}
	}
	must(t, os.Rename(copied.Path, m.db.Path))
}
