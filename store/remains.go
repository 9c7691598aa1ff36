package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/store/internal/codec"
)

// remains is what can be told from a file's intact envelopes, without bbolt.
// Free pages hold outdated copies and writes that were never committed, so
// much of the work is choosing among those.
type remains struct {
	path    string
	targets []*survivor
	// blocks holds each series' blocks in order, with no two overlapping.
	blocks map[uint64][]foundBlock
	// lostTargets are in the catalog, but nothing is left of them.
	lostTargets []string
	months      []ClosedMonth
	// lostMonths are closed in the catalog, but their bills are gone.
	lostMonths []string
	// serial is that of the newest transaction of which there is a sign.
	serial uint64
}

type survivor struct {
	*Target
	// serial is the record's, or certain if the record is known to be the newest.
	serial uint64
	// outdated is set when the target's newest record is lost. Its recorder
	// state would then count again what later blocks already hold.
	outdated bool
}

const certain = math.MaxUint64

type foundBlock struct {
	keyMs, previousKeyMs int64
	startMs, endMs       int64
	serial               uint64
	label, payload       []byte
}

func sift(path string, raw []byte, index liveIndex) (*remains, error) {
	envelopes := slices.Collect(codec.Find(raw))
	if index.serial != 0 {
		envelopes = slices.DeleteFunc(envelopes, func(e codec.Envelope) bool { return e.Serial > index.serial })
	}
	if len(envelopes) == 0 {
		return nil, fmt.Errorf("%s holds nothing of a tokrec database; restore a backup", path)
	}
	// A transaction that was never committed shares its serial with the next, whose blocks end later.
	slices.SortStableFunc(envelopes, func(a, b codec.Envelope) int {
		return cmp.Or(cmp.Compare(b.Serial, a.Serial), bytes.Compare(b.Key, a.Key))
	})
	listed, listedSerial := newestCatalog(envelopes, index)
	if listed.Format > formatVersion {
		return nil, errNewer(path, listed.Format)
	}
	// What the catalog does not name, and is no newer than it, was deleted or renamed.
	current := func(name string, serial uint64) bool {
		return serial > listedSerial || slices.Contains(listed.Targets, name)
	}

	r := &remains{path: path, blocks: map[uint64][]foundBlock{}, serial: max(index.serial, envelopes[0].Serial)}
	for _, t := range index.targets {
		r.targets = append(r.targets, &survivor{Target: t, serial: certain})
	}
	for _, e := range envelopes {
		if name, ok := strings.CutPrefix(string(e.Key), targetPrefix); ok && current(name, e.Serial) && r.target(name) == nil {
			r.addTarget(e)
		}
	}
	r.addMonths(envelopes, listed, listedSerial)
	r.addBlocks(envelopes)
	r.adoptOrphans(current)
	for _, t := range r.targets {
		r.catchUp(t)
	}
	for _, name := range listed.Targets {
		if r.target(name) == nil {
			r.lostTargets = append(r.lostTargets, name)
		}
	}
	slices.SortFunc(r.targets, func(a, b *survivor) int { return cmp.Compare(a.Name, b.Name) })
	return r, nil
}

func newestCatalog(envelopes []codec.Envelope, index liveIndex) (listed catalog, serial uint64) {
	if index.catalog != nil {
		return *index.catalog, certain
	}
	at := slices.IndexFunc(envelopes, func(e codec.Envelope) bool { return string(e.Key) == catalogKey })
	if at < 0 || json.Unmarshal(envelopes[at].Payload, &listed) != nil {
		return listed, 0
	}
	return listed, envelopes[at].Serial
}

// addMonths keeps the newest record of each month that the catalog lists as closed, or that was closed after it.
func (r *remains) addMonths(envelopes []codec.Envelope, listed catalog, listedSerial uint64) {
	isKept := func(name string) bool {
		return slices.ContainsFunc(r.months, func(m ClosedMonth) bool { return m.Name == name })
	}
	for _, e := range envelopes {
		if !bytes.HasPrefix(e.Key, []byte(monthPrefix)) {
			continue
		}
		m, err := decodeMonth(e.Payload)
		if err == nil && !isKept(m.Name) && (e.Serial > listedSerial || slices.Contains(listed.Closed, m.entry())) {
			r.months = append(r.months, m)
		}
	}
	for _, entry := range listed.Closed {
		if !isKept(entry.Name) {
			r.lostMonths = append(r.lostMonths, entry.Name)
		}
	}
}

// addBlocks passes over blocks that a record written since then does not reach to.
func (r *remains) addBlocks(envelopes []codec.Envelope) {
	type end struct {
		keyMs  int64
		serial uint64
	}
	ends := map[uint64]end{}
	for _, t := range r.targets {
		for _, s := range t.series {
			ends[s.ID] = end{s.LastKeyMs, t.serial}
		}
	}
	for _, e := range envelopes {
		if id, keyMs, ok := parseBlockKey(e.Key); ok && (keyMs <= ends[id].keyMs || e.Serial > ends[id].serial) {
			r.addBlock(id, keyMs, e)
		}
	}
}

// addBlock keeps a block unless a newer one holds some of its rows.
func (r *remains) addBlock(id uint64, keyMs int64, e codec.Envelope) {
	var block codec.Block
	if block.Parse(e.Payload) != nil {
		return
	}
	blocks := r.blocks[id]
	at, _ := slices.BinarySearchFunc(blocks, block.PreviousKeyMs+1, func(b foundBlock, keyMs int64) int {
		return cmp.Compare(b.keyMs, keyMs)
	})
	if at == len(blocks) || blocks[at].previousKeyMs >= keyMs {
		found := foundBlock{keyMs, block.PreviousKeyMs, block.StartMs, block.EndMs, e.Serial, block.Label, e.Payload}
		r.blocks[id] = slices.Insert(blocks, at, found)
	}
}

// addTarget keeps a record unless a newer one has one of its series.
func (r *remains) addTarget(e codec.Envelope) {
	t, err := decodeTarget(e.Payload)
	if err != nil || slices.ContainsFunc(t.series, func(s series) bool { return r.isClaimed(s.ID) }) {
		return
	}
	r.targets = append(r.targets, &survivor{Target: t, serial: e.Serial})
}

func (r *remains) target(name string) *survivor {
	for _, t := range r.targets {
		if t.Name == name {
			return t
		}
	}
	return nil
}

func (r *remains) isClaimed(id uint64) bool {
	return slices.ContainsFunc(r.targets, func(t *survivor) bool {
		return slices.ContainsFunc(t.series, func(s series) bool { return s.ID == id })
	})
}

func (r *remains) newestSerial(id uint64) (serial uint64) {
	for _, block := range r.blocks[id] {
		serial = max(serial, block.serial)
	}
	return serial
}

// adoptOrphans gives targets the series that are newer than their surviving record.
func (r *remains) adoptOrphans(current func(name string, serial uint64) bool) {
	oldestFirst := slices.SortedFunc(maps.Keys(r.blocks), func(a, b uint64) int {
		return cmp.Compare(r.newestSerial(a), r.newestSerial(b))
	})
	for _, id := range oldestFirst {
		blocks, serial := r.blocks[id], r.newestSerial(id)
		name, held, ok := parseLabel(blocks[len(blocks)-1].label)
		if !ok || r.isClaimed(id) || !current(name, serial) {
			continue
		}
		t := r.target(name)
		if t == nil {
			t = &survivor{Target: &Target{Name: name}}
			r.targets = append(r.targets, t)
		}
		if serial <= t.serial {
			continue
		}
		// An import replaces all earlier imported series, and a rewrite the one
		// of its name, unless that ended before this one began.
		t.series = slices.DeleteFunc(t.series, func(s series) bool {
			old := r.blocks[s.ID]
			isContinued := len(old) > 0 && old[len(old)-1].endMs <= blocks[0].startMs && old[len(old)-1].endMs < blocks[0].endMs
			return s.seriesName == held && !isContinued || held.Imported && s.Imported && r.newestSerial(s.ID) < serial
		})
		t.series = append(t.series, series{seriesName: held, ID: id})
	}
}

// catchUp makes a record agree with the blocks that were written after it.
func (r *remains) catchUp(t *survivor) {
	for i := range t.series {
		s := &t.series[i]
		blocks := r.blocks[s.ID]
		if len(blocks) == 0 || blocks[len(blocks)-1].keyMs <= s.LastKeyMs {
			continue
		}
		first, last := blocks[0], blocks[len(blocks)-1]
		s.LastKeyMs, t.outdated = last.keyMs, true
		seen := Span{FirstAttemptMs: first.startMs, LastAttemptMs: last.endMs}
		if s.Kind == intervalSeries {
			seen.FirstCountedMs, seen.LastReadingMs = first.startMs, last.endMs
		}
		if s.Imported {
			t.Imported = t.Imported.join(seen)
		} else {
			t.Live = t.Live.join(seen)
		}
	}
	if t.outdated {
		t.Importer, t.ImportedPending = nil, nil
		t.Recorder, t.Pending, t.Settled = nil, nil, []Settled{{UntilMs: t.Live.LastReadingMs}}
	}
}

// gaps returns the stretches of a series that no intact block holds.
func (r *remains) gaps(t *survivor, s *series) (gaps []*Damage) {
	span := t.Live
	if s.Imported {
		span = t.Imported
	}
	var reachedKeyMs int64
	for _, block := range append(slices.Clip(r.blocks[s.ID]), foundBlock{previousKeyMs: s.LastKeyMs}) {
		if block.previousKeyMs > reachedKeyMs {
			gap := s.damage(r.path, t.Name)
			gap.FromMs, gap.UntilMs = min(cmp.Or(reachedKeyMs, span.FirstAttemptMs), block.previousKeyMs), block.previousKeyMs
			gap.Cause = "unreadable"
			gaps = append(gaps, gap)
		}
		reachedKeyMs = block.keyMs
	}
	return gaps
}

func (r *remains) losses() (losses []*Damage) {
	for _, name := range r.lostMonths {
		losses = append(losses, monthDamage(r.path, name))
	}
	for _, name := range r.lostTargets {
		losses = append(losses, &Damage{Path: r.path, Target: name, Part: "its whole history", Cause: "unreadable"})
	}
	for _, t := range r.targets {
		if t.outdated {
			losses = append(losses, &Damage{
				Path: r.path, Target: t.Name, Part: targetRecordPart,
				Cause: "unreadable, so its latest records may be lost and its next reading is an opening balance",
			})
		} else if t.serial < r.serial && !t.Retired && t.Live != (Span{}) {
			losses = append(losses, &Damage{
				Path: r.path, Target: t.Name, Part: "any ticks after " + time.UnixMilli(t.Live.LastAttemptMs).UTC().Format(time.RFC3339),
				Cause: "unreadable, but the next tick counts on from that time",
			})
		}
		for i := range t.series {
			losses = append(losses, r.gaps(t, &t.series[i])...)
		}
	}
	return losses
}
