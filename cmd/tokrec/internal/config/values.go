package config

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/query"
)

// Duration is a duration above zero, in the config or on the command line.
type Duration time.Duration

// UnmarshalText reads 30s, 1h30m, 7d and the like.
func (d *Duration) UnmarshalText(text []byte) error {
	duration, err := query.ParseDuration(string(text))
	if err != nil {
		return err
	}
	if duration == 0 {
		return errors.New("a duration must be above zero")
	}
	*d = Duration(duration)
	return nil
}

// parseDecimal reads a number exactly. It refuses exponents that would make arithmetic slow.
func parseDecimal(text string) (_ decimal.Decimal, ok bool) {
	const maxExponent = 30
	value, err := decimal.NewFromString(strings.ReplaceAll(strings.TrimSpace(text), "_", ""))
	return value, err == nil && value.Exponent() <= maxExponent && value.Exponent() >= -maxExponent
}

func parsePrice(text string) (*decimal.Decimal, error) {
	value, ok := parseDecimal(text)
	if !ok || value.IsNegative() {
		return nil, fmt.Errorf("%q is not a price; write a number with a point and no currency or sign, like 0.20", text)
	}
	return &value, nil
}

// Money is an amount on the command line, such as a limit on cost.
type Money struct{ decimal.Decimal }

// UnmarshalText reads 1500 or 0.20.
func (m *Money) UnmarshalText(text []byte) error {
	value, err := parsePrice(string(text))
	if err == nil {
		m.Decimal = *value
	}
	return err
}

// Price is the value of --price: some amounts, or the name of an [[api]]. [Config.PriceOf] resolves it.
type Price struct {
	amounts query.Price
	api     string
}

const priceAdvice = "write prices per million tokens like prompt=3,cached=0.3,generation=15, or an hour's like hour=7.2"

// UnmarshalText reads a name, prompt=3,cached=0.3,generation=15, or hour=7.2.
func (p *Price) UnmarshalText(text []byte) error {
	if len(text) > 0 && !strings.Contains(string(text), "=") {
		p.api = string(text)
		return nil
	}
	for part := range strings.SplitSeq(string(text), ",") {
		kind, number, _ := strings.Cut(part, "=")
		var field **decimal.Decimal
		switch strings.TrimSpace(kind) {
		case "prompt", "input":
			field = &p.amounts.Prompt
		case "cached":
			field = &p.amounts.Cached
		case "generation", "output":
			field = &p.amounts.Generation
		case "hour":
			field = &p.amounts.Hour
		}
		if field == nil || *field != nil {
			return fmt.Errorf("%q is unknown or repeated; %s", part, priceAdvice)
		}
		var err error
		if *field, err = parsePrice(number); err != nil {
			return err
		}
	}
	return nil
}
