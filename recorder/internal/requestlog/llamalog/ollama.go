package llamalog

import (
	"bytes"
	"slices"
	"strings"
)

// ollama follows which models Ollama has loaded. Request lines name no model,
// so a request's model is known only while just one is loaded.
type ollama struct {
	// Loaded are the models that may be loaded. The log shows loads, but not unloads.
	// A model whose name was not logged has the name "".
	Loaded []string `json:"loaded,omitempty"`
	// Loading is the name of the model that is being loaded, once it is logged.
	Loading string `json:"loading,omitempty"`
	// CutsPrompt says that Ollama has shortened the prompt of the task to come.
	CutsPrompt bool `json:"cuts_prompt,omitempty"`
	replies
}

func (o *ollama) soleModel() string {
	if len(o.Loaded) != 1 {
		return ""
	}
	return o.Loaded[0]
}

// parseOllamaLine parses one of Ollama's own lines.
func (p *Parser) parseOllamaLine(line []byte) {
	if hasPrefix(line, "[GIN] ") {
		p.noteAccessTime(line)
		if p.Ollama != nil {
			p.parseReply(line)
		}
		return
	}
	p.noteTime(line[len("time="):])
	message := after(after(line, " source="), " msg=")
	switch {
	case hasPrefix(message, `"Listening on `) && contains(message, "(version "):
		p.removeProcesses(func(*process) bool { return true })
		p.Ollama = &ollama{}
	case hasPrefix(message, `"starting llama-server"`):
		p.ExpectOllama()
		p.Ollama.Loading = ""
	case hasPrefix(message, `"template selection"`):
		p.ExpectOllama()
		p.Ollama.Loading = modelIn(message)
	case hasPrefix(message, `"starting mlx runner subprocess"`):
		p.ExpectOllama()
		p.Ollama.Loading = modelIn(message)
	case p.Ollama != nil && (hasPrefix(message, `"cache hit" total=`) || hasPrefix(message, `"cache miss" total=`)):
		p.parseMLXPrompt(message)
	case p.Ollama != nil && hasPrefix(message, `"truncating input prompt"`):
		p.Ollama.CutsPrompt = true
	case hasPrefix(message, `"loaded runners"`):
		p.ExpectOllama()
		count, _ := numberAfter(message, " count=")
		p.noteLoad(count)
	}
}

// noteLoad notes that a model has been loaded, which makes count in all.
func (p *Parser) noteLoad(count int64) {
	o := p.Ollama
	p.sawOllamaLoad = true
	o.JustLoaded = true
	o.LogsEmbeddings = o.LogsEmbeddings && count > 1
	if count == 1 {
		p.removeProcesses(func(*process) bool { return true })
		o.Loaded = nil
	}
	if len(o.Loaded) < maxProcesses && !slices.Contains(o.Loaded, o.Loading) {
		o.Loaded = append(o.Loaded, o.Loading)
	}
	if count > 1 && len(o.Loaded) == 1 {
		o.Loaded = append(o.Loaded, "") // loaded before the log was first read
	}
	o.Loading = ""
}

func modelIn(message []byte) string {
	name := firstWord(after(message, " model="))
	return shortName(modelName(bytes.Trim(name, `"`)))
}

// shortName returns a model's name as Ollama's API gives it, which leaves out
// Ollama's own host and the namespace "library".
func shortName(full string) string {
	host, rest, _ := strings.Cut(full, "/")
	if name, ok := strings.CutPrefix(rest, "library/"); ok {
		return name
	}
	if strings.HasSuffix(host, ".ollama.ai") {
		return rest
	}
	return full
}

// ExpectOllama says that the log is Ollama's, for one that does not show Ollama's start.
func (s *State) ExpectOllama() {
	if s.Ollama == nil {
		s.Ollama = &ollama{}
	}
}

// OllamaHasLoaded gives the models that Ollama listed just before its log was
// read to the end. If the log showed a load, the list may be older, and is ignored.
func (p *Parser) OllamaHasLoaded(models []string) {
	p.ExpectOllama()
	// With none listed, the next request comes after a load, which says how many there are.
	if !p.sawOllamaLoad && len(models) > 0 {
		p.Ollama.Loaded = slices.Clone(models)
	}
}
