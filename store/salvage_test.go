package store

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/tokrec/tokrec/store/internal/boltfile"
)

// tamper changes a ledger behind the store's back.
func tamper(t *testing.T, db DB, change func(*bbolt.Tx) error) {
	bolt, err := bbolt.Open(db.Path, 0o600, db.boltOptions())
	must(t, err)
	must(t, errors.Join(bolt.Update(change), bolt.Close()))
}

func salvage(t *testing.T, db DB) (DB, []string) {
	t.Helper()
	saved := DB{Path: t.TempDir() + "/saved.db", Scratch: true}
	findings, err := db.Salvage(background, saved.Path)
	must(t, errors.Join(err, checkInvariants(saved)))
	var losses []string
	for _, damage := range findings.Damage {
		losses = append(losses, damage.String())
	}
	return saved, losses
}

// spoil flips a bit in every copy of some bytes.
func spoil(t *testing.T, db DB, text []byte) {
	raw := readFile(t, db)
	spoilt := bytes.Clone(text)
	spoilt[len(text)-1] ^= 1
	if !bytes.Contains(raw, text) {
		t.Fatalf("the file does not hold %q", text)
	}
	must(t, os.WriteFile(db.Path, bytes.ReplaceAll(raw, text, spoilt), 0o600))
}

func TestMissingBlockShows(t *testing.T) {
	intervals := ticksFrom(epochMs, 3*sealedRows+3*openBlockRows)
	// Blocks end after these rows: three sealed ones, then three open ones.
	ends := []int{0, sealedRows, 2 * sealedRows, 3 * sealedRows, 3*sealedRows + 32, 3*sealedRows + 64, 3*sealedRows + 96}
	for lost := 1; lost < len(ends); lost++ {
		db := createIn(t, t.TempDir())
		for i := 1; i < len(ends); i++ {
			must(t, appendTo(db, "a", Batch{Intervals: intervals[ends[i-1]:ends[i]]}))
		}
		target, _ := loadTarget(t, db, "a")
		s, untilMs := &target.series[0], intervals[ends[lost]-1].EndMs
		tamper(t, db, func(tx *bbolt.Tx) error {
			key, sealed := s.key(untilMs), tx.Bucket(s.prefix())
			return errors.Join(sealed.Delete(key), sealed.Delete(summaryKey(key)), tx.Bucket([]byte(ledgerBucket)).Delete(key))
		})

		for _, sinceMs := range []int64{0, untilMs - 1} {
			_, err := generatedAfter(db, "a", sinceMs)
			if damage, ok := errors.AsType[*Damage](err); !ok || damage.Cause != "a block is missing" || damage.UntilMs != untilMs {
				t.Errorf("without block %d, a scan from %d gives %v", lost, sinceMs, err)
			}
		}
		if got, err := generatedAfter(db, "a", untilMs); err != nil || got != sumGenerated(intervals[ends[lost]:]) {
			t.Errorf("without block %d, a later window gives %d, %v", lost, got, err)
		}
	}
}

func TestSalvageNamesTheLostDays(t *testing.T) {
	db, intervals := createIn(t, t.TempDir()), ticksFrom(epochMs, 3*importedRows)
	must(t, appendTo(db, "a", Batch{Imported: true, Intervals: intervals}))
	target, _ := loadTarget(t, db, "a")
	spoil(t, db, target.series[0].key(intervals[2*importedRows-1].EndMs))

	const want = "target a, usage of m from 2026-01-11 to 2026-01-22: unreadable"
	saved, losses := salvage(t, db)
	if len(losses) != 1 || losses[0] != want {
		t.Errorf("lost %q", losses)
	}
	if findings, err := db.Check(background); err != nil || len(findings.Damage) != 1 || findings.Damage[0].String() != want {
		t.Errorf("check found %v, %v", findings.Damage, err)
	}
	wantGenerated(t, saved, "a", sumGenerated(intervals)-sumGenerated(intervals[importedRows:2*importedRows]))
	uncovered := Event{Kind: Uncovered, FromMs: intervals[importedRows].StartMs, UntilMs: intervals[2*importedRows].StartMs}
	if _, events := loadTarget(t, saved, "a"); len(events) != 1 || events[0] != uncovered {
		t.Errorf("events are %+v", events)
	}
}

func TestSalvageWithoutTheTargetsRecord(t *testing.T) {
	db, intervals := createIn(t, t.TempDir()), ticksFrom(epochMs, 40)
	for i := range intervals {
		must(t, appendTo(db, "a", Batch{Intervals: intervals[i : i+1]}))
	}
	spoil(t, db, []byte("state at"))
	saved, losses := salvage(t, db)
	wantGenerated(t, saved, "a", sumGenerated(intervals))
	if len(losses) != 1 || !strings.Contains(losses[0], "its next reading is an opening balance") {
		t.Errorf("lost %q", losses)
	}
}

// A writer that is killed, or finds the disk full, leaves pages that no header names.
func TestSalvageLeavesOutWhatWasNeverCommitted(t *testing.T) {
	intervals := ticksFrom(epochMs, 12)
	for name, doomed := range map[string]func(*Tx, *Target) error{
		"an import": func(tx *Tx, _ *Target) error {
			return saveWithSpan(tx, &Target{Name: "b"}, Batch{Imported: true, Intervals: ticksFrom(importEpochMs, 8*sealedRows)})
		},
		"a tick": func(tx *Tx, target *Target) error {
			return saveWithSpan(tx, target, Batch{Intervals: ticksFrom(intervals[10].StartMs, sealedRows-20)})
		},
		"a deletion":    (*Tx).Delete,
		"a replacement": dropping(intervals[5].StartMs, intervals[8].EndMs),
	} {
		t.Run(name, func(t *testing.T) {
			db := newDB(t)
			must(t, appendTo(db, "a", Batch{Intervals: intervals[:10]}))
			headers := readFile(t, db)[:2*boltfile.PageSize]
			must(t, editTarget(db, "a", doomed))
			must(t, os.WriteFile(db.Path, append(headers, readFile(t, db)[len(headers):]...), 0o600))

			for count := 10; count < len(intervals); count++ {
				saved, losses := salvage(t, db)
				wantGenerated(t, saved, "a", sumGenerated(intervals[:count]))
				wantGenerated(t, saved, "b", 0)
				if len(losses) > 0 {
					t.Errorf("lost %q", losses)
				}
				must(t, appendTo(db, "a", Batch{Intervals: intervals[count : count+1]}))
			}
		})
	}
}

// Events are rare, so the page that takes the next one may hold nothing but old days.
func TestRecordingStepsAroundALostPage(t *testing.T) {
	db, intervals := createIn(t, t.TempDir()), ticksFrom(epochMs, 900)
	for row := 0; row < 896; row += openBlockRows {
		batch := Batch{Intervals: intervals[row : row+openBlockRows]}
		if row == 0 {
			batch.Events = []Event{{Kind: Restart, FromMs: epochMs, UntilMs: epochMs}}
		}
		must(t, appendTo(db, "a", batch))
	}
	sound, tried := readFile(t, db), 0
	for at := 2 * boltfile.PageSize; at < len(sound); at += boltfile.PageSize {
		holds := func(text string) bool { return bytes.Contains(sound[at:][:boltfile.PageSize], []byte(text)) }
		if !holds("live\x00a") || holds(`"series"`) || holds(`"format"`) {
			continue
		}
		tried++
		raw := bytes.Clone(sound)
		clear(raw[at:][:boltfile.PageSize])
		must(t, os.WriteFile(db.Path, raw, 0o600))
		for _, i := range intervals[896:] {
			must(t, appendTo(db, "a", Batch{Intervals: []Interval{i}, Events: []Event{{Kind: Restart, FromMs: i.EndMs, UntilMs: i.EndMs}}}))
		}
		saved, _ := salvage(t, db)
		if got, err := generatedAfter(saved, "a", intervals[896].StartMs); err != nil || got != sumGenerated(intervals[896:]) {
			t.Errorf("without page %d, the ticks since hold %d, %v", at/boltfile.PageSize, got, err)
		}
	}
	if tried == 0 {
		t.Error("no page holds only blocks")
	}
}

// A block and its summary are checked apart, so damage to one fails only the scans that read it.
func TestBlockAndSummaryAreDamagedApart(t *testing.T) {
	intervals := ticksFrom(epochMs, 3*importedRows)
	for _, inSummary := range []bool{false, true} {
		db := createIn(t, t.TempDir())
		must(t, appendTo(db, "a", Batch{Imported: true, Intervals: intervals}))
		target, _ := loadTarget(t, db, "a")
		s := &target.series[0]
		key := s.key(intervals[2*importedRows-1].EndMs)
		if inSummary {
			key = summaryKey(key)
		}
		tamper(t, db, func(tx *bbolt.Tx) error {
			value := bytes.Clone(tx.Bucket(s.prefix()).Get(key))
			value[len(value)-9] ^= 1
			return tx.Bucket(s.prefix()).Put(key, value)
		})

		total, err := generatedAfter(db, "a", 0)
		if inSummary != (err != nil) || err == nil && total != sumGenerated(intervals) {
			t.Errorf("inSummary is %t, and the total is %d, %v", inSummary, total, err)
		}
		_, err = generatedAfter(db, "a", intervals[importedRows+5].EndMs)
		wantError(t, err, "a checksum does not match")
		if findings, err := db.Check(background); err != nil || len(findings.Damage) != 1 {
			t.Errorf("inSummary is %t, and check found %v, %v", inSummary, findings.Damage, err)
		}
	}
}

// replaceOnes sets the generated tokens of the live intervals in a range to 1, in the file and in intervals.
func replaceOnes(t *testing.T, db DB, intervals []Interval) {
	setOnes := func(rows []Interval) []Interval {
		for n := range rows {
			rows[n].Values[GenerationTokens] = 1
		}
		return rows
	}
	must(t, editTarget(db, "a", func(tx *Tx, target *Target) error {
		err := tx.EditIntervals(target, through(intervals[0].StartMs+1, intervals[len(intervals)-1].EndMs-1), setOnes)
		return errors.Join(err, tx.Save(target, Batch{}))
	}))
	setOnes(intervals)
}

// replacedLedger has two sealed blocks and a tail, in which an edit has changed some rows.
func replacedLedger(t *testing.T) (DB, []Interval) {
	db, intervals := createIn(t, t.TempDir()), ticksFrom(epochMs, 2*sealedRows+50)
	must(t, appendTo(db, "a", Batch{Intervals: intervals[:2*sealedRows]}))
	must(t, appendTo(db, "a", Batch{Intervals: intervals[2*sealedRows:]}))
	outdated := readFile(t, db)
	replaceOnes(t, db, intervals[len(intervals)-12:])
	// Whatever bbolt has reused since, every outdated envelope is there to be found.
	must(t, os.WriteFile(db.Path, append(readFile(t, db), outdated...), 0o600))
	return db, intervals
}

func TestSalvageNeverBringsBackWhatWasReplaced(t *testing.T) {
	db, intervals := replacedLedger(t)
	saved, losses := salvage(t, db)
	wantGenerated(t, saved, "a", sumGenerated(intervals))
	if len(losses) > 0 {
		t.Errorf("a sound file lost %q", losses)
	}

	db, intervals = replacedLedger(t)
	target, _ := loadTarget(t, db, "a")
	spoil(t, db, target.series[1].label("a"))
	saved, losses = salvage(t, db)
	wantGenerated(t, saved, "a", sumGenerated(intervals[:2*sealedRows]))
	if len(losses) != 1 || !strings.Contains(losses[0], "usage of m on 2026-01-15") {
		t.Errorf("without the new block, it lost %q", losses)
	}

	for _, spoilt := range []string{`"after_key_ms"`, "state at"} {
		db, intervals = replacedLedger(t)
		spoil(t, db, []byte(spoilt))
		saved, _ = salvage(t, db)
		wantGenerated(t, saved, "a", sumGenerated(intervals))
		if target, _ := loadTarget(t, saved, "a"); len(target.Recorder) > 0 || target.FinalMs != target.Live.LastReadingMs {
			t.Errorf("without %s, the record is %+v", spoilt, target)
		}
	}
}

func TestSalvageWithoutRecordsTellsImportsApart(t *testing.T) {
	first, second := ticksFrom(importEpochMs, 5), ticksFrom(importEpochMs+dayMs, 5)
	for n := range second {
		second[n].Model = "other"
	}
	for _, replaced := range []bool{false, true} {
		db := createIn(t, t.TempDir())
		must(t, appendTo(db, "a", Batch{Imported: true, Intervals: first}))
		outdated := readFile(t, db)
		want := sumGenerated(first) + sumGenerated(second)
		must(t, editTarget(db, "a", func(tx *Tx, target *Target) error {
			if replaced {
				want = sumGenerated(second)
				must(t, tx.DropImported(target))
			}
			return saveWithSpan(tx, target, Batch{Imported: true, Intervals: second})
		}))
		must(t, os.WriteFile(db.Path, append(readFile(t, db), outdated...), 0o600))
		spoil(t, db, []byte("state at"))
		saved, _ := salvage(t, db)
		wantGenerated(t, saved, "a", want)
	}
}
