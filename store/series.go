package store

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

type seriesKind string

const (
	intervalSeries seriesKind = "intervals"
	attemptSeries  seriesKind = "attempts"
	eventSeries    seriesKind = "events"
	probeSeries    seriesKind = "probes"
	weightSeries   seriesKind = "weights"
)

// seriesName says which of a target's records a series holds.
type seriesName struct {
	Kind     seriesKind `json:"kind"`
	Model    string     `json:"model,omitempty"`
	Imported bool       `json:"imported,omitempty"`
}

// series is a chain of blocks, keyed by the time at which each ends. The old
// ones are large and sealed in a bucket of their own; the recent ones are
// small and open, in the ledger bucket.
type series struct {
	seriesName
	lineage
	// ID is random and never used again, so that an outdated copy of a block in a
	// free page cannot be taken for another series' block.
	ID          uint64 `json:"id,string"`
	SealedKeyMs int64  `json:"sealed_key_ms,omitempty"`
	LastKeyMs   int64  `json:"last_key_ms"`
	OpenRows    int    `json:"open_rows,omitempty"`
	OpenBytes   int    `json:"open_bytes,omitempty"`
	// HasSummaries says that each sealed block's summary is also stored by itself.
	// The summaries lie together, so a long window's totals read few pages.
	HasSummaries bool `json:"summaries,omitempty"`
}

// lineage tells a salvage that has only an older record of a target which of
// that record's series a newer one replaces.
type lineage struct {
	// AfterKeyMs is set by [Tx.EditIntervals]: the earlier series of the same name were cut at that key time.
	AfterKeyMs int64 `json:"after_key_ms,omitempty"`
	// ImportID is random, and shared by the series of one imported history. It is 0 in format 1.
	ImportID uint32 `json:"import_id,omitempty"`
}

func randomID() uint64 {
	var id [8]byte
	rand.Read(id[:])
	return binary.BigEndian.Uint64(id[:])
}

// newSeries returns an empty series for t, without adding it.
func (t *Target) newSeries(name seriesName) series {
	s := series{seriesName: name, ID: randomID(), HasSummaries: name.Kind == intervalSeries}
	if !name.Imported {
		return s
	}
	s.ImportID = uint32(randomID()) | 1
	if at := slices.IndexFunc(t.series, func(s series) bool { return s.Imported }); at >= 0 {
		s.ImportID = t.series[at].ImportID
	}
	return s
}

// seriesFor returns the target's latest series of a name, adding it if need be.
func (t *Target) seriesFor(name seriesName) *series {
	for at := len(t.series) - 1; at >= 0; at-- {
		if t.series[at].seriesName == name {
			return &t.series[at]
		}
	}
	t.series = append(t.series, t.newSeries(name))
	return &t.series[len(t.series)-1]
}

// seriesNames returns the names of the target's series, each once.
func (t *Target) seriesNames() (names []seriesName) {
	for _, s := range t.series {
		if !slices.Contains(names, s.seriesName) {
			names = append(names, s.seriesName)
		}
	}
	return names
}

// seriesNamed returns the target's series of a name, oldest first.
func (t *Target) seriesNamed(name seriesName) (named []*series) {
	for i := range t.series {
		if t.series[i].seriesName == name {
			named = append(named, &t.series[i])
		}
	}
	return named
}

// A block's key is blockPrefix, the series' ID and the key time. Its summary's key begins with summaryPrefix instead.
const (
	blockPrefix        = "b"
	summaryPrefix      = "s"
	seriesPrefixLength = len(blockPrefix) + 8
	blockKeyLength     = seriesPrefixLength + 8
)

// prefix begins the keys of the series' blocks, and names its sealed bucket.
func (s *series) prefix() []byte {
	return binary.BigEndian.AppendUint64([]byte(blockPrefix), s.ID)
}

func (s *series) key(keyMs int64) []byte {
	return binary.BigEndian.AppendUint64(s.prefix(), uint64(max(keyMs, 0)))
}

func summaryKey(blockKey []byte) []byte {
	return append([]byte(summaryPrefix), blockKey[len(blockPrefix):]...)
}

// keyTimeMs returns the time in the key of a block or summary, or 0 if the key has the wrong length.
func keyTimeMs(key []byte) int64 {
	if len(key) != blockKeyLength {
		return 0
	}
	return int64(binary.BigEndian.Uint64(key[seriesPrefixLength:]))
}

func parseBlockKey(key []byte) (id uint64, keyMs int64, ok bool) {
	if len(key) != blockKeyLength || key[0] != blockPrefix[0] {
		return 0, 0, false
	}
	return binary.BigEndian.Uint64(key[len(blockPrefix):]), keyTimeMs(key), true
}

// label is written into each block, for a salvage that finds no target record.
func (s *series) label(target string) []byte {
	origin := "live"
	if s.Imported {
		origin = "imported"
	}
	if s.lineage != (lineage{}) {
		origin = fmt.Sprint(origin, " ", s.AfterKeyMs, " ", s.ImportID)
	}
	return []byte(strings.Join([]string{string(s.Kind), origin, target, s.Model}, "\x00"))
}

// parseLabel returns what a label says of its target and series.
func parseLabel(label []byte) (target string, s series, ok bool) {
	parts := strings.SplitN(string(label), "\x00", 4)
	if len(parts) != 4 {
		return "", series{}, false
	}
	origin := strings.Split(parts[1], " ")
	s.seriesName = seriesName{Kind: seriesKind(parts[0]), Model: parts[3], Imported: origin[0] == "imported"}
	if len(origin) == 3 {
		// The label passed its checksum, so these are numbers.
		s.AfterKeyMs, _ = strconv.ParseInt(origin[1], 10, 64)
		importID, _ := strconv.ParseUint(origin[2], 10, 32)
		s.ImportID = uint32(importID)
	}
	return parts[2], s, true
}

func (s *series) damage(path, target string) *Damage {
	part := string(s.Kind)
	if s.Kind == intervalSeries {
		part = "usage of " + s.Model
	}
	return &Damage{Path: path, Target: target, Part: part}
}
