package probe

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/fetch"
)

// reason is why a probe failed.
type reason string

func (r reason) Error() string { return string(r) }

const (
	errCutShort      reason = "the answer was cut short; see the server's log"
	errEventTooLarge reason = "a stream event is larger than 1 MiB"
	errNotJSON       reason = "the answer is not the JSON of an OpenAI-style API; check the address"
	errNoCompletion  reason = "the answer holds no completion; check the address"
	errBadCounts     reason = "the answer holds impossible token counts or timings"
	errAborted       reason = "the server aborted the request; see its log"
	errTimeout       reason = "timed out before the answer ended"
	errInterrupted   reason = "interrupted"
)

// ErrNotLoaded is returned, with nothing sent, if a request would make the server load its model.
const ErrNotLoaded reason = "the model is not loaded, and a probe loads none; send it a request first"

const causeUnsupported = "the model does not serve this API"

// ServerError is a refusal or a failure that the server reported.
type ServerError struct {
	Status int // of the response: 200 for an error inside an answer
	// Message is an excerpt of the server's own words, fit for a terminal. They
	// may quote the prompt or the reply, so Error leaves them out.
	Message string

	cause string // what Message means, if that is known
}

func (e *ServerError) Error() string {
	what := fetch.StatusText(e.Status)
	if e.Status == http.StatusOK {
		what = "the server reported an error in its answer"
	}
	if e.cause == "" {
		return what + "; see the server's log"
	}
	return what + ": " + e.cause
}

func (s Server) newError(status int, body []byte) *ServerError {
	message := errorMessage(body)
	return &ServerError{Status: status, Message: s.excerpt(message), cause: causeOf(status, message)}
}

// excerpt shortens a server's words. The key is taken out first, because a key
// that had been cut short would not be found.
func (s Server) excerpt(text string) string {
	if s.Redact != nil {
		text = s.Redact(text)
	}
	return plain.Excerpt(text)
}

// errorMessage finds the message in {"error": {"message": ...}},
// {"error": ...} or {"message": ...}. Any other body is its own message.
func errorMessage(body []byte) string {
	var outer struct {
		Error   json.RawMessage
		Message string
	}
	var inner struct{ Message string }
	var text string
	// Each shape that does not fit leaves its variable empty.
	_ = json.Unmarshal(body, &outer)
	_ = json.Unmarshal(outer.Error, &inner)
	_ = json.Unmarshal(outer.Error, &text)
	return cmp.Or(inner.Message, text, outer.Message, string(body))
}

// causeOf puts the failures that servers are known to report into fixed words.
func causeOf(status int, message string) string {
	message = strings.ToLower(message)
	says := func(phrases ...string) bool {
		for _, phrase := range phrases {
			if strings.Contains(message, phrase) {
				return true
			}
		}
		return false
	}
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return "the API key is missing or wrong"
	case says("context size", "context length", "`inputs` tokens"):
		return "the context is too small; try a shorter prompt or fewer tokens"
	case says("loading model"):
		return "the model is still loading"
	case says("is not loaded"):
		return "the model is not loaded"
	case says("model") && says("not found", "does not exist"):
		return "the server has no such model"
	case says("out of memory"):
		return "the server is out of memory"
	case status == http.StatusTooManyRequests || says("overloaded", "queue is full"):
		return "the server is overloaded"
	case says("chat template", "template not found"):
		return "the chat template is missing or failed; try the completions API"
	case says("does not support chat", "does not support completions", "logits computation", "embedding model"):
		return causeUnsupported
	case status == http.StatusNotFound:
		return "the server has no such endpoint; check the address"
	}
	return ""
}

// transportError drops whatever net/http quotes of a malformed answer.
func (s Server) transportError(err error) error {
	if errors.Is(err, io.EOF) {
		return reason("the server closed the connection without an answer; see its log")
	}
	// Without its addresses, the reason is the same from one probe to the next.
	if opError, ok := errors.AsType[*net.OpError](err); ok && opError.Err != nil {
		err = opError.Err
	}
	if callError, ok := errors.AsType[*os.SyscallError](err); ok {
		err = callError.Err
	}
	text, _, _ := strings.Cut(err.Error(), `"`)
	return reason("no answer: " + s.excerpt(strings.TrimRight(text, ": ")))
}

// explain returns a timeout or an interrupt in place of err, if ctx has ended.
func explain(ctx context.Context, err error) error {
	switch {
	case err == nil || ctx.Err() == nil:
		return err
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return errTimeout
	}
	return errInterrupted
}
