package sim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

const (
	contextTokens = 32768
	llamaSlots    = 4
)

type answer struct {
	status      int
	contentType string
	body        []byte
}

func (a answer) send(w http.ResponseWriter) {
	w.Header().Set("Content-Type", a.contentType)
	w.WriteHeader(a.status)
	_, _ = w.Write(a.body) // a client that left needs no answer
}

func jsonAnswer(body string) answer { return answer{http.StatusOK, "application/json", []byte(body)} }

func errorAnswer(status int, kind, message string) answer {
	return answer{status, "application/json", fmt.Appendf(nil, `{"error":{"message":%s,"type":%q,"code":%d}}`, quote(message), kind, status)}
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return string(quoted)
}

// ServeHTTP answers as the engine does. A stopped server drops the connection,
// by a panic with http.ErrAbortHandler; to have it refused, use Network or Listen.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.config.Engine.isLlama() {
		w.Header().Set("Server", "llama.cpp")
	}
	var reply answer
	s.locked(func() {
		switch {
		case s.process.stopped:
			panic(http.ErrAbortHandler)
		case s.process.loading:
			reply = errorAnswer(http.StatusServiceUnavailable, "unavailable_error", "Loading model")
		case !s.authorized(r):
			reply = errorAnswer(http.StatusUnauthorized, "authentication_error", "Invalid API Key")
		case r.Method != http.MethodPost || r.URL.Path != "/v1/chat/completions":
			reply = s.get(r.URL.Path, w.Header())
		}
	})
	if reply.status == 0 {
		s.chat(w, r)
		return
	}
	reply.send(w)
}

func (s *Server) authorized(r *http.Request) bool {
	guarded := strings.HasPrefix(r.URL.Path, "/v1/")
	if s.config.Engine.isLlama() {
		guarded = r.URL.Path != "/health" && r.URL.Path != "/v1/models"
	}
	return !guarded || s.config.APIKey == "" || r.Header.Get("Authorization") == "Bearer "+s.config.APIKey
}

func (s *Server) get(path string, header http.Header) answer {
	engine := s.config.Engine
	model := quote(s.config.Model)
	version := quote(s.process.software.Version)
	switch {
	case path == "/metrics":
		return s.scrape(header)
	case path == "/health" && engine.isLlama():
		return jsonAnswer(`{"status":"ok"}`)
	case path == "/health":
		return answer{http.StatusOK, "text/plain", nil}
	case path == "/v1/models":
		return jsonAnswer(`{"object":"list","data":[{"id":` + model + `,"object":"model",` + s.modelDetails() + `}]}`)
	case path == "/info" && engine == TGI:
		return jsonAnswer(fmt.Sprintf(`{"model_id":%s,"max_total_tokens":%d,"version":%s}`, model, contextTokens, version))
	case path == "/version" && engine.isVLLM():
		return jsonAnswer(`{"version":` + version + `}`)
	case path == "/server_info" && engine == SGLang:
		return jsonAnswer(`{"model_path":` + s.quotedModelPath() + `,"version":` + version + `}`)
	case path == "/props" && engine.isLlama():
		return jsonAnswer(fmt.Sprintf(`{"default_generation_settings":{"n_ctx":%d},"total_slots":%d,"model_alias":%s,`+
			`"model_path":%s,"endpoint_slots":true,"endpoint_metrics":true,"is_sleeping":%t,"build_info":%s}`,
			contextTokens, llamaSlots, model, s.quotedModelPath(), s.process.asleep, version))
	case path == "/slots" && engine.isLlama():
		s.process.asleep = false
		slots := make([]string, llamaSlots)
		for id := range slots {
			slots[id] = fmt.Sprintf(`{"id":%d,"n_ctx":%d,"is_processing":%t}`, id, contextTokens, id < s.process.running+s.process.chats)
		}
		return jsonAnswer("[" + strings.Join(slots, ",") + "]")
	default:
		return errorAnswer(http.StatusNotFound, "not_found_error", "Not Found")
	}
}

func (s *Server) quotedModelPath() string { return quote("/models/" + s.process.software.ModelFile) }

// modelDetails returns the members of an entry in /v1/models that differ by engine.
func (s *Server) modelDetails() string {
	switch engine := s.config.Engine; {
	case engine.isLlama():
		return fmt.Sprintf(`"owned_by":"llamacpp","meta":{"n_ctx":%d}`, contextTokens)
	case engine == TGI:
		return `"owned_by":` + quote(s.config.Model)
	case engine == SGLang:
		return fmt.Sprintf(`"owned_by":"sglang","max_model_len":%d`, contextTokens)
	default:
		return fmt.Sprintf(`"owned_by":"vllm","root":%s,"max_model_len":%d`, s.quotedModelPath(), contextTokens)
	}
}
