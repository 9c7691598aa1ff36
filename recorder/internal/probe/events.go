package probe

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
)

const maxEventBytes = 1 << 20

// event is one server-sent event.
type event struct {
	data    []byte // valid until the next event
	isError bool
}

// events yields the events that have data, each as soon as it is whole. An
// error is the last thing yielded.
func events(r io.Reader) iter.Seq2[event, error] {
	return func(yield func(event, error) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(nil, maxEventBytes+len("data: \r\n"))
		var e event
		for lines.Scan() {
			e.add(lines.Bytes())
			if len(e.data) > maxEventBytes {
				yield(event{}, errEventTooLarge)
				return
			}
			if len(lines.Bytes()) > 0 {
				continue
			}
			if len(e.data) > 0 && !yield(e, nil) {
				return
			}
			e = event{data: e.data[:0]}
		}
		switch {
		case errors.Is(lines.Err(), bufio.ErrTooLong):
			yield(event{}, errEventTooLarge)
		case len(e.data) > 0 && (e.isError || e.isDone()): // these need no blank line to be understood
			yield(e, nil)
		case len(e.data) > 0 || lines.Err() != nil:
			yield(event{}, errCutShort)
		}
	}
}

// add takes in one line. Comments and unknown fields are passed over.
func (e *event) add(line []byte) {
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(field) {
	case "event":
		e.isError = string(value) == "error"
	case "error": // some llama.cpp builds use this in place of data
		e.isError = true
		fallthrough
	case "data":
		if len(e.data) > 0 {
			e.data = append(e.data, '\n')
		}
		e.data = append(e.data, value...)
	}
}

func (e *event) isDone() bool { return string(bytes.TrimSpace(e.data)) == "[DONE]" }
