package show

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/health"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/schedule"
	"github.com/tokrec/tokrec/cron"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/store"
)

func TestStatusSaysWhatToDo(t *testing.T) {
	now := time.Date(2025, time.November, 10, 12, 0, 0, 0, time.UTC)
	const day = 24 * time.Hour
	target := func(name string, state store.State, tickAge, readingAge time.Duration) health.Target {
		tickMs := now.Add(-tickAge).UnixMilli()
		return health.Target{Target: store.Target{
			Name: name, Address: "http://" + name + ":8000", State: state, LastTickMs: tickMs,
			Live: store.Span{LastAttemptMs: tickMs, LastReadingMs: now.Add(-readingAge).UnixMilli()},
		}}
	}
	up := func(name string, age time.Duration) health.Target { return target(name, store.Up, age, age) }
	every := func(kind string, every time.Duration) *schedule.Entry {
		return &schedule.Entry{Kind: kind, Job: cron.Job{Program: "tokrec", Every: every}}
	}
	edited := func(edit func(*health.Target)) []health.Target {
		t := up("a", 0)
		edit(&t)
		return []health.Target{t}
	}
	withProblem := func(kind problem.Kind) []health.Target {
		return edited(func(t *health.Target) { t.Lasting = []problem.Problem{{Kind: kind, Target: "a", Detail: "do this"}} })
	}
	type targets = []health.Target
	for _, c := range []struct {
		name          string
		targets       targets
		schedule      *schedule.Entry
		want, notWant string
	}{
		{"alive", targets{up("a", time.Minute)}, every("crontab", 5*time.Minute), "Recording: the last tick was 1m ago.", "a:"},
		{"cron is dead", targets{up("a", time.Hour)}, every("crontab", 5*time.Minute), "check that the cron daemon runs", "a:"},
		{"logged out", targets{up("a", time.Hour)}, every("systemd", 5*time.Minute), "loginctl enable-linger", "Recording"},
		{"a slow schedule, just installed", targets{up("a", time.Hour)}, every("crontab", 6*time.Hour), "Recording:", "a:"},
		{"the program is gone", targets{up("a", 0)}, &schedule.Entry{Kind: "crontab", Job: cron.Job{Program: filepath.Join(t.TempDir(), "x")}}, "which is gone", "daemon"},
		{"the config is gone", targets{up("a", 0)}, &schedule.Entry{Kind: "crontab", Job: cron.Job{Config: filepath.Join(t.TempDir(), "x")}}, "which is gone", "daemon"},
		{"two are left out", targets{up("a", 0), up("b", time.Hour), up("c", time.Hour)}, nil, "b and c: no reading for 1h; schedule it", "a:"},
		{"advice names its one target", targets{up("a", 0), up("b", time.Hour)}, nil, "retire b`", "NAME"},
		{"a name that holds NAME", targets{up("HOSTNAME", 0)}, nil, "install HOSTNAME`", "TARGET"},
		{"down for hours", targets{target("a", store.Down, 0, 5*time.Hour)}, nil, "a: no reading for 5h: down.", "retire"},
		{"down for days", targets{target("a", store.Down, 0, 2*day)}, nil, "a: no reading for 2d: down; if it is gone for good", "Not recording"},
		{"asleep for days", targets{target("a", store.Asleep, 0, 2*day)}, nil, "a: asleep", "retire"},
		{"the clock was ahead", targets{target("a", store.Up, -day, -day)}, nil, "tokrec db rewind", "Recording"},
		{"damaged", targets{{Damage: &store.Damage{}}}, nil, "tokrec db check", "forget"},
		{"down for minutes", targets{target("a", store.Down, 0, 5*time.Minute)}, nil, "a: down.", "Failing"},
		{"replicas", edited(func(t *health.Target) { t.Replicas, t.ReplicasUp = 200, 198 }), nil, "a up 198/200", "a:"},
		{"a lasting fault", withProblem(problem.NoTokenCounters), nil, "a: do this.", "until"},
		{"a lasting fault is a finding", withProblem(problem.SeveralProcesses), nil, "Failing checks: counting (a).", "until"},
		{"a fault is told once", edited(func(t *health.Target) {
			t.State = store.NoMetrics
			t.Detail = "do this"
			t.Lasting = []problem.Problem{{Kind: problem.NoTokenCounters, Target: "a", Detail: t.Detail}}
		}), nil, "a: do this.", "this. a: do this"},
		{"no log is no finding", withProblem(problem.NeedsLog), nil, "a: do this.", "Failing"},
	} {
		var out strings.Builder
		status := Status{Snapshot: health.Snapshot{Now: now, Targets: c.targets}, Schedule: c.schedule}
		if c.schedule != nil {
			status.Every = c.schedule.Every
		}
		err := status.Write(&out, table.Style{})
		text := strings.Join(strings.Fields(out.String()), " ")
		if err != nil || !strings.Contains(text, c.want) || strings.Contains(text, c.notWant) {
			t.Errorf("%s: want %q and no %q, got %v:\n%s", c.name, c.want, c.notWant, err, out.String())
		}
	}
}
