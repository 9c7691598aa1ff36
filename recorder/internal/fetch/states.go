package fetch

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"syscall"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/recorder/internal/engine"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// Every detail here is stored, so none quotes a body.

const checkAddress = "check that the address is the LLM server's own, with any --api-prefix"

func failed(state store.State, detail string) stitch.Status {
	return stitch.Status{State: state, Detail: detail, NeedsPerson: state == store.Unauthorized || state == store.NoMetrics}
}

func loading() stitch.Status {
	return failed(store.Loading, "the model is still loading; a later tick will read it")
}

func asleep() stitch.Status {
	return failed(store.Asleep, "the model is asleep; it is read again once something wakes it")
}

func badResponse(cause string) stitch.Status {
	return failed(store.BadResponse, cause+"; "+checkAddress)
}

// interpret turns the answer of /metrics into an attempt.
func interpret(response *http.Response, whole, sentKey bool) stitch.Answer {
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(response.Body, 4096))
		return stitch.Answer{Status: refused(&answer{response.StatusCode, response.Header}, body, sentKey)}
	}
	reading, err := engine.Read(response.Body, whole)
	switch {
	case errors.Is(err, engine.ErrNoEngine):
		return stitch.Answer{Status: failed(store.NoMetrics, err.Error()+"; if it is vLLM, start it without --disable-log-stats; otherwise "+checkAddress)}
	case err != nil:
		return stitch.Answer{Status: badResponse(err.Error())}
	}
	if token := response.Header.Get("Process-Start-Time-Unix"); token != "" {
		reading.Identity = stitch.Identity{Token: tidyName(token)}
	}
	return stitch.AnswerOf(reading)
}

// isLoading is strict, because a first reading after it counts in full: a proxy's 503 does not do.
func isLoading(status int, body []byte) bool {
	return status == http.StatusServiceUnavailable &&
		(bytes.Contains(bytes.ToLower(body), []byte("loading")) || bytes.Contains(body, []byte("unavailable_error")))
}

func refused(a *answer, body []byte, sentKey bool) stitch.Status {
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", a.StatusCode, http.StatusText(a.StatusCode)))
	wantsKey := a.StatusCode == http.StatusUnauthorized || a.StatusCode == http.StatusForbidden
	switch {
	case isLoading(a.StatusCode, body):
		return loading()
	case wantsKey && sentKey:
		return failed(store.Unauthorized, "the key was refused; check TOKREC_API_KEY, or the target's api_key_file or api_key_env")
	case wantsKey:
		return failed(store.Unauthorized, "the server wants a key; set TOKREC_API_KEY, or api_key_file in the config")
	case a.StatusCode == http.StatusNotImplemented:
		return failed(store.NoMetrics, "metrics are switched off; start llama-server with --metrics")
	case a.StatusCode == http.StatusNotFound && bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")):
		return badResponse("a web server answers, and has no /metrics")
	case a.StatusCode == http.StatusNotFound:
		return failed(store.NoMetrics, "there is no /metrics; "+checkAddress+"; if it is SGLang, start it with --enable-metrics")
	}
	if to, err := url.Parse(a.Header.Get("Location")); err == nil && a.StatusCode/100 == 3 {
		if to.Host == "" {
			return badResponse("the server redirects in a circle")
		}
		return badResponse("the server redirects to " + plain.Excerpt(to.Scheme+"://"+to.Host) + ", which is not followed")
	}
	return failed(store.BadResponse, "the server answered "+status+"; look at its log, and "+checkAddress)
}

// failure turns the lack of an answer into an attempt.
func (c *Client) failure(ctx context.Context, err error) stitch.Status {
	if urlError, ok := errors.AsType[*url.Error](err); ok {
		err = urlError.Err
	}
	cause := c.Redact(plain.Excerpt(err.Error()))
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
		return stitch.Status{State: store.Unreachable, NeedsPerson: true, Detail: cause + "; for a private CA, set the target's ca_file in the config"}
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

// Redact takes the key out of a text.
func (c *Client) Redact(text string) string {
	const shortestKey = 6 // a shorter one would match ordinary words
	if len(c.key) < shortestKey {
		return text
	}
	return strings.ReplaceAll(text, c.key, "[key]")
}
