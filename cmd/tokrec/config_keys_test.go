package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
)

func TestConfiguredTargetsFindTheirKeys(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.env = append(s.env, "ATTIC_KEY=sesame")
	s.write("etc/keys/brain", "sesame\r\n")
	s.write("keys/cellar", "sesame\n")
	var config strings.Builder
	for _, key := range []string{`api_key_file = "keys/brain"`, `api_key_file = "~/keys/cellar"`, `api_key_env = "ATTIC_KEY"`, ""} {
		listener, err := sim.Listen(sim.New(sim.Config{Engine: sim.LlamaCpp, Model: "tiny", APIKey: "sesame", Now: time.Now}))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(listener.Stop)
		fmt.Fprintf(&config, "[[target]]\nurl = %q\n%s\n", listener.URL, key)
	}
	out := s.run("record", "--config", s.write("etc/config.toml", config.String()))
	if lines := strings.Split(out, "\n"); len(lines) < 5 || !strings.Contains(lines[3], "unauthorized") || lines[4] != "3/4 targets reachable" {
		t.Errorf("want all but the last to be read, got:\n%s", out)
	}
}

func TestAKeyThatIsPastedInPlaceOfItsSourceIsNotPrinted(t *testing.T) {
	for _, setting := range []string{"api_key_file", "api_key_env"} {
		r := newRig(t)
		config := r.write("config.toml", fmt.Sprintf("[[target]]\nurl = %q\n%s = \"sk_hunter2\"\n", r.server.URL, setting))
		recorded := r.try("record", "--config", config)
		wantMatches(t, recorded.stderr, "warning: .*"+setting)
		stored, err := os.ReadFile(r.db)
		r.must(err)
		shown := fmt.Sprint(recorded, r.try("status", "--config", config), r.try("cron", "install", "--config", config))
		if strings.Contains(shown+string(stored), "hunter2") {
			t.Errorf("the value of %s is stored, or shown in %s", setting, shown)
		}
	}
}

func TestATZThatNamesNoZoneIsToldOf(t *testing.T) {
	r := newRig(t)
	r.tick()
	for zone, isBad := range map[string]bool{"CST-8": true, "Europe/Berln": true, "Asia/Shanghai": false, ":UTC": false, "": false} {
		r.env = append(r.env, "TZ="+zone)
		if got := r.try("query", "usage").stderr; strings.Contains(got, "TZ="+zone+" names no time zone") != isBad {
			t.Errorf("with TZ=%s, a query warns %q", zone, got)
		}
		withZone := r.try("query", "usage", "--config", r.write("config.toml", `timezone = "UTC"`))
		if got := withZone.stderr + r.try(r.tickArgs("--quiet")...).stderr; got != "" {
			t.Errorf("with TZ=%s, a tick or a query in the config's zone warns %q", zone, got)
		}
	}
}
