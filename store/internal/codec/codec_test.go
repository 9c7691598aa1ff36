package codec_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/testutil/seeded"
	"github.com/tokrec/tokrec/store/internal/codec"
)

func drawTable(t *rapid.T) *codec.Table {
	rows := rapid.IntRange(1, 200).Draw(t, "rows")
	column := func() []int64 {
		value := rapid.SampledFrom([]*rapid.Generator[int64]{
			rapid.Int64(), rapid.Int64Range(0, 3), rapid.Int64Range(299_000, 301_000), rapid.Just[int64](7),
			rapid.OneOf(rapid.Just[int64](0), rapid.Int64Range(1000, 9000)),
			rapid.OneOf(rapid.Just[int64](0), rapid.Just[int64](0), rapid.Int64Range(-1, 1<<53)),
		}).Draw(t, "kind")
		return rapid.SliceOfN(value, rows, rows).Draw(t, "values")
	}
	return &codec.Table{
		StartsMs: column(),
		EndsMs:   column(),
		Lists:    rapid.SliceOfN(rapid.SliceOfN(rapid.Int64(), 0, 4), 0, 2).Draw(t, "lists"),
		Numbers:  []codec.Numbers{{ID: 1, Values: column()}, {ID: 900, TotalOf: 1, Values: column()}},
		Texts:    []codec.Texts{{ID: 1, Values: rapid.SliceOfN(rapid.StringN(0, 3, -1), rows, rows).Draw(t, "texts")}},
	}
}

func TestAnyTableSurvivesARoundTrip(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		table, link := drawTable(t), codec.Link{PreviousKeyMs: 12, Label: []byte("x")}
		var block codec.Block
		if err := block.Parse(encode(link, table)); err != nil {
			t.Fatal(err)
		}
		got, err := block.Table()
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(table, got, cmpopts.EquateEmpty()) + cmp.Diff(link, block.Link); diff != "" {
			t.Fatal(diff)
		}
		var sum int64
		for _, v := range table.Numbers[0].Values {
			sum += v
		}
		if head := block.Columns[0]; head.Sum != sum || head.Max != slices.Max(table.Numbers[0].Values) {
			t.Fatalf("the head says %+v of %v", head, table.Numbers[0].Values)
		}
	})
}

func TestTotalsAnswerInAnyOrder(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		table := drawTable(t)
		var endMs int64
		for row, stepMs := range table.EndsMs {
			table.StartsMs[row] = endMs + stepMs&1
			endMs = table.StartsMs[row] + stepMs&0xffe
			table.EndsMs[row] = endMs
		}
		var block codec.Block
		if err := block.Parse(encode(codec.Link{}, table)); err != nil {
			t.Fatal(err)
		}
		var totals codec.Totals
		var times codec.Timeline
		totals.Open(&block, &block.Columns[0])
		times.Open(&block)
		for range 20 {
			from := rapid.IntRange(0, table.Rows()-1).Draw(t, "from")
			to, atMs := rapid.IntRange(from+1, table.Rows()).Draw(t, "to"), table.EndsMs[from]+rapid.Int64Range(-1, 1).Draw(t, "off")
			values, sum := table.Numbers[0].Values[from:to], int64(0)
			for _, v := range values {
				sum += v
			}
			rows, _ := slices.BinarySearch(table.EndsMs, atMs)
			want := []int64{sum, sum, slices.Max(values), table.StartsMs[from], table.EndsMs[to-1], int64(rows)}
			sumWithMax, highest := totals.SumAndMax(from, to)
			got := []int64{totals.Sum(from, to), sumWithMax, highest, times.StartMs(from), times.EndMs(to - 1), int64(times.RowsBefore(atMs))}

			var read [3][]int64
			for i := range read {
				read[i] = make([]int64, to-from)
			}
			totals.Read(read[0], from)
			times.Read(read[1], read[2], from)
			got = slices.Concat(got, read[0], read[1], read[2])
			want = slices.Concat(want, values, table.StartsMs[from:to], table.EndsMs[from:to])
			if !slices.Equal(got, want) || totals.Err() != nil || times.Err() != nil {
				t.Fatalf("rows %d to %d: got %v, want %v", from, to, got, want)
			}
		}
	})
}

func typicalTable() *codec.Table {
	random := rand.New(rand.NewPCG(1, 2))
	table := &codec.Table{Numbers: []codec.Numbers{{ID: 1}}}
	for timeMs := int64(1e12); table.Rows() < 1024; {
		table.StartsMs = append(table.StartsMs, timeMs)
		timeMs += 299_000 + random.Int64N(2000)
		table.EndsMs = append(table.EndsMs, timeMs)
		table.Numbers[0].Values = append(table.Numbers[0].Values, int64(random.ExpFloat64()*20_000))
	}
	return table
}

func TestAnIdleColumnCostsFourBytes(t *testing.T) {
	table := typicalTable()
	before := len(encode(codec.Link{}, table))
	table.Numbers = append(table.Numbers, codec.Numbers{ID: 2, Values: make([]int64, table.Rows())})
	if cost := len(encode(codec.Link{}, table)) - before; cost != 4 {
		t.Errorf("it costs %d", cost)
	}
}

func TestZerosAmongLargeValuesCostABitEach(t *testing.T) {
	busy, halfIdle := typicalTable(), typicalTable()
	for row := 0; row < halfIdle.Rows(); row += 2 {
		halfIdle.Numbers[0].Values[row] = 0
	}
	times := len(encode(codec.Link{}, &codec.Table{StartsMs: busy.StartsMs, EndsMs: busy.EndsMs}))
	busyBytes := len(encode(codec.Link{}, busy)) - times
	if got, limit := len(encode(codec.Link{}, halfIdle))-times, busyBytes/2+busy.Rows()/8+busy.Rows()/16; got > limit {
		t.Errorf("the column takes %d bytes, and %d with no zeros", got, busyBytes)
	}
}

func TestASummaryHasTheBlocksTotals(t *testing.T) {
	whole, summary := codec.Encode(codec.Link{PreviousKeyMs: 5}, typicalTable())
	var want, got codec.Block
	if err := errors.Join(want.Parse(whole), got.ParseSummary(summary)); err != nil {
		t.Fatal(err)
	}
	if got.Rows != want.Rows || got.EndMs != want.EndMs || got.PreviousKeyMs != 5 || !slices.Equal(got.Columns, want.Columns) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got.Parse(summary) == nil || got.ParseSummary(whole) == nil {
		t.Error("a summary and a block were taken for each other")
	}
}

func TestAnEnvelopeNoticesEveryFlippedBitAndAWrongKey(t *testing.T) {
	key := []byte("key")
	value := codec.Envelope{Key: key, Serial: 300, Payload: []byte("payload")}.Encode()
	if payload, err := codec.Unwrap(key, value); err != nil || string(payload) != "payload" {
		t.Fatalf("got %q, %v", payload, err)
	}
	if _, err := codec.Unwrap([]byte("kez"), value); err == nil {
		t.Error("another key was accepted")
	}
	for bit := range 8 * len(value) {
		flipped := bytes.Clone(value)
		flipped[bit/8] ^= 1 << (bit % 8)
		if _, err := codec.Unwrap(key, flipped); err == nil {
			t.Errorf("bit %d went unnoticed", bit)
		}
		if found := slices.Collect(codec.Find(slices.Concat(flipped, value))); len(found) != 1 || found[0].Serial != 300 {
			t.Errorf("behind a copy with bit %d flipped, found %v", bit, found)
		}
	}
}

func FuzzBlock(f *testing.F) {
	f.Add(encode(codec.Link{}, &codec.Table{
		StartsMs: []int64{1, 5, 9}, EndsMs: []int64{5, 9, 20}, Lists: [][]int64{{1, 2}},
		Numbers: []codec.Numbers{{ID: 1, Values: []int64{3, 1 << 50, 0}}, {ID: 2, TotalOf: 1, Values: []int64{3, 4, -4}}},
		Texts:   []codec.Texts{{ID: 1, Values: []string{"a", "", "a"}}},
	}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var block codec.Block
		if block.Parse(data) != nil {
			return
		}
		var times codec.Timeline
		times.Open(&block)
		times.StartMs(min(times.RowsBefore(block.EndMs), block.Rows-1))
		table, err := block.Table()
		if err != nil {
			return
		}
		if times.Err() != nil {
			t.Fatal("a block that decodes whole does not in part")
		}
		if err := block.Parse(encode(block.Link, table)); err != nil {
			t.Fatal(err)
		}
		again, err := block.Table()
		if err != nil || !slices.Equal(table.EndsMs, again.EndsMs) || len(table.Numbers) != len(again.Numbers) {
			t.Fatalf("%v became %v, %v", table, again, err)
		}
		for i, column := range table.Numbers {
			if !slices.Equal(column.Values, again.Numbers[i].Values) {
				t.Fatalf("%v became %v", column, again.Numbers[i])
			}
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	table := typicalTable()
	for b.Loop() {
		encode(codec.Link{}, table)
	}
}

func BenchmarkDecode(b *testing.B) {
	var block codec.Block
	if err := block.Parse(encode(codec.Link{}, typicalTable())); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if _, err := block.Table(); err != nil {
			b.Fatal(err)
		}
	}
}

func encode(link codec.Link, table *codec.Table) []byte {
	block, _ := codec.Encode(link, table)
	return block
}
