package show

import (
	"io"
	"strings"
	"time"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/health"
)

type statusJSON struct {
	Alive      bool          `json:"alive"`
	LastTick   *time.Time    `json:"last_tick"`
	Targets    []targetJSON  `json:"targets"`
	Unrecorded []string      `json:"unrecorded"`
	Schedule   *scheduleJSON `json:"schedule"`
	Database   string        `json:"database"`
	SizeBytes  int64         `json:"size_bytes"`
	Findings   []findingJSON `json:"findings"`
}

type targetJSON struct {
	Target                string     `json:"target"`
	Address               *string    `json:"address"`
	Engine                *string    `json:"engine"`
	Model                 *string    `json:"model"`
	Models                []string   `json:"models"`
	State                 string     `json:"state"`
	LastAttempt           *time.Time `json:"last_attempt"`
	LastReading           *time.Time `json:"last_reading"`
	RestartSign           *string    `json:"restart_sign"`
	PromptTokensToday     *int64     `json:"prompt_tokens_today"`
	GenerationTokensToday *int64     `json:"generation_tokens_today"`
	Warning               *string    `json:"warning"`
	Replicas              *int       `json:"replicas"`
	ReplicasUp            *int       `json:"replicas_up"`
}

type scheduleJSON struct {
	Kind         string   `json:"kind"`
	EverySeconds *float64 `json:"every_seconds"`
	Probe        bool     `json:"probe"`
	Targets      []string `json:"targets"`
	Warning      *string  `json:"warning"`
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// WriteJSON writes the status for scripts.
func (s Status) WriteJSON(w io.Writer) error {
	out := statusJSON{
		Alive: s.IsRecording(), Targets: []targetJSON{}, Unrecorded: append([]string{}, s.Unrecorded...),
		Database: s.Database, SizeBytes: s.SizeBytes, Findings: findingsJSON(health.Failing(s.Problems())),
	}
	if last := s.LastTick(); !last.IsZero() {
		out.LastTick = &last
	}
	for _, t := range s.Targets {
		out.Targets = append(out.Targets, s.targetJSON(t))
	}
	if entry := s.Schedule; entry != nil {
		out.Schedule = &scheduleJSON{
			Kind: entry.Kind, Probe: entry.Probe, Targets: append([]string{}, entry.Targets...), Warning: orNull(s.ScheduleWarning(entry)),
		}
		if entry.Every != 0 {
			out.Schedule.EverySeconds = new(entry.Every.Seconds())
		}
	}
	return JSON(w, out)
}

func (s Status) targetJSON(t health.Target) targetJSON {
	var warnings []string
	for _, p := range s.shownProblems(t) {
		warnings = append(warnings, p.Text())
	}
	out := targetJSON{
		Target: t.Name, Address: orNull(t.Address), Engine: orNull(t.Engine),
		Model: orNull(strings.Join(t.Models, ", ")), Models: append([]string{}, t.Models...), State: stateOf(t),
		LastAttempt: s.timeOrNull(t.Span().LastAttemptMs), LastReading: s.timeOrNull(t.Span().LastReadingMs),
		RestartSign: orNull(t.RestartSign), PromptTokensToday: t.PromptTokensToday, GenerationTokensToday: t.GenerationTokensToday,
		Warning: orNull(strings.Join(warnings, "; ")),
	}
	if t.Replicas > 0 {
		out.Replicas = &t.Replicas
		out.ReplicasUp = &t.ReplicasUp
	}
	return out
}

func (s Status) timeOrNull(ms int64) *time.Time {
	if ms == 0 {
		return nil
	}
	return new(time.UnixMilli(ms).In(s.Now.Location()))
}
