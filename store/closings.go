package store

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/tokrec/tokrec/store/internal/codec"
)

// closingKey returns the key, in the months' bucket, of the nth record of the history of closings.
func closingKey(nth int) []byte { return []byte("h" + strconv.Itoa(nth)) }

func closingDamage(path string) *Damage {
	return &Damage{Path: path, Cause: "an entry in the history of closed months is unreadable"}
}

// Closings returns a record of each time that a month was closed or reopened, oldest
// first. The records are the query package's; the store does not look inside.
func (tx *Tx) Closings() (records [][]byte, _ error) {
	for nth := range tx.catalog.Closings {
		record, err := tx.getFromMonths(closingKey(nth), closingDamage(tx.file.path))
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

// AppendClosings adds records to those of [Tx.Closings].
func (tx *Tx) AppendClosings(records ...[]byte) error {
	for _, record := range records {
		bucket, err := tx.writableMonths()
		if err != nil {
			return err
		}
		if err := tx.put(bucket, closingKey(tx.catalog.Closings), record); err != nil {
			return err
		}
		tx.catalog.Closings++
		tx.catalogChanged = true
	}
	return nil
}

// addClosings keeps the records of closings that the catalog counts. The envelopes are newest first.
func (scan *salvageScan) addClosings(envelopes []codec.Envelope) {
	for nth := range scan.catalog.Closings {
		key := closingKey(nth)
		if at := slices.IndexFunc(envelopes, func(e codec.Envelope) bool { return bytes.Equal(e.Key, key) }); at >= 0 {
			scan.closings = append(scan.closings, envelopes[at].Payload)
		}
	}
}
