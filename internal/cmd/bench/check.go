package main

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/tokrec/tokrec/internal/sim"
	"github.com/tokrec/tokrec/internal/testutil/peers"
)

// totals are usage by model.
type totals map[string]sim.Counters

func (t totals) mustEqual(got totals) error {
	if !maps.Equal(got, t) {
		return fmt.Errorf("the answer's totals are %.1000s, but the truth is %.1000s", fmt.Sprint(got), fmt.Sprint(t))
	}
	return nil
}

// checkCSV checks that the rows of a usage report add up to t, exactly.
func (t totals) checkCSV(report []byte) error {
	records, err := csv.NewReader(bytes.NewReader(report)).ReadAll()
	if err != nil || len(records) == 0 {
		return fmt.Errorf("the answer is no CSV: %.100q", report)
	}
	got := totals{}
	for _, record := range records[1:] {
		cell := func(column string) string {
			if index := slices.Index(records[0], column); index >= 0 {
				return record[index]
			}
			return ""
		}
		count := func(column string) int64 {
			n, _ := strconv.ParseInt(cell(column), 10, 64) // unknown is empty, and 0 in the truth
			return n
		}
		got[cell("model")] = got[cell("model")].Plus(sim.Counters{
			Prompt: count("prompt_tokens"), Cached: count("cached_tokens"), Generation: count("generation_tokens"), Requests: count("requests"),
		})
	}
	return t.mustEqual(got)
}

// checkLedger checks that all the usage in db is truth.
func (b *bench) checkLedger(db string, truth totals) error {
	query := b.tokrec(db, "query", "usage", "--since", "all", "--by", "model", "--format", "csv")
	query.check = truth.checkCSV
	return b.race(1, query)
}

// checkPeer makes sure that a peer did the work. Its increase() only estimates,
// so the answer need only be near.
func (t totals) checkPeer(answer []byte) error {
	const tolerance = 0.05
	series, err := peers.ParseAnswer(answer)
	got := map[string]float64{}
	for _, s := range series {
		for _, value := range s.Values {
			got[s.Model] += value
		}
	}
	for model, c := range t {
		if want := float64(c.Prompt + c.Generation + c.Requests); math.Abs(got[model]-want) > tolerance*want {
			return cmp.Or(err, fmt.Errorf("the peer's counts of %s add up to %.0f, but the truth is %.0f", model, got[model], want))
		}
	}
	return err
}

// printed returns a check that the output has a text.
func printed(want string) func([]byte) error {
	return func(output []byte) error {
		if !bytes.Contains(output, []byte(want)) {
			return fmt.Errorf("%q is not in the output, which ends with %q", want, output[max(0, len(output)-200):])
		}
		return nil
	}
}
