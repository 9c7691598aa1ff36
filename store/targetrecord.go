package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"runtime/debug"
	"slices"

	"github.com/tokrec/tokrec/store/internal/codec"
)

const targetRecordPart = "its index and recording state"

// targetRecord is a target as stored: this JSON, a newline, the importer's state and the recorder's.
type targetRecord struct {
	*Target
	Series        []series `json:"series"`
	ImporterBytes uint     `json:"importer_bytes,omitempty"`
	// Settled is only read. Format 1 has it in place of FinalMs.
	Settled []settled `json:"settled,omitempty"`
}

// settled is the time up to which one process's history is complete.
type settled struct {
	// Model is empty, but for a model that a router runs in a process of its own.
	Model   string `json:"model"`
	UntilMs int64  `json:"until_ms"`
}

// finalMsOfFormat1 returns the time up to which all of the target's processes are settled.
func (r *targetRecord) finalMsOfFormat1() int64 {
	serverMs := r.Imported.LastReadingMs
	routedMs := int64(math.MaxInt64)
	for _, s := range r.Settled {
		if s.Model == "" {
			serverMs = max(serverMs, s.UntilMs)
		} else {
			routedMs = min(routedMs, s.UntilMs)
		}
	}
	return min(serverMs, routedMs)
}

// Target returns the target of a name, or a blank one if the ledger holds none.
func (tx *Tx) Target(name string) (_ *Target, err error) {
	if !tx.Has(name) {
		return &Target{Name: name}, nil
	}
	damage := &Damage{Path: tx.file.path, Target: name, Part: targetRecordPart}
	defer catchFault(debug.SetPanicOnFault(true), &err, damage)
	key := []byte(targetPrefix + name)
	payload, err := codec.Unwrap(key, tx.ledger.Get(key))
	if err != nil {
		damage.Cause = err.Error()
		return nil, damage
	}
	return decodeTarget(payload)
}

func decodeTarget(payload []byte) (*Target, error) {
	summary, state, _ := bytes.Cut(payload, []byte("\n"))
	record := targetRecord{Target: &Target{}}
	if err := json.Unmarshal(summary, &record); err != nil {
		return nil, fmt.Errorf("cannot decode a target: %w; run `tokrec db check`", err)
	}
	importerBytes := min(record.ImporterBytes, uint(len(state)))
	if importerBytes > 0 {
		record.Importer = bytes.Clone(state[:importerBytes])
	}
	record.Recorder = bytes.Clone(state[importerBytes:])
	record.series = record.Series
	if record.FinalMs == 0 {
		record.FinalMs = record.finalMsOfFormat1()
	}
	return record.Target, nil
}

// Save stores t and adds the batch to its history. No update may have come between loading t and this one.
func (tx *Tx) Save(t *Target, batch Batch) error {
	t.series = slices.Clone(t.series) // a copy of t stays usable if the transaction fails
	tx.noteSave(t, batch)
	if err := tx.appendBatch(t, batch); err != nil {
		return err
	}
	if slices.ContainsFunc(t.series, series.needsSealing) && !slices.Contains(tx.toSeal, t.Name) {
		tx.toSeal = append(tx.toSeal, t.Name)
	}
	if at, found := slices.BinarySearch(tx.catalog.Targets, t.Name); !found {
		tx.catalog.Targets = slices.Insert(tx.catalog.Targets, at, t.Name)
		tx.catalogChanged = true
	}
	summary, err := json.Marshal(targetRecord{Target: t, Series: t.series, ImporterBytes: uint(len(t.Importer))})
	if err != nil {
		return err
	}
	return tx.put(tx.ledger, []byte(targetPrefix+t.Name), slices.Concat(summary, []byte("\n"), t.Importer, t.Recorder))
}
