package fetch

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"net/textproto"
	"strconv"
	"strings"

	"github.com/tokrec/tokrec/internal/textfile"
	"github.com/tokrec/tokrec/recorder/internal/observed"
)

// Saved reads a saved scrape, with or without the headers that `curl -i` puts before it.
func Saved(content []byte, userLabel string) observed.Answer {
	text, _ := io.ReadAll(textfile.NewReader(bytes.NewReader(content))) // reading from memory cannot fail
	response := &http.Response{StatusCode: http.StatusOK}
	// With -L, or through a proxy, several responses' headers come before the body.
	for bytes.HasPrefix(bytes.TrimSpace(text), []byte("HTTP/")) {
		var head string
		head, text = cutHead(bytes.TrimSpace(text))
		reader := textproto.NewReader(bufio.NewReader(strings.NewReader(head)))
		statusLine, _ := reader.ReadLine()
		header, err := reader.ReadMIMEHeader()
		words := strings.Fields(statusLine)
		if err != nil || len(words) < 2 {
			return observed.Answer{Status: badResponse("the saved headers are malformed")}
		}
		response.StatusCode, _ = strconv.Atoi(words[1])
		response.Header = http.Header(header)
	}
	if response.StatusCode != http.StatusOK {
		return observed.Answer{Status: new(Client).refused(&Refusal{response.StatusCode, response.Header, text})}
	}
	response.Body = io.NopCloser(bytes.NewReader(bytes.TrimSpace(text)))
	return (&Client{UserLabel: userLabel}).interpret(response, true)
}

// cutHead splits a response at its first blank line. Unlike HTTP, it allows
// spaces on that line, which editors and terminals leave.
func cutHead(response []byte) (head string, body []byte) {
	length := 0
	for line := range bytes.Lines(response) {
		if len(bytes.TrimSpace(line)) == 0 {
			break
		}
		length += len(line)
	}
	return string(response[:length]) + "\n\n", response[length:]
}
