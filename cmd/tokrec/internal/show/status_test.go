package show

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/schedule"
	"github.com/tokrec/tokrec/cron"
	"github.com/tokrec/tokrec/internal/table"
	"github.com/tokrec/tokrec/query"
	"github.com/tokrec/tokrec/store"
)

func TestStatusSaysWhatToDo(t *testing.T) {
	now := time.Date(2025, time.November, 10, 12, 0, 0, 0, time.UTC)
	const day = 24 * time.Hour
	target := func(name string, state store.State, tickAge, readingAge time.Duration) query.TargetStatus {
		tickMs := now.Add(-tickAge).UnixMilli()
		return query.TargetStatus{
			Name: name, Address: "http://" + name + ":8000", State: state, LastTickMs: tickMs,
			LastAttemptMs: tickMs, LastReadingMs: now.Add(-readingAge).UnixMilli(), Overdue: tickAge > 15*time.Minute,
		}
	}
	up := func(name string, age time.Duration) query.TargetStatus { return target(name, store.Up, age, age) }
	every := func(kind string, every time.Duration) *schedule.Entry {
		return &schedule.Entry{Kind: kind, Job: cron.Job{Program: "tokrec", Every: every}}
	}
	type targets = []query.TargetStatus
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
		{"two are left out", targets{up("a", 0), up("b", time.Hour), up("c", time.Hour)}, nil, "b, c: not being read; schedule it", "a:"},
		{"advice names its one target", targets{up("a", 0), up("b", time.Hour)}, nil, "retire b`", "NAME"},
		{"a name that holds NAME", targets{up("HOSTNAME", 0)}, nil, "install HOSTNAME`", "TARGET"},
		{"down for hours", targets{target("a", store.Down, 0, 5*time.Hour)}, nil, "a: down.", "retire"},
		{"down for days", targets{target("a", store.Down, 0, 2*day)}, nil, "a: no reading for 2d; down; if it is gone for good", "Not recording"},
		{"asleep for days", targets{target("a", store.Asleep, 0, 2*day)}, nil, "a: no reading for 2d", "retire"},
		{"the clock was ahead", targets{target("a", store.Up, -day, -day)}, nil, "tokrec db rewind", "Recording"},
		{"damaged", targets{{Name: "a", Damage: &store.Damage{}}}, nil, "tokrec db check", "forget"},
	} {
		var out strings.Builder
		err := Status{Now: now, Targets: c.targets, Schedule: c.schedule}.Write(&out, table.Style{})
		if text := strings.Join(strings.Fields(out.String()), " "); err != nil || !strings.Contains(text, c.want) || strings.Contains(text, c.notWant) {
			t.Errorf("%s: want %q and no %q, got %v:\n%s", c.name, c.want, c.notWant, err, out.String())
		}
	}
}
