package store

import (
	"math"
	"runtime/debug"
	"slices"
	"strings"

	"go.etcd.io/bbolt"

	"github.com/tokrec/tokrec/store/internal/boltfile"
	"github.com/tokrec/tokrec/store/internal/codec"
)

const (
	// openBlockRows bounds what a tick decodes and writes again.
	openBlockRows = 32
	// Open blocks are sealed into one when they reach either size: large enough to
	// waste little of bbolt's pages, small enough to decode at a window's edges.
	sealedRows  = 2048
	sealedBytes = 64 << 10
	// An import's blocks of intervals can be longer, because they are never open. bbolt
	// pads every two blocks to whole pages, and this saves 2.6% of a file that has few columns.
	importedRows = 3072
	// Events are few, and every query decodes their block.
	sealedEventRows = 128
)

func (s *series) rowsPerBlock() int {
	if s.Kind == eventSeries {
		return sealedEventRows
	}
	return sealedRows
}

func (s series) needsSealing() bool {
	return s.OpenRows >= s.rowsPerBlock() || s.OpenBytes >= sealedBytes
}

// storedModel returns a model's name as JSON keeps it.
func storedModel(model string) string { return strings.ToValidUTF8(model, "\uFFFD") }

// appendBatch adds a batch's records to t's series.
func (tx *Tx) appendBatch(t *Target, batch Batch) error {
	add := func(kind seriesKind, model string, table *codec.Table) error {
		s := t.seriesFor(seriesName{kind, storedModel(model), batch.Imported})
		if batch.Imported {
			return tx.appendImported(t.Name, s, table)
		}
		if tx.hasUnreadablePages() && !tx.canAppend(s) {
			s = tx.continueElsewhere(t, s.seriesName)
		}
		return tx.appendOpen(t.Name, s, table)
	}
	maxIntervals := sealedRows
	if batch.Imported {
		maxIntervals = importedRows
	}
	for _, intervals := range groupByModel(batch.Intervals) {
		for table := range intervalTables(intervals, maxIntervals) {
			if err := add(intervalSeries, intervals[0].Model, table); err != nil {
				return err
			}
		}
	}
	for run := range slices.Chunk(batch.Attempts, sealedRows) {
		if err := add(attemptSeries, "", recordTable(run, (*Attempt).cells)); err != nil {
			return err
		}
	}
	for run := range slices.Chunk(batch.Events, sealedEventRows) {
		if err := add(eventSeries, "", recordTable(run, (*Event).cells)); err != nil {
			return err
		}
	}
	for run := range slices.Chunk(batch.Probes, sealedRows) {
		if err := add(probeSeries, "", recordTable(run, (*Probe).cells)); err != nil {
			return err
		}
	}
	for run := range slices.Chunk(batch.weights, sealedRows) {
		if err := add(weightSeries, "", recordTable(run, (*Weight).cells)); err != nil {
			return err
		}
	}
	return nil
}

// canAppend reports whether the page that would take a series' next block is readable.
func (tx *Tx) canAppend(s *series) bool {
	look := func() (err error) {
		defer catchFault(debug.SetPanicOnFault(true), &err, &Damage{})
		tx.ledger.Get(s.key(math.MaxInt64))
		return nil
	}
	return look() == nil
}

// continueElsewhere begins a second series of a name, whose keys fall in a
// readable page, so that recording goes on. The first stays for a salvage.
func (tx *Tx) continueElsewhere(t *Target, name seriesName) *series {
	// One lost page may be the place for nearly all IDs, but not for both the lowest and the highest.
	s := t.newSeries(name)
	for _, id := range []uint64{s.ID, s.ID >> 24, ^(s.ID >> 24)} {
		s.ID = id
		if tx.canAppend(&s) {
			break
		}
	}
	t.series = append(t.series, s)
	return &t.series[len(t.series)-1]
}

// appendOpen adds rows to the series' last open block, or begins another.
func (tx *Tx) appendOpen(target string, s *series, rows *codec.Table) error {
	s.OpenRows += rows.Rows()
	rows, removedBytes, err := tx.joinLastBlock(tx.ledger, s, rows, openBlockRows)
	if err != nil {
		return err
	}
	block, _ := s.encodeNext(target, rows)
	s.OpenBytes += len(block) - removedBytes
	return tx.put(tx.ledger, s.key(s.LastKeyMs), block)
}

// appendImported adds rows to the series' last sealed block, or begins another.
// An import has no open blocks, so that a large one is written only once.
func (tx *Tx) appendImported(target string, s *series, rows *codec.Table) error {
	bucket, err := tx.sealedBucket(s)
	if err != nil {
		return err
	}
	if rows.Rows() < s.rowsPerBlock() {
		rows, _, err = tx.joinLastBlock(bucket, s, rows, s.rowsPerBlock())
		if err != nil {
			return err
		}
	}
	return tx.appendSealed(target, s, rows)
}

// joinLastBlock takes the series' last block out of the bucket and returns its
// rows joined with the new ones, and its size. If that block has fullRows or
// other columns, it stays, and the new rows come back alone. So does a damaged
// block: it is left for a salvage, and recording goes on behind it.
func (tx *Tx) joinLastBlock(bucket *bbolt.Bucket, s *series, rows *codec.Table, fullRows int) (*codec.Table, int, error) {
	key := s.key(s.LastKeyMs)
	block, size, readable := readBlock(bucket, key)
	if !readable || block.Rows >= fullRows || size >= sealedBytes {
		return rows, 0, nil
	}
	if joined, err := block.Table(); err == nil && joined.Join(rows) {
		s.LastKeyMs = block.PreviousKeyMs
		return joined, size, tx.deleteBlock(bucket, key)
	}
	return rows, 0, nil
}

// readBlock parses the block under a key. A fault in bbolt counts as an unreadable block.
func readBlock(bucket *bbolt.Bucket, key []byte) (block codec.Block, size int, readable bool) {
	var fault error
	defer catchFault(debug.SetPanicOnFault(true), &fault, &Damage{})
	payload, err := codec.Unwrap(key, bucket.Get(key))
	readable = err == nil && block.Parse(payload) == nil
	return block, len(payload), readable
}

// appendSealed adds a block to a series that has no open ones.
func (tx *Tx) appendSealed(target string, s *series, rows *codec.Table) error {
	bucket, err := tx.sealedBucket(s)
	if err != nil {
		return err
	}
	block, summary := s.encodeNext(target, rows)
	s.SealedKeyMs = s.LastKeyMs
	key := s.key(s.LastKeyMs)
	if s.HasSummaries {
		if err := tx.put(bucket, summaryKey(key), summary); err != nil {
			return err
		}
	}
	return tx.put(bucket, key, block)
}

// sealedBucket returns the series' own bucket, ready to be written.
func (tx *Tx) sealedBucket(s *series) (*bbolt.Bucket, error) {
	bucket, err := tx.bolt.CreateBucketIfNotExists(s.prefix())
	if err != nil {
		return nil, err
	}
	bucket.FillPercent = 1 // blocks are only added at the end, so no room need be left between them
	return bucket, tx.checkTree(bucket, boltfile.Branches)
}

// encodeNext encodes rows as the series' next block, and makes that block's key time the last.
func (s *series) encodeNext(target string, rows *codec.Table) (block, summary []byte) {
	link := codec.Link{PreviousKeyMs: s.LastKeyMs, Label: s.label(target)}
	s.LastKeyMs = max(slices.Max(rows.EndsMs), s.LastKeyMs+1)
	return codec.Encode(link, rows)
}
