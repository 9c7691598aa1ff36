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

	"github.com/tokrec/tokrec/store/internal/codec"
)

// salvageScan is what can be told from a file's intact envelopes, without bbolt.
// Free pages hold outdated copies and writes that were never committed, so
// much of the work is choosing among those.
type salvageScan struct {
	path string
	// catalog is the newest that was found, and catalogSerial its serial or knownNewest.
	catalog       catalog
	catalogSerial uint64
	// serial is that of the newest transaction of which there is a sign.
	serial uint64

	targets  []*recoveredTarget
	months   []ClosedMonth
	closings [][]byte
	// blocks holds each series' blocks by its ID, in order and with no two overlapping.
	blocks map[uint64][]foundBlock
}

type recoveredTarget struct {
	*Target
	// serial is the record's, or knownNewest.
	serial uint64
	// outdated is set when blocks were written after the record, whose newest copy is therefore lost.
	outdated bool
}

// knownNewest stands for the serial of a record that bbolt still leads to.
const knownNewest = math.MaxUint64

type foundBlock struct {
	keyMs, previousKeyMs int64
	startMs, endMs       int64
	serial               uint64
	label, payload       []byte
}

func scanEnvelopes(path string, raw []byte, index reachableIndex) (*salvageScan, error) {
	envelopes := slices.Collect(codec.Find(raw))
	if index.serial != 0 {
		envelopes = slices.DeleteFunc(envelopes, func(e codec.Envelope) bool { return e.Serial > index.serial })
	}
	if len(envelopes) == 0 {
		return nil, fmt.Errorf("%s holds nothing of a tokrec database; restore a backup", path)
	}
	// Newest first. A transaction that was never committed shares its serial with the next, whose blocks end later.
	slices.SortStableFunc(envelopes, func(a, b codec.Envelope) int {
		return cmp.Or(cmp.Compare(b.Serial, a.Serial), bytes.Compare(b.Key, a.Key))
	})

	scan := &salvageScan{path: path, serial: max(index.serial, envelopes[0].Serial), blocks: map[uint64][]foundBlock{}}
	scan.catalog, scan.catalogSerial = newestCatalog(envelopes, index)
	if scan.catalog.Format > formatVersion {
		return nil, errNewer(path, scan.catalog.Format)
	}
	scan.addTargets(envelopes, index)
	scan.addMonths(envelopes)
	scan.addClosings(envelopes)
	scan.addBlocks(envelopes)
	scan.addUnlistedSeries()
	for _, t := range scan.targets {
		scan.updateRecord(t)
	}
	slices.SortFunc(scan.targets, func(a, b *recoveredTarget) int { return cmp.Compare(a.Name, b.Name) })
	return scan, nil
}

func newestCatalog(envelopes []codec.Envelope, index reachableIndex) (listed catalog, serial uint64) {
	if index.catalog != nil {
		return *index.catalog, knownNewest
	}
	at := slices.IndexFunc(envelopes, func(e codec.Envelope) bool { return string(e.Key) == catalogKey })
	if at < 0 || json.Unmarshal(envelopes[at].Payload, &listed) != nil {
		return listed, 0
	}
	return listed, envelopes[at].Serial
}

// isCurrent reports whether something written under a target's name still counts.
// What the catalog does not name, and is no newer than it, was deleted or renamed.
func (scan *salvageScan) isCurrent(target string, serial uint64) bool {
	return serial > scan.catalogSerial || slices.Contains(scan.catalog.Targets, target)
}

// addTargets keeps each target's newest record, unless a newer record under another name has one of its series.
func (scan *salvageScan) addTargets(envelopes []codec.Envelope, index reachableIndex) {
	for _, t := range index.targets {
		scan.targets = append(scan.targets, &recoveredTarget{Target: t, serial: knownNewest})
	}
	for _, e := range envelopes {
		name, isTarget := strings.CutPrefix(string(e.Key), targetPrefix)
		if !isTarget || !scan.isCurrent(name, e.Serial) || scan.target(name) != nil {
			continue
		}
		t, err := decodeTarget(e.Payload)
		if err == nil && !slices.ContainsFunc(t.series, func(s series) bool { return scan.isListed(s.ID) }) {
			scan.targets = append(scan.targets, &recoveredTarget{Target: t, serial: e.Serial})
		}
	}
}

func (scan *salvageScan) target(name string) *recoveredTarget {
	for _, t := range scan.targets {
		if t.Name == name {
			return t
		}
	}
	return nil
}

// isListed reports whether a recovered target has the series of an ID.
func (scan *salvageScan) isListed(id uint64) bool {
	return slices.ContainsFunc(scan.targets, func(t *recoveredTarget) bool {
		return slices.ContainsFunc(t.series, func(s series) bool { return s.ID == id })
	})
}

// addMonths keeps the newest record of each month that the catalog lists as closed, or that was closed after it.
func (scan *salvageScan) addMonths(envelopes []codec.Envelope) {
	for _, e := range envelopes {
		if !bytes.HasPrefix(e.Key, []byte(monthPrefix)) {
			continue
		}
		m, err := decodeMonth(e.Payload)
		if err != nil || scan.hasMonth(m.Name) {
			continue
		}
		if e.Serial > scan.catalogSerial || slices.Contains(scan.catalog.Closed, m.entry()) {
			scan.months = append(scan.months, m)
		}
	}
}

func (scan *salvageScan) hasMonth(name string) bool {
	return slices.ContainsFunc(scan.months, func(m ClosedMonth) bool { return m.Name == name })
}

// addBlocks keeps all blocks but those past the end that a newer record gives their series.
func (scan *salvageScan) addBlocks(envelopes []codec.Envelope) {
	type end struct {
		keyMs  int64
		serial uint64
	}
	ends := map[uint64]end{}
	for _, t := range scan.targets {
		for _, s := range t.series {
			ends[s.ID] = end{s.LastKeyMs, t.serial}
		}
	}
	for _, e := range envelopes {
		id, keyMs, isBlock := parseBlockKey(e.Key)
		if isBlock && (keyMs <= ends[id].keyMs || e.Serial > ends[id].serial) {
			scan.addBlock(id, keyMs, e)
		}
	}
}

// addBlock keeps a block unless a newer one holds some of its rows.
func (scan *salvageScan) addBlock(id uint64, keyMs int64, e codec.Envelope) {
	var block codec.Block
	if block.Parse(e.Payload) != nil {
		return
	}
	blocks := scan.blocks[id]
	at, _ := slices.BinarySearchFunc(blocks, block.PreviousKeyMs+1, func(b foundBlock, keyMs int64) int {
		return cmp.Compare(b.keyMs, keyMs)
	})
	if at == len(blocks) || blocks[at].previousKeyMs >= keyMs {
		found := foundBlock{keyMs, block.PreviousKeyMs, block.StartMs, block.EndMs, e.Serial, block.Label, e.Payload}
		scan.blocks[id] = slices.Insert(blocks, at, found)
	}
}

func (scan *salvageScan) newestSerial(id uint64) (serial uint64) {
	for _, block := range scan.blocks[id] {
		serial = max(serial, block.serial)
	}
	return serial
}

// addUnlistedSeries gives targets the series that are newer than their recovered record, going by the blocks' labels.
func (scan *salvageScan) addUnlistedSeries() {
	oldestFirst := slices.SortedFunc(maps.Keys(scan.blocks), func(a, b uint64) int {
		return cmp.Or(cmp.Compare(scan.newestSerial(a), scan.newestSerial(b)), cmp.Compare(scan.blocks[a][0].keyMs, scan.blocks[b][0].keyMs))
	})
	for _, id := range oldestFirst {
		blocks := scan.blocks[id]
		serial := scan.newestSerial(id)
		name, s, ok := parseLabel(blocks[len(blocks)-1].label)
		if !ok || scan.isListed(id) || !scan.isCurrent(name, serial) {
			continue
		}
		t := scan.target(name)
		if t == nil {
			t = &recoveredTarget{Target: &Target{Name: name}}
			scan.targets = append(scan.targets, t)
		}
		if serial > t.serial {
			s.ID = id
			scan.addSeries(t, s)
		}
	}
}

// addSeries adds a series to a target, and takes out what that series replaced.
func (scan *salvageScan) addSeries(t *recoveredTarget, newer series) {
	var kept []series
	for _, old := range t.series {
		switch {
		case old.Imported && newer.Imported && scan.isLaterImport(newer, old):
			continue
		case old.seriesName != newer.seriesName:
		case newer.AfterKeyMs != 0:
			if old.AfterKeyMs >= newer.AfterKeyMs {
				continue
			}
			old.LastKeyMs = min(old.LastKeyMs, newer.AfterKeyMs)
			scan.blocks[old.ID] = slices.DeleteFunc(scan.blocks[old.ID], func(b foundBlock) bool { return b.keyMs > newer.AfterKeyMs })
		case !scan.continues(newer, old):
			continue
		}
		kept = append(kept, old)
	}
	kept = append(kept, newer)
	t.series = kept
}

// isLaterImport reports whether newer belongs to an import that replaced old's.
// Format 1 has no import IDs, but there each import replaced all earlier ones.
func (scan *salvageScan) isLaterImport(newer, old series) bool {
	if newer.ImportID == 0 {
		return scan.newestSerial(old.ID) < scan.newestSerial(newer.ID)
	}
	return newer.ImportID != old.ImportID
}

// continues reports whether newer begins after old ends. Otherwise it is a rewritten copy.
func (scan *salvageScan) continues(newer, old series) bool {
	oldBlocks := scan.blocks[old.ID]
	if len(oldBlocks) == 0 {
		return false
	}
	oldEndMs := oldBlocks[len(oldBlocks)-1].endMs
	first := scan.blocks[newer.ID][0]
	return oldEndMs <= first.startMs && oldEndMs < first.endMs
}

// updateRecord makes a record agree with the blocks that were written after it.
// It drops that history's recording state, which would count their tokens again.
func (scan *salvageScan) updateRecord(t *recoveredTarget) {
	for i := range t.series {
		s := &t.series[i]
		blocks := scan.blocks[s.ID]
		if len(blocks) == 0 || blocks[len(blocks)-1].keyMs <= s.LastKeyMs {
			continue
		}
		first := blocks[0]
		last := blocks[len(blocks)-1]
		s.LastKeyMs = last.keyMs
		t.outdated = true
		seen := Span{FirstAttemptMs: first.startMs, LastAttemptMs: last.endMs}
		if s.Kind == intervalSeries {
			seen.FirstCountedMs = first.startMs
			seen.LastReadingMs = last.endMs
		}
		if s.Imported {
			t.Imported = t.Imported.join(seen)
			t.Importer = nil
			t.ImportedPending = nil
		} else {
			t.Live = t.Live.join(seen)
		}
	}
	if !t.outdated {
		return
	}
	t.Recorder = nil
	t.Pending = nil
	t.PendingWeights = nil
	// With no state left, no tick can take anything back.
	t.FinalMs = max(t.FinalMs, t.Span().LastReadingMs)
}
