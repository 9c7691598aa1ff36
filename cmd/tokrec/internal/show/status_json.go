package show

import (
	"io"
	"strings"
	"time"

	"github.com/tokrec/tokrec/internal/plain"
)

type statusJSON struct {
	Alive      bool          `json:"alive"`
	LastTick   *time.Time    `json:"last_tick"`
	Targets    []targetJSON  `json:"targets"`
	Unrecorded []string      `json:"unrecorded"`
	Schedule   *scheduleJSON `json:"schedule"`
	Database   string        `json:"database"`
	SizeBytes  int64         `json:"size_bytes"`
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
	out := statusJSON{Alive: s.isAlive(), Targets: []targetJSON{}, Unrecorded: append([]string{}, s.Unrecorded...), Database: s.Database, SizeBytes: s.SizeBytes}
	if last := s.LastTick(); !last.IsZero() {
		out.LastTick = &last
	}
	for _, t := range s.Targets {
		out.Targets = append(out.Targets, targetJSON{
			Target: t.Name, Address: orNull(t.Address), Engine: orNull(t.Engine),
			Model: orNull(strings.Join(t.Models, ", ")), Models: append([]string{}, t.Models...), State: state(t),
			LastAttempt: s.time(t.LastAttemptMs), LastReading: s.time(t.LastReadingMs), RestartSign: orNull(t.RestartSign),
			PromptTokensToday: t.PromptTokensToday, GenerationTokensToday: t.GenerationTokensToday, Warning: orNull(s.warning(t, out.Alive, plain.Arguments(t.Name))),
		})
	}
	if job := s.Schedule; job != nil {
		out.Schedule = &scheduleJSON{Kind: job.Kind, Probe: job.Probe, Targets: append([]string{}, job.Targets...), Warning: orNull(s.scheduleWarning())}
		if job.Every != 0 {
			out.Schedule.EverySeconds = new(job.Every.Seconds())
		}
	}
	return JSON(w, out)
}
