//go:build unix

package cron

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tokrec/tokrec/internal/testutil/seeded"
)

// fakeSystemd logs its calls to command+".log", fails the verb in
// command+".fail", and answers is-enabled from command+".state".
func fakeSystemd(t *testing.T) Systemd {
	return Systemd{
		UnitDir: filepath.Join(t.TempDir(), "systemd", "user"),
		command: script(t, "systemctl", `
			if [ "$2" = is-enabled ]; then cat "$0.state"; exit; fi
			echo "$*" >>"$0.log"
			if [ "$2" = "$(cat "$0.fail" 2>/dev/null)" ]; then echo "Failed to connect to bus" >&2; exit 1; fi`),
	}
}

func files(s Systemd) map[string]string {
	texts := map[string]string{}
	entries, _ := os.ReadDir(s.UnitDir)
	for _, entry := range entries {
		texts[entry.Name()] = contents(filepath.Join(s.UnitDir, entry.Name()))
	}
	return texts
}

func TestTimerLifeCycle(t *testing.T) {
	s := fakeSystemd(t)
	job := sampleJob()
	for _, job.Every = range []time.Duration{7 * time.Minute, 45 * time.Second} {
		must(t, s.Install(t.Context(), job))
		found, _, err := s.Find(t.Context(), job.Database)
		must(t, err)
		equal(t, found, job)
	}
	text, err := s.Render(job)
	must(t, err)
	const name = "tokrec-b7d7c171dd73"
	equal(t, text, "# "+name+".service\n"+files(s)[name+".service"]+"\n# "+name+".timer\n"+files(s)[name+".timer"])

	for _, want := range []bool{true, false} {
		removed, err := s.Remove(t.Context(), job.Database)
		must(t, err)
		equal(t, removed, want)
		equal(t, files(s), nil)
	}
	const reload, timer = "--user daemon-reload\n", name + ".timer\n"
	install := reload + reload + "--user restart " + timer + "--user enable " + timer
	equal(t, contents(s.command+".log"), install+install+"--user disable --now "+timer+reload)
}

func TestFailedSystemctlChangesNoFile(t *testing.T) {
	for _, verb := range []string{"daemon-reload", "restart", "enable"} {
		for _, installed := range []bool{false, true} {
			s := fakeSystemd(t)
			job := sampleJob()
			if installed {
				must(t, s.Install(t.Context(), job))
			}
			before := files(s)
			must(t, os.WriteFile(s.command+".fail", []byte(verb), 0o600))
			job.Probe = true
			job.Every = time.Hour
			wantError(t, s.Install(t.Context(), job), "Failed to connect to bus")
			equal(t, files(s), before)
		}
	}
}

func TestFindsEditsToUnits(t *testing.T) {
	s := fakeSystemd(t)
	job := sampleJob()
	must(t, s.Install(t.Context(), job))
	for suffix, text := range map[string]string{
		".timer.d":   "[Timer]\nOnUnitActiveSec=\nOnUnitActiveSec = 1h 30min\n#OnUnitActiveSec=1\n",
		".service.d": "[Service]\nExecStart=\nExecStart=/bin/tokrec record \\\n --db /data/t.db a 'b c'\n",
	} {
		folder := filepath.Join(s.UnitDir, unitName(job.Database)+suffix)
		must(t, os.Mkdir(folder, 0o700))
		must(t, os.WriteFile(filepath.Join(folder, "override.conf"), []byte(text), 0o600))
	}
	job.Every = 90 * time.Minute
	job.Targets = []string{"a", "b c"}
	got, _, err := s.Find(t.Context(), job.Database)
	must(t, err)
	equal(t, got, job)

	must(t, os.WriteFile(s.command+".state", []byte("disabled\n"), 0o600))
	_, found, err := s.Find(t.Context(), job.Database)
	must(t, err)
	equal(t, found, false)
}

func TestUnitQuoting(t *testing.T) {
	job := Job{Program: "/it's/tokrec", Database: `/a b/100%/$HOME/"\`, Targets: []string{";"}, Every: time.Second}
	text, err := Systemd{}.Render(job)
	must(t, err)
	equal(t, setting(text, "ExecStart"),
		`/bin/sh -c "exec \"$$0\" \"$$@\"" "/it's/tokrec" record --quiet --db "/a b/100%%/$$HOME/\"\\" ";"`)

	job.Every = 1500 * time.Millisecond
	_, err = Systemd{}.Render(job)
	wantError(t, err, "use --every 2s")
}

func TestAnyJobSurvivesItsUnits(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		job := awkwardJob(t)
		units, err := renderUnits(job)
		must(t, err)
		found, _ := parseUnits(units[0].text, units[1].text)
		equal(t, found, job)
		equal(t, strings.Count(units[0].text, "\n"), strings.Count(serviceFormat, "\n"))
	})
}
