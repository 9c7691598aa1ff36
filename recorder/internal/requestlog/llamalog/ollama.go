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
	// Unexplained counts the replies to generation requests since the last request line.
	Unexplained int `json:"unexplained,omitempty"`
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
		if p.Ollama != nil && isGenerationReply(line) {
			p.Ollama.Unexplained++
		}
		return
	}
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
		name, _ := cutWord(after(message, " model="))
		p.Ollama.Loading = shortName(modelName(bytes.Trim(name, `"`)))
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

// isGenerationReply accepts the access line of a generation request that succeeded.
func isGenerationReply(line []byte) bool {
	path := after(after(line, "| 200 |"), "| POST ")
	for _, suffix := range []string{`/api/chat"`, `/api/generate"`, `/completions"`, `/v1/messages"`, `/v1/responses"`} {
		if contains(path, suffix) {
			return true
		}
	}
	return false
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

// LacksRequestLines reports whether Ollama has answered several generation
// requests in a row without logging their tokens. One or two prove nothing: a
// request that only loads or unloads a model has none.
func (s *State) LacksRequestLines() bool {
	const enough = 8
	return s.Ollama != nil && s.Ollama.Unexplained >= enough
}
