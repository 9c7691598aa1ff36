package fetch

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"syscall"

	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/gateway"
	"github.com/tokrec/tokrec/recorder/internal/observed"
	"github.com/tokrec/tokrec/store"
)

// Every detail here is stored, so none quotes a body.

const checkAddress = "check that the address is the LLM server's own, with any --api-prefix"

func failed(state store.State, detail string) observed.Status {
	return observed.Status{State: state, Detail: detail, NeedsPerson: state == store.Unauthorized || state == store.NoMetrics}
}

func loading() observed.Status {
	return failed(store.Loading, "the model is still loading; a later tick will read it")
}

func asleep() observed.Status {
	return failed(store.Asleep, "the model is asleep; it is read again once something wakes it")
}

func badResponse(cause string) observed.Status {
	return failed(store.BadResponse, cause+"; "+checkAddress)
}

// interpret turns the successful response of a metrics page into an answer. whole says that the body is known to be complete.
func (c *Client) interpret(response *http.Response, whole bool) observed.Answer {
	body := bufio.NewReaderSize(response.Body, gateway.HeadBytes)
	// A page that speaks for other servers is read for those, even if it has a gateway's series too.
	if head, _ := body.Peek(gateway.HeadBytes); gateway.IsLiteLLM(head) && c.Address.MetricsPath() == "" {
		shown, err := gateway.ReadLiteLLM(body, whole, c.UserLabel)
		if err != nil {
			return observed.Answer{Status: failed(store.BadResponse, err.Error())}
		}
		// To the counting rules it is a router with no model loaded: up, and with nothing to count.
		return observed.Answer{Status: observed.Status{State: store.Up}, Router: true, Gateway: shown}
	}
	sources, err := engine.Read(body, whole)
	switch {
	case c.Address.IsFederation() && (errors.Is(err, engine.ErrEmpty) || errors.Is(err, engine.ErrNoEngine)):
		return observed.Answer{Status: failed(store.NoMetrics, "Prometheus has no recent series of an LLM server for this address; "+
			"check its match[], and that the servers are up and being scraped")}
	case errors.Is(err, engine.ErrNoEngine), errors.Is(err, engine.ErrNoTokenCounters):
		return observed.Answer{Status: failed(store.NoMetrics, err.Error()+"; "+engine.NoTokensAdvice+"; otherwise "+checkAddress)}
	case err != nil:
		return observed.Answer{Status: badResponse(err.Error())}
	}
	answer := observed.Answer{Status: observed.Status{State: store.Up}, Sources: sources}
	token := response.Header.Get("Process-Start-Time-Unix")
	if reading := onlyReading(answer); reading != nil && token != "" {
		reading.Identity = observed.Identity{Token: storableName(token)}
	}
	return answer
}

// isLoading recognises llama.cpp's own error while it loads. No other 503 will
// do, such as a proxy's, because the first reading after a load counts in full.
func isLoading(err error) bool {
	r, ok := errors.AsType[*Refusal](err)
	var body struct {
		Error struct{ Type, Message string }
	}
	return ok && r.StatusCode == http.StatusServiceUnavailable && json.Unmarshal(r.Body, &body) == nil &&
		body.Error.Type == "unavailable_error" && strings.Contains(strings.ToLower(body.Error.Message), "loading")
}

// refused explains a response whose status is not 200.
func (c *Client) refused(r *Refusal) observed.Status {
	wantsKey := r.StatusCode == http.StatusUnauthorized || r.StatusCode == http.StatusForbidden
	switch {
	case isLoading(r):
		return loading()
	case wantsKey && c.key != "":
		return failed(store.Unauthorized, "the key was refused; check TOKREC_API_KEY, or the target's api_key_file or api_key_env")
	case wantsKey:
		return failed(store.Unauthorized, "the server wants a key; set TOKREC_API_KEY, or api_key_file in the config")
	case r.StatusCode == http.StatusNotImplemented:
		return failed(store.NoMetrics, "metrics are switched off; start llama-server with --metrics, or name the file of its output with --log")
	case r.StatusCode == http.StatusNotFound && bytes.HasPrefix(bytes.TrimSpace(r.Body), []byte("<")):
		return badResponse("a web server answers, and has no /metrics")
	case r.StatusCode == http.StatusNotFound:
		return failed(store.NoMetrics, "there is no /metrics; "+checkAddress+"; if it is SGLang, start it with --enable-metrics")
	}
	if to, err := url.Parse(r.Header.Get("Location")); err == nil && r.StatusCode/100 == 3 {
		if to.Host == "" {
			return badResponse("the server redirects in a circle")
		}
		return badResponse("the server redirects to " + c.Excerpt(to.Scheme+"://"+to.Host) + ", which is not followed")
	}
	return failed(store.BadResponse, "the server answered "+StatusText(r.StatusCode)+"; look at its log, and "+checkAddress)
}

// failure explains the error of a request.
func (c *Client) failure(ctx context.Context, err error) observed.Status {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return c.refused(refusal)
	}
	cause := c.Excerpt(err.Error())
	_, isCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, isName := errors.AsType[*net.DNSError](err)
	switch {
	case !isName && isRefused(err):
		return failed(store.Down, "connection refused; start the server, or check the address "+c.Address.String())
	case c.Address.Socket != "" && errors.Is(err, fs.ErrNotExist):
		return failed(store.Down, "there is no socket "+c.Address.Socket+"; start the server, or check the path")
	case isName:
		return failed(store.Unreachable, cause+"; check the host's name")
	case ctx.Err() != nil:
		return failed(store.Timeout, "no whole answer in time; if the server is only busy, raise the timeout")
	case isCertificate:
		return observed.Status{State: store.Unreachable, NeedsPerson: true, Detail: cause + "; for a private CA, set the target's ca_file in the config"}
	case errors.Is(err, http.ErrSchemeMismatch), strings.Contains(cause, "does not look like a TLS handshake"):
		return failed(store.Unreachable, "the server does not speak HTTPS; write its address with http://")
	case strings.Contains(cause, "malformed"):
		return badResponse("the answer is not HTTP")
	}
	return failed(store.Unreachable, cause+"; check the address and the network")
}

func isRefused(err error) bool {
	const windowsRefused = syscall.Errno(10061)
	return errors.Is(err, syscall.ECONNREFUSED) || runtime.GOOS == "windows" && errors.Is(err, windowsRefused)
}
