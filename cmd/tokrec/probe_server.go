package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/launch"
	"github.com/tokrec/tokrec/internal/endpoint"
	"github.com/tokrec/tokrec/recorder"
)

// serverFlags start a server and wait for it.
type serverFlags struct {
	Wait      config.Duration `group:"Server" placeholder:"2m" help:"First wait this long for the server to be ready; exit 1 if it is not."`
	ServerLog string          `group:"Server" placeholder:"FILE" help:"If the wait fails, show this log's last 40 lines."`
	Launch    string          `group:"Server" placeholder:"COMMAND" help:"Start the server, wait, probe, and always stop it. Implies --no-store."`
}

const (
	logLinesShown = 40
	// exitDelay is how long after its last failed probe a crashed server may take to exit.
	exitDelay = 500 * time.Millisecond
)

// withServers runs work once the targets are ready.
func (f serverFlags) withServers(w *workspace, targets []recorder.Target, work func(context.Context) error) error {
	if f.Launch != "" {
		return f.withLaunched(w, targets[0], work)
	}
	ctx, stop := untilSignalled()
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills
	if f.Wait == 0 {
		return work(ctx)
	}
	for _, target := range targets {
		if err := f.wait(ctx, w, target); err != nil {
			return f.withLog(err, "")
		}
	}
	return work(ctx)
}

func (f serverFlags) withLaunched(w *workspace, target recorder.Target, work func(context.Context) error) error {
	// No signal that can be caught, however often it comes, may leave the server running.
	ctx, stop := untilSignalled()
	defer stop()
	address, err := endpoint.Parse(target.Address)
	if err == nil && address.IsListening(ctx) {
		return fmt.Errorf("%s is already in use, so the probes would not reach the launched server; "+
			"stop what listens there, or choose another port", target.Address)
	}
	server, err := launch.Start(f.Launch)
	if err != nil {
		return err
	}
	defer server.Stop()

	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	go func() {
		// A command that puts the server in the background exits with no error.
		<-server.Exited()
		if server.Err() != nil {
			stopWaiting()
		}
	}()
	if err := f.wait(waiting, w, target); err != nil {
		if ctx.Err() == nil && server.Err() != nil {
			err = fmt.Errorf("the server ended before it was ready: %w", server.Err())
		}
		return f.withLog(err, server.Tail(logLinesShown))
	}
	err = work(ctx)
	if err == nil || ctx.Err() != nil {
		return err
	}
	select {
	case <-waiting.Done():
		return f.withLog(fmt.Errorf("%w\nThe server ended meanwhile: %w", err, server.Err()), server.Tail(logLinesShown))
	case <-time.After(exitDelay):
		return err
	}
}

// untilSignalled catches the signals that would end tokrec at once, leaving a
// probe's tokens to be billed or a launched server running. A closed pipe
// becomes an error of the write.
func untilSignalled() (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(context.Background(), signals...)
}

func (f serverFlags) wait(ctx context.Context, w *workspace, target recorder.Target) error {
	limited, cancel := context.WithTimeout(ctx, cmp.Or(time.Duration(f.Wait), 2*time.Minute))
	defer cancel()
	w.progress("waiting for the server")
	defer w.progress("")
	err := w.recorder().WaitHealthy(limited, target)
	return cmp.Or(ctx.Err(), err)
}

// withLog adds the end of the server's log to an error, or else that of its output.
func (f serverFlags) withLog(err error, output string) error {
	if f.ServerLog != "" {
		tail, logErr := launch.Tail(f.ServerLog, logLinesShown)
		if logErr == nil {
			return fmt.Errorf("%w\nThe last lines of %s:\n%s", err, f.ServerLog, tail)
		}
		err = fmt.Errorf("%w\n%w", err, logErr)
	}
	if output != "" {
		return fmt.Errorf("%w\nThe last lines of its output:\n%s", err, output)
	}
	return err
}
