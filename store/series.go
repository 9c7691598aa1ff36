package store

import (
	"crypto/rand"
	"encoding/binary"
	"strings"
)

type seriesKind string

const (
	intervalSeries seriesKind = "intervals"
	attemptSeries  seriesKind = "attempts"
	eventSeries    seriesKind = "events"
	probeSeries    seriesKind = "probes"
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
	// ID is random and never used again, so that a stale copy of a block in a
	// free page cannot be taken for another series' block.
	ID uint64 `json:"id,string"`
	// AfterKeyMs is set on a series that [Tx.Replace] began: the earlier series of its name end at that key time.
	AfterKeyMs  int64 `json:"after_key_ms,omitempty"`
	SealedKeyMs int64 `json:"sealed_key_ms,omitempty"`
	LastKeyMs   int64 `json:"last_key_ms"`
	OpenRows    int   `json:"open_rows,omitempty"`
	OpenBytes   int   `json:"open_bytes,omitempty"`
}

func newSeries(name seriesName) series {
	var id [8]byte
	rand.Read(id[:])
	return series{seriesName: name, ID: binary.BigEndian.Uint64(id[:])}
}

// seriesFor returns the target's latest series of a name, adding it if need be.
func (t *Target) seriesFor(name seriesName) *series {
	for at := len(t.series) - 1; at >= 0; at-- {
		if t.series[at].seriesName == name {
			return &t.series[at]
		}
	}
	t.series = append(t.series, newSeries(name))
	return &t.series[len(t.series)-1]
}

// prefix begins the keys of the series' blocks, and names its sealed bucket.
func (s *series) prefix() []byte {
	return binary.BigEndian.AppendUint64([]byte(blockPrefix), s.ID)
}

func (s *series) key(keyMs int64) []byte {
	return binary.BigEndian.AppendUint64(s.prefix(), uint64(max(keyMs, 0)))
}

const blockKeyLength = len(blockPrefix) + 16

func parseBlockKey(key []byte) (id uint64, keyMs int64, ok bool) {
	if len(key) != blockKeyLength || key[0] != blockPrefix[0] {
		return 0, 0, false
	}
	return binary.BigEndian.Uint64(key[1:]), int64(binary.BigEndian.Uint64(key[9:])), true
}

// label is written into each block, for a salvage that finds no target record.
func (s *series) label(target string) []byte {
	origin := "live"
	if s.Imported {
		origin = "imported"
	}
	return []byte(strings.Join([]string{string(s.Kind), origin, target, s.Model}, "\x00"))
}

func parseLabel(label []byte) (target string, name seriesName, ok bool) {
	parts := strings.SplitN(string(label), "\x00", 4)
	if len(parts) != 4 {
		return "", seriesName{}, false
	}
	return parts[2], seriesName{seriesKind(parts[0]), parts[3], parts[1] == "imported"}, true
}

func (s *series) damage(path, target string) *Damage {
	part := string(s.Kind)
	if s.Kind == intervalSeries {
		part = "usage of " + s.Model
	}
	return &Damage{Path: path, Target: target, Part: part}
}
