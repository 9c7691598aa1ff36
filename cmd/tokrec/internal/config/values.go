package config

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/query"
)

// Duration is a length of time above zero, in the config or on the command line.
type Duration time.Duration

// UnmarshalText reads 30s, 1h30m, 7d and the like.
func (d *Duration) UnmarshalText(text []byte) error {
	length, err := query.ParseDuration(string(text))
	if *d = Duration(length); err == nil && length == 0 {
		return errors.New("a length of time must be above zero")
	}
	return err
}

// parseAmount takes a price from its digits, so that no float rounds it.
func parseAmount(text string) (*decimal.Decimal, error) {
	const maxExponent = 30
	value, err := decimal.NewFromString(strings.ReplaceAll(strings.TrimSpace(text), "_", ""))
	if err != nil || value.IsNegative() || value.Exponent() > maxExponent || value.Exponent() < -maxExponent {
		return nil, fmt.Errorf("%q is not a price; write a number with a point and no currency or sign, like 0.20", text)
	}
	return &value, nil
}

// Price is the value of --price.
type Price struct{ query.Price }

// UnmarshalText reads prompt=3,cached=0.3,generation=15.
func (p *Price) UnmarshalText(text []byte) error {
	for part := range strings.SplitSeq(string(text), ",") {
		kind, number, _ := strings.Cut(part, "=")
		var place **decimal.Decimal
		switch strings.TrimSpace(kind) {
		case "prompt":
			place = &p.Prompt
		case "cached":
			place = &p.Cached
		case "generation":
			place = &p.Generation
		}
		if place == nil || *place != nil {
			return fmt.Errorf("%q is unknown or repeated; write prices per million tokens like prompt=3,cached=0.3,generation=15", part)
		}
		var err error
		if *place, err = parseAmount(number); err != nil {
			return err
		}
	}
	return nil
}
