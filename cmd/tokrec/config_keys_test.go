package main

import (
	"fmt"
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
