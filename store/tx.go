package store

import (
	"context"
	"encoding/json"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/tokrec/tokrec/store/internal/boltfile"
	"github.com/tokrec/tokrec/store/internal/codec"
)

// formatVersion is the format that this release writes. It reads all earlier ones.
const formatVersion = 3

// All that a tick touches is in one bucket: the catalog, the targets and the open blocks.
const (
	ledgerBucket = "ledger"
	catalogKey   = "catalog"
	targetPrefix = "t"
)

// catalog lists the targets, so that a missing one is noticed.
type catalog struct {
	Format  int      `json:"format"`
	Targets []string `json:"targets"`
	// Closed lists the closed months, oldest first.
	Closed []monthEntry `json:"closed,omitempty"`
	// Closings counts the records of [Tx.Closings].
	Closings int `json:"closings,omitempty"`
}

// Tx is a transaction. It is valid only in the function that was given it.
type Tx struct {
	// ctx stops the transaction's reads.
	ctx    context.Context
	file   *file
	bolt   *bbolt.Tx
	ledger *bbolt.Bucket

	catalog        catalog
	catalogChanged bool
	guard          monthGuard
	// toSeal names the targets that have enough open blocks to seal.
	toSeal []string
}

// begin checks the file's structure and reads the catalog, or sets up a new file.
func (tx *Tx) begin() (err error) {
	if tx.file.isNew() {
		tx.ledger, err = tx.bolt.CreateBucket([]byte(ledgerBucket))
		tx.catalogChanged = true
		tx.guard = newMonthGuard(nil)
		return err
	}
	depth := tx.file.depth
	tx.file.depth = boltfile.Branches // once is enough for one opening of the file
	if err := tx.checkTree(tx.bolt.Cursor().Bucket(), depth); err != nil {
		return err
	}
	tx.ledger = tx.bolt.Bucket([]byte(ledgerBucket))
	if tx.ledger == nil {
		return errForeign(tx.file.path)
	}
	if err := tx.checkTree(tx.ledger, depth); err != nil {
		return err
	}
	if tx.hasUnreadablePages() {
		tx.ledger.FillPercent = 0 // or bbolt would merge a small page with its unreadable neighbour
	}
	return tx.loadCatalog()
}

func (tx *Tx) loadCatalog() error {
	payload, err := codec.Unwrap([]byte(catalogKey), tx.ledger.Get([]byte(catalogKey)))
	if err == nil {
		err = json.Unmarshal(payload, &tx.catalog)
	}
	// A newer catalog may not fit this one's types, so its format is looked at before the error.
	if tx.catalog.Format > formatVersion {
		return errNewer(tx.file.path, tx.catalog.Format)
	}
	if err != nil {
		return &Damage{Path: tx.file.path, Cause: "its list of targets is unreadable"}
	}
	tx.guard = newMonthGuard(tx.catalog.Closed)
	return nil
}

func (tx *Tx) checkTree(bucket *bbolt.Bucket, depth boltfile.Depth) error {
	if tx.file.isNew() {
		return nil
	}
	if err := tx.file.pages.CheckTree(uint64(bucket.Root()), depth); err != nil {
		return &Damage{Path: tx.file.path, Cause: err.Error()}
	}
	return nil
}

// hasUnreadablePages reports whether a writer has to step around unreadable pages.
func (tx *Tx) hasUnreadablePages() bool { return !tx.file.isNew() && tx.file.pages.HasUnreadablePages }

// saveCatalog ends every write. It raises an older file's format in the same
// transaction, so that no older release can misread what was written.
func (tx *Tx) saveCatalog() error {
	if !tx.catalogChanged && tx.catalog.Format == formatVersion {
		return nil
	}
	tx.catalog.Format = formatVersion
	payload, err := json.Marshal(tx.catalog)
	if err != nil {
		return err
	}
	return tx.put(tx.ledger, []byte(catalogKey), payload)
}

func (tx *Tx) put(bucket *bbolt.Bucket, key, payload []byte) error {
	return bucket.Put(key, codec.Envelope{Key: key, Serial: uint64(tx.bolt.ID()), Payload: payload}.Encode())
}

// ViewCommitted runs read in a second transaction, which sees the ledger as it
// was when tx began. Another goroutine may call it if tx is one of [DB.View].
func (tx *Tx) ViewCommitted(read func(*Tx) error) error {
	own := *tx.file
	return own.view(read)
}

// Names returns the targets' names, sorted.
func (tx *Tx) Names() []string {
	return slices.DeleteFunc(slices.Clone(tx.catalog.Targets), func(name string) bool { return name == weightsName })
}

// Has reports whether the ledger holds a target.
func (tx *Tx) Has(name string) bool {
	_, found := slices.BinarySearch(tx.catalog.Targets, name)
	return found
}
