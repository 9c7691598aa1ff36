package store

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"math"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func scanAll(t *testing.T, db DB, name string, scan Scan) (got []Interval) {
	scan.CutsMs = []int64{0, math.MaxInt64}
	target, _ := loadTarget(t, db, name)
	must(t, db.View(background, func(tx *Tx) error {
		return tx.Scan(target, scan, func(i *Interval) { got = append(got, cloneIntervals([]Interval{*i})...) })
	}))
	return got
}

func TestHistogramSumMayBeUnknown(t *testing.T) {
	db, intervals := newDB(t), ticksFrom(epochMs, 5)
	want := []int64{7, Unknown, Unknown, 0, 0}
	for n := range intervals {
		intervals[n].Histograms = []Histogram{{Queue, []int64{1e9}, []int64{1, 0}, want[n]}}
		must(t, appendTo(db, "a", Batch{Intervals: intervals[n : n+1]}))
	}
	sums := func(intervals []Interval) (sumsMs []int64) {
		for _, i := range intervals {
			sumsMs = append(sumsMs, i.Histograms[0].SumMs)
		}
		return sumsMs
	}
	if got := sums(scanAll(t, db, "a", Scan{Metrics: []Metric{Queue}})); !slices.Equal(got, []int64{7, Unknown, 0}) {
		t.Errorf("a scan gives %v", got)
	}
	var edited []Interval
	must(t, editTarget(db, "a", func(tx *Tx, target *Target) error {
		err := tx.EditIntervals(target, allTime, func(rows []Interval) []Interval {
			edited = append(edited, rows...)
			return rows
		})
		return errors.Join(err, tx.Save(target, Batch{}))
	}))
	if got := sums(edited); !slices.Equal(got, want) {
		t.Errorf("an edit is given %v", got)
	}
}

// declaredFields returns the numbers of the constants of type Field in field.go, by name.
func declaredFields(t *testing.T) map[string]Field {
	file, err := parser.ParseFile(token.NewFileSet(), "field.go", nil, 0)
	must(t, err)
	fields := map[string]Field{}
	for node := range ast.Preorder(file) {
		if spec, ok := node.(*ast.ValueSpec); ok && spec.Type != nil && types.ExprString(spec.Type) == "Field" {
			number, err := strconv.ParseUint(types.ExprString(spec.Values[0]), 10, 8)
			must(t, err)
			fields[spec.Names[0].Name] = Field(number)
		}
	}
	return fields
}

func TestEveryFieldHasAColumnOfItsOwn(t *testing.T) {
	names := map[Field]string{}
	for name, f := range declaredFields(t) {
		if f == 0 || f >= fieldLimit || fieldTable[f].kind == 0 {
			t.Errorf("%s has no entry in fieldTable", name)
		}
		if other, taken := names[f]; taken {
			t.Errorf("%s and %s share column %d", name, other, f)
		}
		names[f] = name
	}
	var related FieldSet
	for f, info := range fieldTable {
		if info.kind != 0 && names[Field(f)] == "" {
			t.Errorf("column %d has no constant", f)
		}
		for kind, other := range map[fieldKind]Field{probeField: info.ofProbes, maximumField: info.maximum} {
			if other != 0 && (fieldTable[other].kind != kind || related.Has(other)) {
				t.Errorf("%s cannot use %s", names[Field(f)], names[other])
			}
			related |= Fields(other)
		}
	}
}

func TestEveryFieldIsStoredAndSummed(t *testing.T) {
	const rows = 100
	stored := summedFields | fieldsOfKind(shownField)
	intervals := ticksFrom(importEpochMs, rows)
	want := Interval{Model: "m", StartMs: intervals[0].StartMs, EndMs: intervals[rows-1].EndMs, Readings: rows}
	for row := range intervals {
		intervals[row] = Interval{Model: "m", StartMs: intervals[row].StartMs, EndMs: intervals[row].EndMs, Readings: 1}
		for f := range stored.All() {
			value := 1000*int64(f) + int64(row)
			intervals[row].Add(f, value)
			if summedFields.Has(f) {
				want.Add(f, value)
			}
			if maximum := fieldTable[f].maximum; maximum != 0 {
				want.Values[maximum] = value
			}
		}
	}
	db := newDB(t)
	must(t, appendTo(db, "a", Batch{Imported: true, Intervals: intervals}))

	if diff := cmp.Diff([]Interval{want}, scanAll(t, db, "a", Scan{Fields: stored})); diff != "" {
		t.Errorf("a scan differs (-want +got):\n%s", diff)
	}
	must(t, editTarget(db, "a", func(tx *Tx, target *Target) error {
		var got []Interval
		_, err := tx.ImportedBetween(target, 0, math.MaxInt64, func(i *Interval) { got = append(got, *i) })
		if diff := cmp.Diff(intervals, got); diff != "" {
			t.Errorf("the rows differ (-want +got):\n%s", diff)
		}
		return err
	}))
}

// A field of Event or Probe that has no cell would be dropped without a word.
func TestEveryFieldOfARecordHasACell(t *testing.T) {
	for recordType, c := range map[reflect.Type]cells{
		reflect.TypeFor[Attempt](): new(Attempt).cells(),
		reflect.TypeFor[Event]():   new(Event).cells(),
		reflect.TypeFor[Probe]():   new(Probe).cells(),
	} {
		count := 1 + len(c.numbers) + len(c.texts) + len(c.flags)
		if c.startMs != c.endMs {
			count++
		}
		if count != recordType.NumField() {
			t.Errorf("%s has %d fields and %d cells", recordType, recordType.NumField(), count)
		}
	}
}

func cloneIntervals(intervals []Interval) []Interval {
	clones := slices.Clone(intervals)
	for i := range clones {
		clones[i].Histograms = nil
		for _, h := range intervals[i].Histograms {
			clones[i].HistogramLike(h).Add(h)
		}
	}
	return clones
}
