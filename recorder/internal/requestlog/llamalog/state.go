package llamalog

import (
	"cmp"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
)

// State is what a parser keeps between reads. Of the log's text it holds only the names of models.
type State struct {
	// Processes are the server itself and, for a router, its children.
	Processes []*process `json:"processes,omitempty"`
	// Ollama is nil unless the log is Ollama's.
	Ollama *ollama `json:"ollama,omitempty"`
	// Recognised says that some line was a server's, and Foreign that some line was not.
	Recognised bool `json:"recognised,omitempty"`
	Foreign    bool `json:"foreign,omitempty"`
	// SharedFile says that a router's child wrote to the file by itself, as with
	// --log-file. Each child then overwrites what the others wrote.
	SharedFile bool `json:"shared_file,omitempty"`
	// EarlierPromptsCounted says that the counters have given the prompt of any request whose launch was not seen.
	EarlierPromptsCounted bool `json:"earlier_prompts_counted,omitempty"`
	// Last is the last request that was released, and BeforeLast the one before.
	Last       requestMark `json:"last,omitzero"`
	BeforeLast requestMark `json:"before_last,omitzero"`
}

// Forget drops what is known of models and requests. It is for a log of which lines were skipped.
func (s *State) Forget() {
	s.Processes = nil
	s.SharedFile = false
	if s.Ollama != nil {
		s.Ollama = &ollama{}
	}
}

// PromptsWereCounted tells the parser that the counters have been the source of
// usage until now, and so hold the computed prompts of the open requests.
func (s *State) PromptsWereCounted() {
	s.EarlierPromptsCounted = s.Ollama == nil
	for _, process := range s.Processes {
		for i := range process.Tasks {
			process.Tasks[i].PromptCounted = s.Ollama == nil
		}
	}
}

// Open returns the open requests by model.
func (s *State) Open() map[string]requestlog.Open {
	byModel := map[string]requestlog.Open{}
	for _, process := range s.Processes {
		for _, t := range process.Tasks {
			open := byModel[process.Model]
			open.Requests++
			open.PromptTokens += cmp.Or(t.PromptTokens, requestlog.UnknownSize)
			byModel[process.Model] = open
		}
	}
	return byModel
}

// ModelFile returns the name of the file that a single server has loaded, if the log showed it.
func (s *State) ModelFile() string {
	for _, process := range s.Processes {
		if process.Port == 0 {
			return process.ModelFile
		}
	}
	return ""
}
