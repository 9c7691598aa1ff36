package sim

import (
	"cmp"
	"path"
)

// Software is what a process runs. The server tells it where its engine does.
type Software struct {
	// Version is "1.0.0-sim" if empty, and "b1-sim" on llama.cpp.
	Version string
	// ModelFile has no folder. If empty, it is the last part of the model's name.
	ModelFile string
	// DraftAcceptance, from 0 to 1, is the share of drafted tokens that are kept.
	// Above 0, vLLM V1 and the newer llama.cpp show the counters of speculative decoding.
	DraftAcceptance float64
}

// SetSoftware changes what the server runs from the next Start on.
func (s *Server) SetSoftware(software Software) { s.locked(func() { s.nextSoftware = software }) }

func (software Software) withDefaults(config Config) Software {
	version := "1.0.0-sim"
	if config.Engine.isLlama() {
		version = "b1-sim"
	}
	software.Version = cmp.Or(software.Version, version)
	software.ModelFile = cmp.Or(software.ModelFile, path.Base(config.Model))
	return software
}

// writeDrafts adds the counters of speculative decoding, which drafts one token for each that is generated.
func (s *Server) writeDrafts(out *page, prefix string) {
	acceptance := s.process.software.DraftAcceptance
	if acceptance == 0 {
		return
	}
	out.each(prefix+"spec_decode_num_draft_tokens_total", "counter", "Tokens drafted.", generationOf)
	out.each(prefix+"spec_decode_num_accepted_tokens_total", "counter", "Drafted tokens that were kept.", func(t *tally) float64 {
		return float64(int64(acceptance * generationOf(t)))
	})
}
