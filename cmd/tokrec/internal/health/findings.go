package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/internal/problem"
	"github.com/tokrec/tokrec/store"
)

// Check names one thing that can be wrong. Scripts depend on the names.
type Check string

// The checks of the present state.
const (
	Recorder Check = "recorder"
	Unread   Check = "unread"
	Hung     Check = "hung"
	Probes   Check = "probes"
	Counting Check = "counting"
)

// The checks of a window against [Limits].
const (
	TTFT    Check = "ttft"
	Waiting Check = "waiting"
	Cost    Check = "cost"
	Tokens  Check = "tokens"
)

// TargetChecks returns the checks that [Snapshot.Findings] makes of each target.
func TargetChecks() []Check { return []Check{Unread, Hung, Probes, Counting} }

// Finding is a check that fails.
type Finding struct {
	Check Check
	// Target is empty for a finding about the recorder, or about a sum over targets.
	Target string
	Detail string
}

// Findings returns what is wrong at present: at most one finding for each check and target.
func (s Snapshot) Findings() (findings []Finding) {
	add := func(check Check, target, detail string) {
		if detail != "" {
			findings = append(findings, Finding{check, target, detail})
		}
	}
	add(Recorder, "", s.recorderDetail())
	for _, t := range s.Targets {
		if t.Retired || t.Damage != nil {
			continue
		}
		add(Unread, t.Name, s.unreadDetail(t))
		add(Hung, t.Name, t.hungDetail())
		add(Probes, t.Name, t.probesDetail())
		add(Counting, t.Name, t.countingDetail())
	}
	return findings
}

// Each function below returns the detail of a finding, or "" if its check holds.

func (s Snapshot) recorderDetail() string {
	last := s.LastTick()
	switch {
	case s.IsRecording() || s.AllRetired():
		return ""
	case slices.ContainsFunc(s.Targets, func(t Target) bool { return s.isInFuture(t.LastTickMs) }):
		return futureAdvice
	case !last.IsZero():
		return "the last tick was " + plain.Duration(s.Now.Sub(last)) + " ago; `tokrec status` shows the schedule"
	case !s.LastImport().IsZero():
		return ""
	}
	return "no tick has run; start with `tokrec cron install`"
}

func (s Snapshot) isUnread(t Target) bool {
	return t.State != store.Asleep && s.isOverdue(t.Span().LastReadingMs, t)
}

func (s Snapshot) unreadDetail(t Target) string {
	if !s.isUnread(t) {
		return ""
	}
	detail := "no reading yet"
	if lastMs := t.Span().LastReadingMs; lastMs != 0 {
		detail = "no reading for " + plain.Duration(s.age(lastMs))
	}
	if t.State != store.Up && t.State != "" {
		detail += "; " + cmp.Or(t.Detail, string(t.State))
	}
	return detail
}

func (t Target) hungDetail() string {
	var parts []string
	for _, stretch := range t.Hung {
		if len(t.Models) > 1 {
			parts = append(parts, stretch.Model+" has "+stretch.String())
		} else {
			parts = append(parts, stretch.String())
		}
	}
	if len(t.HungSources) > 0 {
		parts = append(parts, plain.List(t.HungSources)+" had requests, and no progress")
	}
	if parts == nil {
		return ""
	}
	return strings.Join(parts, "; ") + "; read the server's log, and restart it"
}

func (t Target) probesDetail() string {
	if t.FailedProbe == nil {
		return ""
	}
	return fmt.Sprintf("the last three probes failed (%s); `tokrec probe %s` shows the server's answer", t.FailedProbe.Error, plain.Arguments(t.Name))
}

// countingDetail leaves out [problem.NeedsLog]: a server with no log is counted as well as it can be.
func (t Target) countingDetail() string {
	var parts []string
	for _, caveat := range t.Problems {
		if caveat.UntilMs == 0 && caveat.Kind.Entry().Check == problem.CheckCounting {
			parts = append(parts, caveat.Detail)
		}
	}
	return strings.Join(parts, "; ")
}
