package schedule

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/paths"
	"github.com/tokrec/tokrec/cmd/tokrec/internal/targets"
	"github.com/tokrec/tokrec/cron"
	"github.com/tokrec/tokrec/recorder"
)

// Request is what the command line asks to be scheduled.
type Request struct {
	// Args are the targets as they were typed, and Targets what they resolve to.
	Args    []string
	Targets []recorder.Target
	// Log is the value of --log, with its path absolute.
	Log     string
	Every   time.Duration
	Probe   bool
	Systemd bool
}

// Plan is a job that its scheduler can run.
type Plan struct {
	Scheduler Scheduler
	Job       cron.Job
	// Text is the crontab line, or the units.
	Text string

	resolver *targets.Resolver
	targets  []recorder.Target
}

// NewPlan changes nothing. It fails for a job that cannot be scheduled as it is given.
func NewPlan(resolver *targets.Resolver, request Request) (*Plan, error) {
	scheduler, err := chooseScheduler(request.Systemd)
	if err != nil {
		return nil, err
	}
	program, err := programPath()
	if err != nil {
		return nil, err
	}
	job := cron.Job{
		Program: program, Database: paths.Absolute(resolver.DB.Path), Config: resolver.Config.Path,
		Targets: request.scheduledArgs(resolver), Log: request.Log, Every: request.Every, Probe: request.Probe,
	}
	text, err := scheduler.Render(job)
	if err != nil {
		return nil, err
	}
	return &Plan{Scheduler: scheduler, Job: job, Text: text, resolver: resolver, targets: request.Targets}, nil
}

func chooseScheduler(systemd bool) (Scheduler, error) {
	for _, s := range Schedulers() {
		if (s.Kind == Systemd) == systemd {
			return s, nil
		}
	}
	return Scheduler{}, errors.New("there is no home folder to keep systemd's units in; set HOME")
}

// scheduledArgs returns the targets as the entry names them: as they were
// typed, but for a socket's path, which must hold in any folder.
func (r Request) scheduledArgs(resolver *targets.Resolver) []string {
	if len(r.Args) == 0 && r.Log != "" {
		// --log takes one target, so the entry must not follow the config as that gains more.
		return []string{targets.Label(r.Targets[0])}
	}
	args := slices.Clone(r.Args)
	for i, arg := range args {
		if _, place := resolver.Split(arg); strings.HasPrefix(place, "unix://") {
			args[i] = strings.TrimSuffix(arg, place) + r.Targets[i].Address
		}
	}
	return args
}

// programPath prefers the name on PATH, which outlives an upgrade where a link's target may not.
func programPath() (string, error) {
	path, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("cannot tell where this program is: %w", err)
	}
	onPath, err := exec.LookPath("tokrec")
	if err == nil && !isTemporary(onPath) && paths.Same(path, onPath) {
		return paths.Absolute(onPath), nil
	}
	return path, nil
}

// Installed returns the entries that the plan would replace. A scheduler that
// cannot be read is an error only if it is the plan's own.
func (p *Plan) Installed(ctx context.Context) (entries []Entry, err error) {
	for _, s := range Schedulers() {
		job, found, err := s.Find(ctx, p.Job.Database)
		if err != nil && s.Kind == p.Scheduler.Kind {
			return nil, err
		}
		if found {
			entries = append(entries, Entry{s.Kind, job})
		}
	}
	return entries, nil
}

// Install writes the job, and removes a replaced entry from the other scheduler, since a database has one schedule.
func (p *Plan) Install(ctx context.Context, replaced []Entry) error {
	if err := p.Scheduler.Install(ctx, p.Job); err != nil {
		return err
	}
	for _, s := range Schedulers() {
		hasEntry := slices.ContainsFunc(replaced, func(e Entry) bool { return e.Kind == s.Kind })
		if !hasEntry || s.Kind == p.Scheduler.Kind {
			continue
		}
		if _, err := s.Remove(ctx, p.Job.Database); err != nil {
			return err
		}
	}
	return nil
}
