package incident

import (
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/store"
)

// Words returns the cause for a sentence: "more traffic".
func (c Cause) Words() string {
	if c == SlowerServer {
		return "a slower server"
	}
	return strings.ReplaceAll(string(c), "_", " ")
}

// effect words what was slow: "first token 5.7 s (usual 170 ms)". It is empty if no time was measured.
func (i *Incident) effect() string {
	if i.ValueMs == nil {
		return ""
	}
	name := i.Metric
	switch i.Metric {
	case "ttft":
		name = "first token"
	case "itl", "tpot":
		name = "each token"
	}
	if i.Source == store.FromTick {
		name = "probes' " + name
	}
	return name + " " + duration(*i.ValueMs) + " (usual " + duration(*i.UsualMs) + ")"
}

// FullDetail is the Detail and the ProbeError.
func (i *Incident) FullDetail() string { return joinClauses(i.Detail, i.ProbeError) }

// Evidence is all that is known: what was slow, and the FullDetail.
func (i *Incident) Evidence() string { return joinClauses(i.effect(), i.FullDetail()) }

func duration(ms float64) string {
	if ms >= 1000 {
		return plain.Number(ms/1000) + " s"
	}
	return plain.Number(ms) + " ms"
}
