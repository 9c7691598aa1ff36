package fetch

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/tokrec/tokrec/recorder/internal/stitch"
	"github.com/tokrec/tokrec/store"
)

// maxJSONBytes bounds the answer of any endpoint but the metrics.
const maxJSONBytes = 4 << 20

// GetJSON decodes the answer of an endpoint into value. path may end in a query.
// It returns nil, or else what went wrong. A missing endpoint is store.NoMetrics.
func (c *Client) GetJSON(ctx context.Context, path string, value any) *stitch.Status {
	r := c.getSmall(ctx, path)
	endpoint, _, _ := strings.Cut(path, "?")
	switch {
	case r.err != nil:
		return new(c.failure(ctx, r.err))
	case r.statusCode == http.StatusNotFound:
		return new(failed(store.NoMetrics, "there is no "+endpoint+"; "+checkAddress))
	case r.statusCode != http.StatusOK:
		return new(c.refused(r))
	case json.Unmarshal(r.body, value) != nil:
		return new(badResponse("the answer of " + endpoint + " is not the expected JSON, or is over 4 MiB"))
	}
	return nil
}

func (c *Client) get(ctx context.Context, path string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Address.BaseURL()+path, nil)
	if err != nil {
		return nil, err
	}
	return c.HTTP.Do(request)
}

// reply is a response whose body has been read and closed.
type reply struct {
	// statusCode is 0 if no response came.
	statusCode int
	header     http.Header
	body       []byte
	err        error
}

// getSmall reads an endpoint whose answer fits in memory.
func (c *Client) getSmall(ctx context.Context, path string) reply {
	response, err := c.get(ctx, path)
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	return readReply(response, maxJSONBytes)
}

func readReply(response *http.Response, limitBytes int64) reply {
	body, err := io.ReadAll(io.LimitReader(response.Body, limitBytes))
	return reply{response.StatusCode, response.Header, body, err}
}
