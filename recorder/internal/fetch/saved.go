package fetch

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/tokrec/tokrec/internal/textfile"
	"github.com/tokrec/tokrec/recorder/internal/stitch"
)

// Saved reads a saved scrape, with or without the headers that `curl -i` puts before it.
func Saved(content []byte) stitch.Answer {
	reader := bufio.NewReader(textfile.NewReader(bytes.NewReader(content)))
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(reader)}
	// With -L, or through a proxy, several responses' headers come before the body.
	for startsWithStatus(reader) {
		line, _ := reader.ReadString('\n')
		response.StatusCode, response.Header = 0, http.Header{}
		if words := strings.Fields(line); len(words) > 1 {
			response.StatusCode, _ = strconv.Atoi(words[1])
		}
		for {
			line, _ = reader.ReadString('\n')
			name, value, ok := strings.Cut(line, ":")
			if !ok {
				break
			}
			response.Header.Set(name, strings.TrimSpace(value))
		}
	}
	return interpret(response, true, false)
}

// startsWithStatus skips white space, and reports whether a status line follows.
func startsWithStatus(reader *bufio.Reader) bool {
	for {
		start, _ := reader.Peek(len("HTTP/"))
		if len(start) == 0 || len(bytes.TrimSpace(start[:1])) > 0 {
			return string(start) == "HTTP/"
		}
		_, _ = reader.Discard(1) // it was just peeked
	}
}
