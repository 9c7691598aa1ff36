package main

import (
	"strings"
	"testing"
	"time"
)

func TestClockStepsBackAMinute(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.tick()
	r.serve()
	r.tickAt(time.Now().Add(time.Minute))
	for range 3 {
		r.serve()
		if got := r.try(r.tickArgs("--quiet")...); got != (result{}) {
			t.Fatalf("%+v", got)
		}
		r.wantExact()
	}
	r.must(r.server.Restart())
	r.serve()
	r.tick()
	r.wantExact()
}

func TestClockWasTenYearsAhead(t *testing.T) {
	t.Parallel()
	for name, earlierTicks := range map[string]int{"at the first tick": 0, "at the second": 1, "at a later one": 4} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			for ago := earlierTicks; ago > 0; ago-- {
				r.tickAt(time.Now().Add(-time.Duration(ago) * 5 * time.Minute))
				r.serve()
			}
			r.tickAt(time.Now().AddDate(10, 0, 0))
			r.must(r.server.Restart())
			r.serve()
			if got := r.try(r.tickArgs("--quiet")...); got.status != 0 || !strings.Contains(got.stderr, "tokrec db rewind") {
				t.Fatalf("%+v", got)
			}
			r.serve()
			r.tick()
			r.wantExact("--until", time.Now().AddDate(11, 0, 0).Format(time.DateOnly))

			if out := r.run("db", "rewind"); out != "Moved the future readings of brain back to the present.\n" {
				t.Errorf("rewind says %q", out)
			}
			r.wantExact("--since", "1h")
			if events := r.run("query", "events", "--format", "csv"); strings.Contains(events, "gap") {
				t.Errorf("the jump is left as a gap:\n%s", events)
			}
			r.must(r.server.Restart())
			r.serve()
			if got := r.try(r.tickArgs("--quiet")...); got != (result{}) {
				t.Fatalf("%+v", got)
			}
			r.wantExact()
			r.run("db", "check")
		})
	}
}
