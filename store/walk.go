package store

import (
	"bytes"
	"errors"
	"runtime/debug"

	"go.etcd.io/bbolt"

	"github.com/tokrec/tokrec/store/internal/boltfile"
	"github.com/tokrec/tokrec/store/internal/codec"
)

// errStopWalk is returned by a visitor that has found what it was looking for.
var errStopWalk = errors.New("stop the walk")

const missingBlock = "a block is missing"

// walk visits, in order, the blocks of a series that start before untilMs and have
// a key time from sinceMs on. A key time can be a little after its block's end.
// The block is reused, and points into the file. A block on the way that is
// damaged or missing ends the walk with a *Damage.
func (tx *Tx) walk(target string, s *series, sinceMs, untilMs int64, visit func(*codec.Block) error) error {
	return tx.walkSummaries(target, s, sinceMs, untilMs, nil, visit)
}

// walkTables is walk for a visitor that wants each block decoded.
func (tx *Tx) walkTables(target string, s *series, sinceMs, untilMs int64, visit func(*codec.Table) error) error {
	return tx.walk(target, s, sinceMs, untilMs, func(block *codec.Block) error {
		table, err := block.Table()
		if err != nil {
			return err
		}
		return visit(table)
	})
}

// walkSummaries is walk for a visitor that needs no rows of the blocks for which
// summaryIsEnough holds. Those blocks are not read if their summaries are stored apart.
func (tx *Tx) walkSummaries(
	target string, s *series, sinceMs, untilMs int64, summaryIsEnough func(*codec.Block) bool, visit func(*codec.Block) error,
) (err error) {
	if s.LastKeyMs < sinceMs {
		return nil
	}
	damage := s.damage(tx.file.path, target)
	damage.FromMs = max(sinceMs, 0)
	damage.UntilMs = s.LastKeyMs
	defer catchFault(debug.SetPanicOnFault(true), &err, damage)
	w := walker{tx: tx, series: s, sinceMs: max(sinceMs, 1), untilMs: untilMs, visit: visit, damage: damage}

	if s.SealedKeyMs >= w.sinceMs {
		if err := w.walkSealed(summaryIsEnough); err != nil || w.done {
			return err
		}
	}
	if s.LastKeyMs > s.SealedKeyMs {
		if err := w.walkBucket(tx.ledger, s.LastKeyMs, nil); err != nil || w.done {
			return err
		}
	}
	if w.reachedKeyMs != s.LastKeyMs {
		return w.fail(s.LastKeyMs, missingBlock)
	}
	return nil
}

type walker struct {
	tx               *Tx
	series           *series
	sinceMs, untilMs int64
	visit            func(*codec.Block) error

	block        codec.Block
	reachedKeyMs int64
	done         bool
	// damage always describes what a failure at this point would affect.
	damage *Damage
}

func (w *walker) fail(untilMs int64, cause string) error {
	w.damage.UntilMs = untilMs
	w.damage.Cause = cause
	return w.damage
}

func (w *walker) walkSealed(summaryIsEnough func(*codec.Block) bool) error {
	s := w.series
	sealed := w.tx.bolt.Bucket(s.prefix())
	if sealed == nil {
		return nil // the chain of key times will show its blocks as missing
	}
	if err := w.tx.checkTree(sealed, boltfile.Branches); err != nil {
		return w.fail(s.SealedKeyMs, unreadablePage)
	}
	if !s.HasSummaries {
		summaryIsEnough = nil
	}
	return w.walkBucket(sealed, s.SealedKeyMs, summaryIsEnough)
}

// walkBucket reads one bucket's blocks, by way of their summaries unless
// summaryIsEnough is nil. It stops at lastKeyMs without looking past it.
func (w *walker) walkBucket(bucket *bbolt.Bucket, lastKeyMs int64, summaryIsEnough func(*codec.Block) bool) error {
	firstKey := w.series.key(w.sinceMs)
	parse := w.block.Parse
	if summaryIsEnough != nil {
		firstKey = summaryKey(firstKey)
		parse = w.block.ParseSummary
	}
	prefix := firstKey[:seriesPrefixLength]

	cursor := bucket.Cursor()
	for key, value := cursor.Seek(firstKey); bytes.HasPrefix(key, prefix); key, value = cursor.Next() {
		keyMs := keyTimeMs(key)
		err := unwrapAndParse(key, value, parse)
		if err == nil && summaryIsEnough != nil && !summaryIsEnough(&w.block) {
			blockKey := w.series.key(keyMs)
			block := bucket.Get(blockKey)
			if block == nil {
				return w.fail(keyMs, missingBlock)
			}
			err = unwrapAndParse(blockKey, block, w.block.Parse)
		}
		if err != nil {
			if keyMs <= w.damage.FromMs || keyMs > lastKeyMs {
				keyMs = lastKeyMs // the key itself is damaged
			}
			return w.fail(keyMs, err.Error())
		}
		if err := w.visitBlock(keyMs); err != nil || w.done || keyMs >= lastKeyMs {
			return err
		}
	}
	return nil
}

func unwrapAndParse(key, value []byte, parse func([]byte) error) error {
	payload, err := codec.Unwrap(key, value)
	if err != nil {
		return err
	}
	return parse(payload)
}

// visitBlock checks that the current block follows the last one, and visits it if it starts in time.
func (w *walker) visitBlock(keyMs int64) error {
	previousKeyMs := w.block.PreviousKeyMs
	isFirst := w.reachedKeyMs == 0 && previousKeyMs < w.sinceMs
	if !isFirst && previousKeyMs != w.reachedKeyMs {
		return w.fail(max(previousKeyMs, w.damage.FromMs), missingBlock)
	}
	if err := w.tx.ctx.Err(); err != nil {
		return err
	}
	if w.block.StartMs < w.untilMs {
		if err := w.visit(&w.block); err != nil {
			return err
		}
	}
	w.reachedKeyMs = keyMs
	w.damage.FromMs = keyMs
	// Only intervals are strictly in order; a later event may reach far back.
	w.done = w.series.Kind == intervalSeries && w.block.EndMs >= w.untilMs
	return nil
}
