package llamalog

import (
	"bytes"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
)

// Dates takes a log's requests with their times.
// llama.cpp logs no time of day, so the times are the carrier's or Ollama's.
type Dates interface {
	// SetTime gives the time of the line that is being read.
	SetTime(time.Time)
	// Add takes a request that has ended. One that has had no SetTime since it
	// began is not dated: it belongs to the next time, since the last may be days old.
	Add(r requestlog.Request, isDated bool)
}

// add counts a request that has ended.
func (p *Parser) add(request requestlog.Request, isDated bool) {
	p.Tally.Add(request)
	if p.Dates == nil {
		return
	}
	// Ollama logs a time with each reply. Elsewhere the next one may be days away, as from a script that starts the server.
	if !isDated && p.Ollama == nil {
		request.MarkEstimated()
	}
	p.Dates.Add(request, isDated)
}

// noteTime takes the line's time from text that begins like "2026-11-01T08:00:01.5Z".
func (p *Parser) noteTime(text []byte) {
	if p.Dates == nil || len(text) < len(time.DateTime) || text[len(time.DateOnly)] != 'T' {
		return
	}
	word := firstWord(text)
	at, err := time.Parse(time.RFC3339, string(word))
	if err != nil {
		return
	}
	p.zone = at.Location()
	p.setTime(at)
}

// noteAccessTime takes the time of Ollama's "[GIN] 2026/11/01 - 08:00:05 | ...",
// unless the carrier has given one. Its zone is that of Ollama's other lines.
func (p *Parser) noteAccessTime(line []byte) {
	if p.Dates == nil || p.timedLine == p.lines {
		return
	}
	if p.zone == nil {
		p.zone = time.Local
	}
	text, _, _ := bytes.Cut(after(line, "] "), []byte(" |"))
	if at, err := time.ParseInLocation("2006/01/02 - 15:04:05", string(text), p.zone); err == nil {
		p.setTime(at)
	}
}

// setTime passes on the first time of a line, which is the outermost carrier's.
func (p *Parser) setTime(at time.Time) {
	if p.timedLine != p.lines {
		p.timedLine = p.lines
		p.Dates.SetTime(at)
	}
}
