package cron

import (
	"crypto/sha256"
	"fmt"
	"path"
	"strings"
	"time"
)

// unitName returns the name of a database's units, with no suffix.
// Installed units are found by it, so it must never change.
func unitName(database string) string {
	sum := sha256.Sum256([]byte(path.Clean(database)))
	return fmt.Sprintf("tokrec-%x", sum[:6])
}

type unitFile struct{ name, text string }

const serviceFormat = `[Unit]
Description=Record the token counters of LLM servers
StartLimitIntervalSec=0

[Service]
Type=oneshot
ExecStart=%s
SyslogIdentifier=tokrec
TimeoutStartSec=10min
`

// The timer counts from the last start, not by the calendar, so any interval is even.
const timerFormat = `[Unit]
Description=Run tokrec record every %s

[Timer]
OnActiveSec=1s
OnUnitActiveSec=%ds
AccuracySec=1s

[Install]
WantedBy=timers.target
`

func renderUnits(job Job) ([]unitFile, error) {
	args, err := job.arguments()
	if err != nil {
		return nil, err
	}
	if err := checkWholeSeconds(job.Every); err != nil {
		return nil, err
	}
	// In a program's path, systemd refuses these however they are quoted, or does not read $$ as $.
	if strings.ContainsAny(job.Program, `"'\$*?[`) {
		args = append([]string{"/bin/sh", "-c", `exec "$0" "$@"`}, args...)
	}
	for i, arg := range args {
		args[i] = quoteForUnit(arg)
	}
	name := unitName(job.Database)
	return []unitFile{
		{name + ".service", fmt.Sprintf(serviceFormat, strings.Join(args, " "))},
		{name + ".timer", fmt.Sprintf(timerFormat, exactDuration(job.Every), job.Every/time.Second)},
	}, nil
}

func quoteForUnit(arg string) string {
	if isBare(arg) {
		return arg
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, `%`, `%%`, `$`, `$$`).Replace(arg) + `"`
}

// parseUnits undoes renderUnits. Its quoting is a subset of the shell's, once % and $ are single again.
func parseUnits(service, timer string) (Job, bool) {
	commands, _ := splitCommands(strings.NewReplacer("%%", "%", "$$", "$").Replace(setting(service, "ExecStart")))
	job, ok := parseArguments(commands[0])
	if ok {
		job.Every = parseTimeSpan(setting(timer, "OnUnitActiveSec"))
	}
	return job, ok
}

// setting returns the last value that a unit gives to key.
func setting(unit, key string) (value string) {
	for line := range strings.Lines(strings.ReplaceAll(unit, "\\\n", " ")) {
		k, v, ok := strings.Cut(line, "=")
		if ok && strings.TrimSpace(k) == key {
			value = strings.TrimSpace(v)
		}
	}
	return value
}
