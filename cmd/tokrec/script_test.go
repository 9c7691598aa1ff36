package main

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tokrec/tokrec/internal/sim"
)

var update = flag.Bool("update", false, "rewrite the expected output in transcripts and fixtures")

// TestTranscripts runs testdata/script. Beside testscript's own commands there are:
//
//	status N PROGRAM ARGS...          run a program that must exit with N
//	server NAME ENGINE [KEY]          start a simulated server, with its address in $NAME
//	serve NAME PROMPT GENERATION      have it serve one request
//	halt|start|restart|loading NAME   ("stop" is testscript's own, and ends the script)
func TestTranscripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", RequireExplicitExec: true, UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("TOKREC_DB", "test.db")
			env.Setenv("TMPDIR", os.TempDir()) // where the test's tokrec lies
			env.Setenv("TOKREC_PROC", "proc")  // so that setup never sees the machine's processes
			env.Setenv("TZ", "UTC")
			env.Setenv("LANG", "C.UTF-8")
			env.Values[serversKey{}] = scriptServers{}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": scriptStatus,
			"server": scriptServer,
			"serve": withServer(func(ts *testscript.TestScript, s scriptedServer, args []string) {
				s.Serve(sim.Request{
					Prompt: scriptNumber(ts, args[0]), Generation: scriptNumber(ts, args[1]),
					Prefill: 100 * time.Millisecond, Decode: time.Second,
				})
			}),
			"halt":    withServer(func(_ *testscript.TestScript, s scriptedServer, _ []string) { s.listener.Stop() }),
			"start":   withServer(func(ts *testscript.TestScript, s scriptedServer, _ []string) { ts.Check(s.listener.Start()) }),
			"restart": withServer(func(ts *testscript.TestScript, s scriptedServer, _ []string) { ts.Check(s.listener.Restart()) }),
			"loading": withServer(func(_ *testscript.TestScript, s scriptedServer, _ []string) { s.SetLoading(true) }),
		},
	})
}

type (
	serversKey     struct{}
	scriptServers  map[string]scriptedServer
	scriptedServer struct {
		*sim.Server
		listener *sim.Listener
	}
)

func scriptNumber(ts *testscript.TestScript, text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	ts.Check(err)
	return n
}

func scriptStatus(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

func scriptServer(ts *testscript.TestScript, _ bool, args []string) {
	config := sim.Config{Engine: sim.Engine(args[1]), Model: "test-model", Now: time.Now}
	if len(args) > 2 {
		config.APIKey = args[2]
	}
	server := sim.New(config)
	listener, err := sim.Listen(server)
	ts.Check(err)
	ts.Defer(listener.Stop)
	ts.Setenv(args[0], listener.URL)
	ts.Value(serversKey{}).(scriptServers)[args[0]] = scriptedServer{server, listener}
}

func withServer(do func(*testscript.TestScript, scriptedServer, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) {
		server, ok := ts.Value(serversKey{}).(scriptServers)[args[0]]
		if !ok {
			ts.Fatalf("no server %s", args[0])
		}
		do(ts, server, args[1:])
	}
}
