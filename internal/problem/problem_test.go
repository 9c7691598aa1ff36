package problem

import (
	"slices"
	"strings"
	"testing"
)

func TestEntriesAreWellFormed(t *testing.T) {
	seen := map[Kind]bool{}
	for _, entry := range Table() {
		if seen[entry.Kind] {
			t.Errorf("%s has two entries", entry.Kind)
		}
		seen[entry.Kind] = true
		if entry.Cause == "" || strings.Contains(entry.Cause, beforeNextStep) || strings.Contains(entry.Cause, "{target") {
			t.Errorf("%s needs a cause with no %q and no target: %q", entry.Kind, beforeNextStep, entry.Cause)
		}
		if entry.Bill == StopsByTime && !entry.HasHistory {
			t.Errorf("%s stops a bill by its time, so it needs a history", entry.Kind)
		}
	}
}

func TestAProblemBeginsIsAnnouncedOnceAndEnds(t *testing.T) {
	var raised, blind Tick
	raised.Raise(StaleList, "no such host")
	raised.Raise(NoKey, "no such file")
	raised.Raise(NeedsLog, "add one")
	blind.Keep(StaleList, NoKey, NeedsLog)

	stored, announced := Advance(nil, raised, 10)
	if len(stored) != 3 || len(announced) != 2 {
		t.Fatalf("stored %v, announced %v", stored, announced)
	}
	for _, tick := range []Tick{raised, blind, raised} {
		stored, announced = Advance(stored, tick, 20)
		if len(stored) != 3 || announced != nil {
			t.Fatalf("stored %v, announced %v", stored, announced)
		}
	}
	stored, _ = Advance(stored, Tick{}, 30)
	if len(stored) != 2 || stored[0].Kind != StaleList || stored[0].FromMs != 10 || stored[0].UntilMs != 30 {
		t.Fatalf("only those with a history should stay, as ended: %+v", stored)
	}
	if _, announced = Advance(stored, raised, 40); len(announced) != 2 {
		t.Errorf("a problem that returns should be announced again: %v", announced)
	}
}

func TestAProblemThatComesAndGoesIsStoredAFewTimes(t *testing.T) {
	var raised Tick
	raised.Raise(StaleList, "no such host")
	var stored []Problem
	for atMs := int64(10); atMs <= 1000; atMs += 10 {
		stored, _ = Advance(stored, raised, atMs)
		stored, _ = Advance(stored, Tick{}, atMs+5)
	}
	if len(stored) != 8 || stored[0].FromMs != 10 || stored[7].UntilMs != 1005 {
		t.Errorf("got %+v", stored)
	}
}

func TestImportedProblemsEndAtOnceAndLeaveLiveOnesAlone(t *testing.T) {
	var raised Tick
	raised.Raise(SeveralProcesses)
	stored, _ := Advance(nil, raised, 100)
	stored = AddPast(stored, raised, 0, 10)
	stored = AddPast(stored, raised, 10, 20)
	if len(stored) != 2 || !stored[0].Lasts() || stored[1].FromMs != 10 || stored[1].UntilMs != 20 {
		t.Errorf("got %+v", stored)
	}
}

func TestTargetsShareALineAndAnEndedProblemHasNoNextStep(t *testing.T) {
	failing := New(ProbesFailing, "{2} HTTP 500")
	ended := failing.On("c")
	ended.UntilMs = 1
	got := Lines([]Problem{failing.On("a b"), failing.On("b"), ended})
	want := []string{
		"a b and b: the last three probes failed ({2} HTTP 500); `tokrec query probes --target 'a b'` lists them, and likewise for the others",
		"c: the last three probes failed ({2} HTTP 500)",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
