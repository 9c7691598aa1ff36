package fetch

import (
	"context"
	"io"
	"net/http"
)

// maxJSONBytes bounds the answer of any endpoint but the metrics.
const maxJSONBytes = 4 << 20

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
