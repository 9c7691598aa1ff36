package jsonl

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/tokrec/tokrec/internal/plain"
	"github.com/tokrec/tokrec/store"
)

const counterKeys = "prompt_tokens_total, generation_tokens_total or request_success_total"

var (
	errIncomplete = errors.New("the JSON object is incomplete; remove the line if it was cut short, or join an object that spans lines with jq -c")
	errArray      = errors.New("found a JSON array, not one object a line; convert the file with jq -c '.[]'")
	errRepeated   = errors.New("the key was already given with another value; keep only one")
)

// parseLine returns the model's name and the values in one JSON object.
func parseLine(text string) (string, Line, error) {
	if err := checkSyntax(text); err != nil {
		return "", Line{}, err
	}
	var p lineParser
	for _, field := range p.line.values() {
		*field = notGiven
	}
	var err error
	gjson.Parse(text).ForEach(func(key, value gjson.Result) bool {
		err = p.set(key.Str, value)
		if err != nil {
			err = fmt.Errorf("%s is %s: %w", key.Str, plain.Excerpt(value.Raw), err)
		}
		return err == nil
	})
	if err != nil {
		return "", Line{}, err
	}
	return p.finish()
}

// checkSyntax accepts exactly one JSON object.
func checkSyntax(text string) error {
	switch {
	case text[0] == '[':
		return errArray
	case text[0] != '{':
		return fmt.Errorf("not a JSON object: %s; write one object a line, with the keys ts, model and %s", plain.Excerpt(text), counterKeys)
	case gjson.Valid(text):
		return nil
	}
	// gjson does not say what is wrong.
	err := json.NewDecoder(strings.NewReader(text)).Decode(new(json.RawMessage))
	switch {
	case err == nil && strings.Contains(text, "}\r{"):
		return errors.New(`the lines end in CR alone; convert the file with tr '\r' '\n'`)
	case err == nil:
		return errors.New("text follows the JSON object; write one object a line, with no comma after it")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errIncomplete
	case strings.Contains(text, "NaN") || strings.Contains(text, "Infinity"):
		return fmt.Errorf("not valid JSON: %w; write null in place of NaN or Infinity", err)
	}
	return fmt.Errorf("not valid JSON: %w; repair or remove the line", err)
}

// notGiven is the value of a key that has not come yet. It differs from
// store.Unknown so that a key that is given twice is noticed after a null too.
const notGiven = store.Unknown - 1

// lineParser gathers the values of one line.
type lineParser struct {
	name string
	line Line
}

func (p *lineParser) set(key string, value gjson.Result) error {
	switch key {
	case "model":
		return p.setName(value)
	case "ts":
		return setNumber(&p.line.AtMs, value, parseTimeMs)
	case "prompt_tokens_total":
		return setNumber(&p.line.Prompt, value, parseCount)
	case "generation_tokens_total":
		return setNumber(&p.line.Generation, value, parseCount)
	case "request_success_total":
		return setNumber(&p.line.Requests, value, parseCount)
	case "num_requests_running":
		return setNumber(&p.line.Running, value, parseCount)
	case "prompt_tokens_cached_total":
		return setNumber(&p.line.Cached, value, parseCount)
	case "process_start_time_seconds":
		return setNumber(&p.line.StartedMs, value, parseStartTimeMs)
	}
	return nil
}

func setNumber(field *int64, value gjson.Result, parse func(gjson.Result) (int64, error)) error {
	number := int64(store.Unknown)
	if !isBlank(value) {
		var err error
		if number, err = parse(value); err != nil {
			return err
		}
	}
	if *field != notGiven && *field != number {
		return errRepeated
	}
	*field = number
	return nil
}

func isBlank(value gjson.Result) bool {
	return value.Type == gjson.Null || value.Type == gjson.String && strings.TrimSpace(value.Str) == ""
}

func (p *lineParser) setName(value gjson.Result) error {
	switch {
	case value.Type != gjson.String || isBlank(value):
		return errors.New("not a name; give the server's name as a string")
	case strings.ContainsRune(value.Str, utf8.RuneError):
		// Names that differ only in undecodable bytes would become one target.
		return errors.New("not valid UTF-8; convert the file with iconv")
	case p.name != "" && p.name != value.Str:
		return errRepeated
	}
	p.name = value.Str
	return nil
}

func (p *lineParser) finish() (string, Line, error) {
	for _, field := range p.line.values() {
		*field = max(*field, store.Unknown)
	}
	switch {
	case p.line.AtMs == store.Unknown:
		return "", Line{}, errors.New("no ts; give the snapshot's time in Unix seconds or RFC 3339")
	case p.name == "":
		return "", Line{}, errors.New("no model; give the server's name")
	case !p.line.hasCounter():
		return "", Line{}, errors.New("no counter; give " + counterKeys)
	}
	return p.name, p.line, nil
}
