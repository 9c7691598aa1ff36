//go:build unix

package launch

import (
	"testing"
	"time"
)

// startReady returns once the command has printed "ready".
func startReady(t *testing.T, command string) *Process {
	t.Helper()
	p, err := Start(command)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Stop)
	for deadline := time.Now().Add(time.Minute); p.Tail(1) != "ready"; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never ready: %s", p.Tail(10))
		}
	}
	return p
}

func TestExitGivesStatusAndOutput(t *testing.T) {
	p, err := Start("echo one; echo two >&2; exit 7")
	if err != nil {
		t.Fatal(err)
	}
	<-p.Exited()
	p.Stop()
	if p.Err() == nil || p.Err().Error() != "exit status 7" || p.Tail(1) != "two" || p.Tail(5) != "one\ntwo" {
		t.Errorf("error %v, output %q", p.Err(), p.Tail(5))
	}
}

func TestEndGroupEndsChildren(t *testing.T) {
	for name, command := range map[string]string{
		"child":             "(echo ready; exec sleep 600) & wait",
		"orphan":            "(echo ready; exec sleep 600) &",
		"deaf to a SIGTERM": "trap '' TERM; (echo ready; exec sleep 600) & wait",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startReady(t, command)
			// The output ends by itself only when every process has let go of it.
			endGroup(p.pid, 100*time.Millisecond)
			select {
			case <-p.drained:
			case <-time.After(time.Minute):
				t.Error("a process survived")
			}
		})
	}
}

func TestStopLetsTheServerCleanUp(t *testing.T) {
	p := startReady(t, "trap 'echo bye; exit 0' TERM; echo ready; while :; do sleep 0.05; done")
	p.Stop()
	p.Stop()
	<-p.Exited()
	if p.Err() != nil || p.Tail(1) != "bye" {
		t.Errorf("error %v, output %q; want a clean exit after bye", p.Err(), p.Tail(5))
	}
}

func TestEmptyCommandIsRefused(t *testing.T) {
	if _, err := Start(" "); err == nil {
		t.Error("an empty command started")
	}
}
