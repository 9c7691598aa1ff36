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
	// Events are few, and every query decodes their block.
	sealedEventRows = 128
)

func (s *series) rowsPerBlock() int {
	if s.Kind == eventSeries {
		return sealedEventRows
	}
	return sealedRows
}

func (s series) isRipe() bool {
	return s.OpenRows >= s.rowsPerBlock() || s.OpenBytes >= sealedBytes
}

func (tx *Tx) appendBatch(t *Target, batch Batch) error {
	add := func(kind seriesKind, model string, table *codec.Table) error {
		s := t.seriesFor(seriesName{kind, strings.ToValidUTF8(model, "\uFFFD"), batch.Imported}) // as JSON keeps it
		if batch.Imported {
			return tx.appendSealed(t.Name, s, table)
		}
		if tx.hasHoles() && !tx.canAppend(s) {
			s = tx.continueElsewhere(t, s.seriesName)
		}
		return tx.appendOpen(t.Name, s, table)
	}
	for rest := batch.Intervals; len(rest) > 0; {
		run := rest[:sameShapeLength(rest[:min(len(rest), sealedRows)])]
		if err := add(intervalSeries, run[0].Model, intervalTable(run)); err != nil {
			return err
		}
		rest = rest[len(run):]
	}
	for run := range slices.Chunk(batch.Attempts, sealedRows) {
		if err := add(attemptSeries, "", tableOf(run, (*Attempt).cells)); err != nil {
			return err
		}
	}
	for run := range slices.Chunk(batch.Events, sealedEventRows) {
		if err := add(eventSeries, "", tableOf(run, (*Event).cells)); err != nil {
			return err
		}
	}
	for run := range slices.Chunk(batch.Probes, sealedRows) {
		if err := add(probeSeries, "", tableOf(run, (*Probe).cells)); err != nil {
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

// continueElsewhere begins a second series of a name, so that recording goes
// on. The first stays for a salvage.
func (tx *Tx) continueElsewhere(t *Target, name seriesName) *series {
	// One lost page may be the place for nearly all IDs, but not for both the lowest and the highest.
	s := newSeries(name)
	for _, id := range []uint64{s.ID, s.ID >> 24, ^(s.ID >> 24)} {
		if s.ID = id; tx.canAppend(&s) {
			break
		}
	}
	t.series = append(t.series, s)
	return &t.series[len(t.series)-1]
}

// appendOpen adds rows to the series' last open block, or begins another.
func (tx *Tx) appendOpen(target string, s *series, rows *codec.Table) error {
	s.OpenRows += rows.Rows()
	previousKeyMs := s.LastKeyMs
	// A damaged last block is left for a salvage, and recording goes on behind it.
	if last, link, size, err := tx.lastOpenBlock(s); err == nil && last.Rows() < openBlockRows && last.Join(rows) {
		if err := tx.ledger.Delete(s.key(s.LastKeyMs)); err != nil {
			return err
		}
		rows, previousKeyMs = last, link.PreviousKeyMs
		s.OpenBytes -= size
	}
	size, err := tx.putBlock(tx.ledger, target, s, previousKeyMs, rows)
	s.OpenBytes += size
	return err
}

func (tx *Tx) lastOpenBlock(s *series) (_ *codec.Table, _ codec.Link, size int, err error) {
	defer catchFault(debug.SetPanicOnFault(true), &err, &Damage{})
	key := s.key(s.LastKeyMs)
	payload, err := codec.Unwrap(key, tx.ledger.Get(key))
	if err != nil {
		return nil, codec.Link{}, 0, err
	}
	var block codec.Block
	if err := block.Parse(payload); err != nil {
		return nil, codec.Link{}, 0, err
	}
	table, err := block.Table()
	return table, block.Link, len(payload), err
}

// appendSealed adds a block to a series that has no open ones.
func (tx *Tx) appendSealed(target string, s *series, rows *codec.Table) error {
	bucket, err := tx.bolt.CreateBucketIfNotExists(s.prefix())
	if err != nil {
		return err
	}
	if err := tx.checkTree(bucket, boltfile.Branches); err != nil {
		return err
	}
	bucket.FillPercent = 1
	_, err = tx.putBlock(bucket, target, s, s.LastKeyMs, rows)
	s.SealedKeyMs = s.LastKeyMs
	return err
}

func (tx *Tx) putBlock(bucket *bbolt.Bucket, target string, s *series, previousKeyMs int64, rows *codec.Table) (size int, err error) {
	payload := codec.AppendBlock(nil, codec.Link{PreviousKeyMs: previousKeyMs, Label: s.label(target)}, rows)
	s.LastKeyMs = max(slices.Max(rows.EndsMs), previousKeyMs+1)
	return len(payload), tx.put(bucket, s.key(s.LastKeyMs), payload)
}

// seal repacks a target's ripe open blocks into sealed ones.
func (tx *Tx) seal(name string) error {
	t, err := tx.Target(name)
	if err != nil {
		return err
	}
	for i := range t.series {
		s := &t.series[i]
		if !s.isRipe() {
			continue
		}
		open := *s
		s.LastKeyMs, s.OpenRows, s.OpenBytes = s.SealedKeyMs, 0, 0
		out := packer{tx: tx, target: name, series: s}
		if err := tx.walkTables(name, &open, open.SealedKeyMs+1, math.MaxInt64, out.add); err != nil {
			return err
		}
		if err := out.flush(); err != nil {
			return err
		}
		if err := tx.deleteOpenBlocks(&open); err != nil {
			return err
		}
	}
	return tx.Save(t, Batch{})
}

// packer joins small tables into sealed blocks.
type packer struct {
	tx      *Tx
	target  string
	series  *series
	pending *codec.Table
}

func (p *packer) add(rows *codec.Table) error {
	if rows.Rows() == 0 {
		return nil
	}
	// The slack lets the open block that tipped the scale join the others.
	if p.pending != nil && p.pending.Rows()+rows.Rows() < p.series.rowsPerBlock()+2*openBlockRows && p.pending.Join(rows) {
		return nil
	}
	err := p.flush()
	p.pending = rows
	return err
}

func (p *packer) flush() error {
	rows := p.pending
	if p.pending = nil; rows == nil {
		return nil
	}
	return p.tx.appendSealed(p.target, p.series, rows)
}
