package config

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/query"
)

// checkedText is a field of quoted text. An empty text is as good as none.
func checkedText(key string, take func(string) error) field {
	return field{key, func(s setting) error {
		if s.kind != unstable.String {
			return errors.New("it takes text; write the value in double quotes")
		}
		if s.text == "" {
			return nil
		}
		return take(s.text)
	}}
}

func textField(key string, into *string) field {
	return checkedText(key, func(text string) error {
		*into = text
		return nil
	})
}

func boolField(key string, into *bool) field {
	return field{key, func(s setting) error {
		if s.kind != unstable.Bool {
			return errors.New("it takes true or false; write that without quotes")
		}
		*into = s.text == "true"
		return nil
	}}
}

func durationField(key string, into *time.Duration) field {
	return field{key, func(s setting) error {
		if s.kind != unstable.String {
			return errors.New(`it takes a length of time; write one with its unit and in quotes, like "10s" or "30m"`)
		}
		return (*Duration)(into).UnmarshalText([]byte(s.text))
	}}
}

func priceField(key string, into **decimal.Decimal) field {
	return field{key, func(s setting) (err error) {
		*into, err = parseAmount(s.text)
		return err
	}}
}

// dateField takes a date, with or without a time of day. A bill must not move,
// so nothing relative, such as "yesterday", will do.
func dateField(key string, into *time.Time, zone *time.Location) field {
	return field{key, func(s setting) (err error) {
		text := strings.TrimSpace(s.text)
		if _, err = time.Parse(time.DateOnly, text[:min(len(text), len(time.DateOnly))]); err == nil {
			*into, err = query.ParseTime(text, time.Now().In(zone))
		}
		if err != nil {
			return fmt.Errorf("%q is not a date; write it like 2026-11-01 or 2026-11-01 08:00:00", s.text)
		}
		return nil
	}}
}
