package store

import (
	"cmp"
	"slices"
	"time"
)

// losses lists all that the scan could not recover.
func (scan *salvageScan) losses() (losses []*Damage) {
	for _, month := range scan.catalog.Closed {
		if !scan.hasMonth(month.Name) {
			losses = append(losses, monthDamage(scan.path, month.Name))
		}
	}
	if len(scan.closings) < scan.catalog.Closings {
		losses = append(losses, closingDamage(scan.path))
	}
	for _, name := range scan.catalog.Targets {
		if scan.target(name) == nil {
			losses = append(losses, &Damage{Path: scan.path, Target: name, Part: "its whole history", Cause: "unreadable"})
		}
	}
	for _, t := range scan.targets {
		if t.outdated {
			losses = append(losses, &Damage{
				Path: scan.path, Target: t.Name, Part: targetRecordPart,
				Cause: "unreadable, so its latest records may be lost and its next reading is an opening balance",
			})
		} else if t.isBeingRecorded() && t.Name != weightsName && t.serial < scan.serial {
			losses = append(losses, &Damage{
				Path: scan.path, Target: t.Name, Part: "any ticks after " + time.UnixMilli(t.Live.LastAttemptMs).UTC().Format(time.RFC3339),
				Cause: "unreadable, but the next tick counts on from that time",
			})
		}
		for i := range t.series {
			losses = append(losses, scan.gaps(t, &t.series[i])...)
		}
	}
	return losses
}

// gaps returns the ranges of time of a series that no intact block holds.
func (scan *salvageScan) gaps(t *recoveredTarget, s *series) (gaps []*Damage) {
	span := t.Live
	if s.Imported {
		span = t.Imported
	}
	firstMs := cmp.Or(s.AfterKeyMs, span.FirstAttemptMs)
	var reachedKeyMs int64
	end := foundBlock{previousKeyMs: s.LastKeyMs}
	for _, block := range append(slices.Clip(scan.blocks[s.ID]), end) {
		if block.previousKeyMs > reachedKeyMs {
			gap := s.damage(scan.path, t.Name)
			gap.FromMs = min(cmp.Or(reachedKeyMs, firstMs), block.previousKeyMs)
			gap.UntilMs = block.previousKeyMs
			gap.Cause = "unreadable"
			gaps = append(gaps, gap)
		}
		reachedKeyMs = block.keyMs
	}
	return gaps
}
