package sim

import (
	"bytes"
	"net/http"
	"strconv"
)

// Fault is a way for one /metrics answer to be no reading.
type Fault int

// The faults.
const (
	NoFault    Fault = iota
	FaultEmpty       // 200 with no body
	FaultHTML        // 200 with a proxy's page
	FaultCut         // 200 with a body that ends in mid-line
	FaultNaN         // the prompt token counter is NaN
	Fault500         // HTTP 500
)

// Faults lists every fault but NoFault.
func Faults() []Fault { return []Fault{FaultEmpty, FaultHTML, FaultCut, FaultNaN, Fault500} }

// FailNext spoils the next /metrics answer, which then shows nothing.
func (s *Server) FailNext(fault Fault) { s.locked(func() { s.fault = fault }) }

// OmitNext leaves a family out of the next /metrics answer. Name it as in
// Engine.Families: with the colon and any _total, also for VLLMOpenMetrics.
func (s *Server) OmitNext(family string) { s.locked(func() { s.omit = family }) }

// scrape answers /metrics and notes what the answer showed.
func (s *Server) scrape(header http.Header) answer {
	engine := s.config.Engine
	fault := s.fault
	out := &page{engine: engine, omit: s.omit, tallies: s.process.tallies}
	s.fault = NoFault
	s.omit = ""
	if engine == LlamaCppOld || s.config.WokenByMetrics {
		s.process.asleep = false
	}
	switch fault {
	case FaultEmpty:
		return answer{http.StatusOK, "text/plain", nil}
	case FaultHTML:
		return answer{http.StatusOK, "text/html", []byte("<!DOCTYPE html>\n<html><body><h1>Please sign in</h1></body></html>\n")}
	case Fault500:
		return answer{http.StatusInternalServerError, "text/plain", []byte("Internal Server Error")}
	case FaultNaN:
		out.notANumber = engine.Families().Prompt
		out.omit = ""
	case NoFault:
		s.noteShown(out.omit)
	}
	switch {
	case engine.isLlama():
		header.Set("Process-Start-Time-Unix", strconv.FormatInt(s.process.startHeader, 10))
		s.writeLlama(out)
	case engine == SGLang:
		s.writeSGLang(out)
	case engine == TGI:
		s.writeTGI(out)
	default:
		s.writeVLLM(out)
	}
	contentType := "text/plain; version=0.0.4"
	if engine == VLLMOpenMetrics {
		contentType = "application/openmetrics-text; version=1.0.0; charset=utf-8"
		out.write("# EOF\n")
	}
	if fault == FaultCut {
		out.body = bytes.TrimRight(out.body[:len(out.body)/2], "\n")
	}
	return answer{http.StatusOK, contentType, out.body}
}

// noteShown remembers the counters of a good answer, but for the family that it omits.
func (s *Server) noteShown(omit string) {
	now := s.process.counters()
	shown := &s.process.shown
	families := s.config.Engine.Families()
	if s.config.Engine.isLlama() {
		now = Counters{Prompt: sixDigits(now.Prompt - now.Cached), Cached: sixDigits(now.Cached), Generation: sixDigits(now.Generation)}
	}
	note := func(family string, into *int64, value int64) {
		if family != omit {
			*into = value
		}
	}
	note(families.Prompt, &shown.Prompt, now.Prompt)
	note(families.Cached, &shown.Cached, now.Cached)
	note(families.Generation, &shown.Generation, now.Generation)
	note(families.Requests, &shown.Requests, now.Requests)
}

func sixDigits(count int64) int64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(float64(count), 'g', 6, 64), 64)
	return int64(rounded)
}
