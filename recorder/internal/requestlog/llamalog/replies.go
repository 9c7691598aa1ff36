package llamalog

import (
	"bytes"
	"cmp"
	"time"

	"github.com/tokrec/tokrec/recorder/internal/requestlog"
)

// replies pairs Ollama's replies with its tasks, to find the requests whose
// tokens are not logged, such as those of cloud models.
type replies struct {
	// Unanswered counts the generating tasks that no reply has been paired with.
	Unanswered int `json:"unanswered,omitempty"`
	// LogsEmbeddings says that an embedding has had a task since the last load.
	LogsEmbeddings bool `json:"logs_embeddings,omitempty"`
	// JustLoaded says that a model was loaded since the last reply.
	JustLoaded bool `json:"just_loaded,omitempty"`
	// Interrupted is the model of a task that was cancelled while its client still
	// waited. For `format` on a thinking model, Ollama does that and starts a second pass.
	Interrupted string `json:"interrupted,omitempty"`
}

// slowestPreload is the most that a request takes which only keeps a loaded model loaded.
const slowestPreload = time.Second

// parseReply parses `[GIN] 2026/11/01 - 08:00:05 | 200 | 2.5s | 127.0.0.1 | POST "/api/chat"`.
func (p *Parser) parseReply(line []byte) {
	path := after(line, "| POST ")
	isEmbedding := contains(path, "/embed")
	if !isEmbedding && !isGenerationPath(path) {
		return
	}
	o := p.Ollama
	for i := range p.process(0).Tasks {
		p.process(0).Tasks[i].Answered = true
	}
	if o.Interrupted != "" {
		p.add(requestlog.Request{Model: o.Interrupted, Outcome: requestlog.Cancelled}, true)
	}
	tookText, _, _ := bytes.Cut(after(line, "| 200 |"), []byte("|"))
	took, err := time.ParseDuration(string(bytes.TrimSpace(tookText)))
	mayBePreload := took < slowestPreload || o.JustLoaded && contains(path, "/api/")
	switch {
	case err != nil: // it was refused
	case isEmbedding && o.LogsEmbeddings:
	case !isEmbedding && o.Unanswered > 0:
		o.Unanswered--
	case isEmbedding || !mayBePreload:
		// The reply names no model, and may be that of one which is not loaded here.
		p.add(requestlog.Request{Model: requestlog.Several, CachedUnknown: true, Tokenless: true}, true)
	}
	o.JustLoaded = false
	o.Interrupted = ""
}

func isGenerationPath(path []byte) bool {
	for _, suffix := range []string{`/api/chat"`, `/api/generate"`, `/completions"`, `/v1/messages"`, `/v1/responses"`} {
		if contains(path, suffix) {
			return true
		}
	}
	return false
}

// noteTask notes that a task has begun, which is no new request if it is a second pass.
func (r *replies) noteTask() {
	if r.Interrupted == "" {
		r.Unanswered++
	}
	r.Interrupted = ""
}

// noteEnd notes the end of a task, and leaves the request of an interrupted one to the next task or reply.
func (r *replies) noteEnd(t *task, request *requestlog.Request) {
	switch {
	case t.Continuation:
	case t.Outcome == requestlog.Cancelled && !t.Answered && r.Interrupted == "":
		r.Interrupted = request.Model
		request.Continuation = true
	case t.Outcome == requestlog.Finished && t.Released && !t.Generates:
		r.LogsEmbeddings = true
		r.Unanswered = max(r.Unanswered-1, 0)
	}
}

// parseMLXPrompt parses the MLX runner's `msg="cache hit" total=9600 matched=9000 cached=9000`. It logs no output.
func (p *Parser) parseMLXPrompt(message []byte) {
	prompt, _ := numberAfter(message, " total=")
	cached, _ := numberAfter(message, " cached=")
	p.Ollama.Unanswered++
	p.add(requestlog.Request{
		Model: cmp.Or(p.Ollama.soleModel(), requestlog.Several), Tokenless: true,
		UncachedTokens: max(prompt-cached, 0), CachedTokens: min(cached, prompt), ContextTokens: prompt,
	}, true)
}
