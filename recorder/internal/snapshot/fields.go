package snapshot

import (
	"bytes"
	"errors"
	"strings"
	"time"
)

type field uint8

const (
	otherField field = iota
	timeField
	modelField
	promptField
	generationField
	requestsField
	runningField
	fieldCount
)

const counterKeys = "prompt_tokens_total, generation_tokens_total or request_success_total"

func fieldOf(key []byte) field {
	switch string(key) {
	case "ts":
		return timeField
	case "model":
		return modelField
	case "prompt_tokens_total":
		return promptField
	case "generation_tokens_total":
		return generationField
	case "request_success_total":
		return requestsField
	case "num_requests_running":
		return runningField
	}
	return otherField
}

// value is a JSON value: the decoded inside of a string, or else its source.
type value struct {
	text     []byte
	number   decimal
	quoted   bool
	isNumber bool
}

func (v *value) isBlank() bool {
	if v.quoted {
		return len(bytes.TrimSpace(v.text)) == 0
	}
	return string(v.text) == "null"
}

// parser gathers the fields of one line at a time.
type parser struct {
	seen    [fieldCount]bool
	numbers [fieldCount]int64
	name    string
	names   map[string]string // so that lines share the memory of their name
}

var errRepeated = errors.New("the key was already given with another value; keep only one")

func (p *parser) reset() {
	p.seen = [fieldCount]bool{}
	p.name = ""
	for i := range p.numbers {
		p.numbers[i] = Unknown
	}
}

func (p *parser) set(f field, v *value) error {
	switch f {
	case otherField:
		return nil
	case modelField:
		return p.setName(v)
	}
	if v.quoted {
		v.text = bytes.TrimSpace(v.text)
		number, length := scanNumber(v.text)
		v.number, v.isNumber = number, length > 0 && length == len(v.text)
	}
	var n int64
	var err error
	switch {
	case !v.isNumber && v.isBlank():
		n = Unknown
	case f == timeField:
		n, err = v.timeMs()
	default:
		n, err = v.count()
	}
	if err != nil {
		return err
	}
	if p.seen[f] && p.numbers[f] != n {
		return errRepeated
	}
	p.seen[f], p.numbers[f] = true, n
	return nil
}

func (p *parser) setName(v *value) error {
	const maxSharedNames, maxSharedBytes = 1 << 16, 256
	if !v.quoted || v.isBlank() {
		return errors.New("not a name; give the server's name as a string")
	}
	name, known := p.names[string(v.text)]
	if !known {
		name = string(v.text)
		// Names that differ only in undecodable bytes would merge.
		if strings.Contains(name, "\uFFFD") {
			return errors.New("not valid UTF-8; convert the file with iconv")
		}
		if p.names == nil {
			p.names = map[string]string{}
		}
		if len(p.names) < maxSharedNames && len(name) <= maxSharedBytes {
			p.names[name] = name
		}
	}
	if p.name != "" && p.name != name {
		return errRepeated
	}
	p.name = name
	return nil
}

func (p *parser) finish() (Line, error) {
	n := &p.numbers
	switch {
	case n[timeField] == Unknown:
		return Line{}, errors.New("no ts; give the snapshot's time in Unix seconds or RFC 3339")
	case p.name == "":
		return Line{}, errors.New("no model; give the server's name")
	case n[promptField] == Unknown && n[generationField] == Unknown && n[requestsField] == Unknown:
		return Line{}, errors.New("no counter; give " + counterKeys)
	}
	return Line{
		AtMs: n[timeField], Name: p.name,
		Prompt: n[promptField], Generation: n[generationField], Requests: n[requestsField], Running: n[runningField],
	}, nil
}

func (v *value) count() (int64, error) {
	if !v.isNumber {
		return 0, errors.New("not a plain number; write digits with no separators or units, or null if it is unknown")
	}
	n, whole := v.number.scaled(0)
	switch {
	case v.number.negative && v.number.digits > 0:
		return 0, errors.New("a count cannot be negative; write null if it is unknown")
	case n > 1<<53:
		return 0, errors.New("above 2^53, which no counter reaches; write null if it is unknown")
	case !whole:
		return 0, errors.New("not a whole number; write the counter as the server gave it, with no separators")
	case v.quoted && n > 0 && n < 1000 && bytes.HasSuffix(v.text, []byte(".000")):
		return 0, errors.New("the point could mark thousands or decimals; write digits only")
	}
	return n, nil
}

// The years 2001 to 2199. So narrow a range leaves a number only one possible unit.
const earliestMicros, latestMicros = 978307200e6, 7258118400e6

// timeMs rounds to microseconds first, as programs do when they turn a float
// into a date, so that both spellings land on the same millisecond.
func (v *value) timeMs() (int64, error) {
	var micros int64
	if !v.isNumber {
		t, err := parseTime(v.text)
		if err != nil {
			return 0, err
		}
		micros = t.Round(time.Microsecond).UnixMicro()
	} else if !v.number.negative {
		// From seconds, milliseconds, microseconds or nanoseconds to tenths of a microsecond.
		for _, power := range [...]int{7, 4, 1, -2} {
			tenths, _ := v.number.scaled(power)
			if micros = tenths/10 + tenths%10/5; micros < latestMicros {
				break
			}
		}
	}
	if micros < earliestMicros || micros >= latestMicros {
		return 0, errors.New("not a time between the years 2001 and 2199; give Unix seconds, milliseconds or RFC 3339")
	}
	return (micros + 500) / 1000, nil
}

// parseTime reads RFC 3339 and the near forms that date(1) and databases print.
func parseTime(text []byte) (time.Time, error) {
	var t time.Time
	if t.UnmarshalText(text) == nil {
		return t, nil
	}
	s := strings.Replace(strings.ToUpper(string(text)), " ", "T", 1)
	for _, clock := range [...]string{"T15:04:05", "T15:04", ""} {
		for _, zone := range [...]string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC"} {
			if t, err := time.Parse(time.DateOnly+clock+zone, s); err == nil && clock != "" {
				return t, nil
			}
		}
		if _, err := time.Parse(time.DateOnly+clock, s); err == nil {
			return t, errors.New("the time has no zone; write it like 2026-11-01T08:00:00Z or 2026-11-01T08:00:00+01:00")
		}
	}
	return t, errors.New("not a time; give Unix seconds, milliseconds or RFC 3339, like 2026-11-01T08:00:00Z")
}
