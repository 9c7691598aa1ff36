package fetch

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/tokrec/tokrec/internal/plain"
)

// StatusText returns a status as messages give it: "HTTP 502 Bad Gateway".
func StatusText(code int) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code)))
}

// Excerpt returns the start of a server's text, without the key. The key is
// taken out first, because a key that had been cut short would not be found.
func (c *Client) Excerpt(text string) string { return plain.Excerpt(c.Redact(text)) }

// Redact takes the key out of a text.
func (c *Client) Redact(text string) string {
	const shortestKey = 6 // a shorter one would match ordinary words
	if len(c.key) < shortestKey {
		return text
	}
	return strings.ReplaceAll(text, c.key, "[key]")
}
