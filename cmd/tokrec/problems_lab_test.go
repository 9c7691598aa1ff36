//go:build unix

package main

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/sim"
)

const labTickGap = 10 * time.Minute

// lab is a sandbox with a simulated clock, which starts an hour before November ends. It has a
// vLLM as the target brain, which serves a request before each tick but the first, and a price.
type lab struct {
	*sandbox
	clock *sim.Clock
	// servers are by the name of their target. All that are not in idle serve.
	servers map[string]*sim.Listener
	idle    []string
	// targets has the keys of each [[target]] but its name, and billing the rest of the config.
	targets map[string]string
	billing string
	// isStopped makes time pass without ticks, and isLoud runs them without --quiet.
	isStopped, isLoud bool
	// printed is all that the ticks have printed, and mailed the part that came with --quiet.
	printed, mailed string
	tickCount       int
}

func newLab(t *testing.T) *lab {
	l := &lab{
		sandbox: newSandbox(t), clock: sim.NewClock(time.Date(2025, time.November, 30, 22, 50, 0, 0, time.UTC)),
		servers: map[string]*sim.Listener{}, targets: map[string]string{}, billing: "[[price]]\nprompt = 1\ngeneration = 2\n",
	}
	// A wide terminal keeps each message on one line.
	l.env = append(l.env, "COLUMNS=2000")
	l.add("brain", sim.Config{Engine: sim.VLLM})
	return l
}

func (l *lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// add starts a server, and makes it the target of a name.
func (l *lab) add(name string, config sim.Config) *sim.Listener {
	config.Model = "m"
	config.Now = l.clock.Now
	config.Seed = uint64(len(l.servers))
	server, err := sim.Listen(sim.New(config))
	l.must(err)
	l.t.Cleanup(server.Stop)
	l.servers[name] = server
	l.targets[name] = fmt.Sprintf("url = %q\n", server.URL)
	return server
}

// front makes a handler the address of the target brain.
func (l *lab) front(handler http.HandlerFunc) {
	front := httptest.NewServer(handler)
	l.t.Cleanup(front.Close)
	l.targets["brain"] = fmt.Sprintf("url = %q\n", front.URL)
}

// addLogged makes brain a llama.cpp with a log, and returns that.
func (l *lab) addLogged() *os.File {
	log, err := os.OpenFile(l.write("logs/llama.log", ""), os.O_WRONLY|os.O_APPEND, 0)
	l.must(err)
	l.t.Cleanup(func() { log.Close() })
	l.add("brain", sim.Config{Engine: sim.LlamaCpp}).SetLog(log)
	l.targets["brain"] += fmt.Sprintf("log = %q\n", log.Name())
	return log
}

// apply gives the next commands the lab's config and time.
func (l *lab) apply() {
	config := l.billing
	for _, name := range slices.Sorted(maps.Keys(l.targets)) {
		config += fmt.Sprintf("[[target]]\nname = %q\n%s", name, l.targets[name])
	}
	l.write(".config/tokrec/config.toml", config)
	l.env = append(l.env, "TOKREC_TEST_NOW="+l.clock.Now().Format(time.RFC3339))
}

func (l *lab) try(args ...string) result {
	l.apply()
	return l.sandbox.try(args...)
}

// tokrec runs a command that must succeed.
func (l *lab) tokrec(args ...string) {
	l.t.Helper()
	l.apply()
	l.run(args...)
}

func (l *lab) ticks(count int) {
	for range count {
		l.clock.Advance(labTickGap)
		for name, server := range l.servers {
			if l.tickCount > 0 && !slices.Contains(l.idle, name) {
				server.Serve(sim.Request{Prompt: 1000 + int64(len(name)), Generation: 100, Prefill: time.Second, Decode: time.Second})
			}
		}
		l.tickCount++
		switch {
		case l.isStopped:
		case l.isLoud:
			l.printed += l.try("record").stderr
		default:
			stderr := l.try("record", "--quiet").stderr
			l.printed += stderr
			l.mailed += stderr
		}
	}
}

// onCopy has a shell run a command on a copy of the database, and with a crontab of its own.
func (l *lab) onCopy(command string) result {
	l.apply()
	home := l.t.TempDir()
	raw, err := os.ReadFile(l.db)
	l.must(err)
	l.must(os.WriteFile(filepath.Join(home, "copy.db"), raw, 0o600))
	cmd := exec.Command("sh", "-c", command)
	cmd.Dir = l.dir
	cmd.Env = append(slices.Clone(l.env), "HOME="+home, "XDG_CONFIG_HOME="+filepath.Join(l.dir, ".config"), "TOKREC_DB="+filepath.Join(home, "copy.db"))
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, _ := cmd.Output()
	return result{string(stdout), stderr.String(), cmd.ProcessState.ExitCode()}
}
