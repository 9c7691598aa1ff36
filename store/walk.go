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

// walk visits the blocks of a series that touch [sinceMs, untilMs), in order.
// The block is reused, and points into the file. A block on the way that is
// damaged or missing ends the walk with a *Damage.
func (tx *Tx) walk(target string, s *series, sinceMs, untilMs int64, visit func(*codec.Block) error) (err error) {
	if s.LastKeyMs < sinceMs {
		return nil
	}
	w := walker{series: s, sinceMs: max(sinceMs, 1), untilMs: untilMs, visit: visit, damage: s.damage(tx.file.path, target)}
	w.damage.FromMs, w.damage.UntilMs = max(sinceMs, 0), s.LastKeyMs
	defer catchFault(debug.SetPanicOnFault(true), &err, w.damage)

	if s.SealedKeyMs >= w.sinceMs {
		if sealed := tx.bolt.Bucket(s.prefix()); sealed != nil {
			if err := tx.checkTree(sealed, boltfile.Branches); err != nil {
				return w.fail(s.SealedKeyMs, "a page is unreadable")
			}
			if err := w.through(sealed, s.SealedKeyMs); err != nil || w.done {
				return err
			}
		}
	}
	if s.LastKeyMs > s.SealedKeyMs {
		if err := w.through(tx.ledger, s.LastKeyMs); err != nil || w.done {
			return err
		}
	}
	if w.reachedKeyMs != s.LastKeyMs {
		return w.fail(s.LastKeyMs, "a block is missing")
	}
	return nil
}

type walker struct {
	series           *series
	sinceMs, untilMs int64
	visit            func(*codec.Block) error

	block        codec.Block
	reachedKeyMs int64
	done         bool
	// damage always describes what a failure now would mean.
	damage *Damage
}

func (w *walker) fail(untilMs int64, cause string) error {
	w.damage.UntilMs, w.damage.Cause = untilMs, cause
	return w.damage
}

// through reads one bucket's blocks, and stops at lastKeyMs without looking past it.
func (w *walker) through(bucket *bbolt.Bucket, lastKeyMs int64) error {
	prefix, cursor := w.series.prefix(), bucket.Cursor()
	for key, value := cursor.Seek(w.series.key(w.sinceMs)); bytes.HasPrefix(key, prefix); key, value = cursor.Next() {
		_, keyMs, _ := parseBlockKey(key)
		payload, err := codec.Unwrap(key, value)
		if err == nil {
			err = w.block.Parse(payload)
		}
		if err != nil {
			if keyMs <= w.damage.FromMs || keyMs > lastKeyMs {
				keyMs = lastKeyMs // the key itself is damaged
			}
			return w.fail(keyMs, err.Error())
		}
		if previous := w.block.PreviousKeyMs; previous != w.reachedKeyMs && (w.reachedKeyMs != 0 || previous >= w.sinceMs) {
			return w.fail(max(previous, w.damage.FromMs), "a block is missing")
		}
		if w.block.StartMs < w.untilMs && w.block.EndMs >= w.sinceMs {
			if err := w.visit(&w.block); err != nil {
				return err
			}
		}
		w.reachedKeyMs, w.damage.FromMs = keyMs, keyMs
		// Only intervals are strictly in order; a later event may reach far back.
		w.done = w.series.Kind == intervalSeries && w.block.EndMs >= w.untilMs
		if w.done || keyMs >= lastKeyMs {
			break
		}
	}
	return nil
}

func (tx *Tx) walkTables(target string, s *series, sinceMs, untilMs int64, visit func(*codec.Table) error) error {
	return tx.walk(target, s, sinceMs, untilMs, func(block *codec.Block) error {
		table, err := block.Table()
		if err != nil {
			return err
		}
		return visit(table)
	})
}
