package fetch

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
)

const (
	// maxJSONBytes bounds the answer of any endpoint but the metrics.
	maxJSONBytes    = 4 << 20
	maxRefusalBytes = 64 << 10
)

// Request is a GET, or a POST if it has a body.
type Request struct {
	URL    string
	Body   []byte
	Header http.Header
	// Close ends the connection after the response.
	Close bool
}

// Refusal is a response whose status is not 200, with the start of its body.
type Refusal struct {
	StatusCode int
	Header     http.Header
	Body       []byte
}

func (r *Refusal) Error() string { return StatusText(r.StatusCode) }

// Send returns a response with the status 200, which the caller must close. For any other it
// returns a [*Refusal]. The error of a request that got no response omits the URL, which may hold a password.
func (r Request) Send(ctx context.Context, client *http.Client) (*http.Response, error) {
	method := http.MethodGet
	if r.Body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, r.URL, bytes.NewReader(r.Body))
	if err != nil {
		return nil, withoutURL(err)
	}
	maps.Copy(request.Header, r.Header)
	request.Close = r.Close
	response, err := client.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // the status is reason enough
		return nil, &Refusal{response.StatusCode, response.Header, body}
	}
	return response, nil
}

func withoutURL(err error) error {
	if urlError, ok := errors.AsType[*url.Error](err); ok {
		return urlError.Err
	}
	return err
}

// StatusOf returns the status of the response that an error of [Request.Send] stands for, or 0 if none came.
func StatusOf(err error) int {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.StatusCode
	}
	if err != nil {
		return 0
	}
	return http.StatusOK
}

func (c *Client) get(ctx context.Context, path string) (*http.Response, error) {
	return Request{URL: c.Address.BaseURL() + path}.Send(ctx, c.HTTP)
}

// getSmall reads an endpoint whose answer fits in memory.
func (c *Client) getSmall(ctx context.Context, path string) ([]byte, error) {
	response, err := c.get(ctx, path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(io.LimitReader(response.Body, maxJSONBytes))
}
