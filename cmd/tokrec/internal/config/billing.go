package config

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/tokrec/tokrec/query"
)

// matchKeys are the keys that [[price]] and [[owner]] share.
type matchKeys struct {
	Target string `toml:"target"`
	Model  string `toml:"model"`
	// From is a string or one of TOML's three kinds of date, for which the decoder has no common type.
	From any `toml:"from"`
}

type priceEntry struct {
	matchKeys
	Prompt     digits `toml:"prompt"`
	Cached     digits `toml:"cached"`
	Generation digits `toml:"generation"`
	Hour       digits `toml:"hour"`
}

type ownerEntry struct {
	Name string `toml:"name"`
	matchKeys
	User  string `toml:"user"`
	Team  string `toml:"team"`
	Share digits `toml:"share"`
}

// digits is a number as it is written, quoted or not, so that no float rounds it.
type digits string

func (d *digits) UnmarshalText(text []byte) error {
	*d = digits(text)
	return nil
}

func (c *Config) readBilling(src source, decoded file) (query.Billing, error) {
	billing := query.Billing{Currency: decoded.Currency}
	for i, entry := range decoded.Prices {
		price, err := entry.price(c.ZoneOrSystem())
		if err != nil {
			return query.Billing{}, src.entryError("price", i, err)
		}
		billing.Prices = append(billing.Prices, price)
	}
	for i, entry := range decoded.Owners {
		owner, err := entry.ownership(c.ZoneOrSystem())
		if err != nil {
			return query.Billing{}, src.entryError("owner", i, err)
		}
		billing.Owners = append(billing.Owners, owner)
	}
	for i, entry := range decoded.APIs {
		if err := c.addAPI(entry); err != nil {
			return query.Billing{}, src.entryError("api", i, err)
		}
	}
	if err := billing.Check(); err != nil {
		return query.Billing{}, fmt.Errorf("%s: %w", src.path, err)
	}
	return billing, nil
}

func (e priceEntry) price(zone *time.Location) (price query.Price, err error) {
	if price.Match, err = e.match(zone); err != nil {
		return price, err
	}
	for _, amount := range []struct {
		key   string
		text  digits
		field **decimal.Decimal
	}{
		{"prompt", e.Prompt, &price.Prompt},
		{"cached", e.Cached, &price.Cached},
		{"generation", e.Generation, &price.Generation},
		{"hour", e.Hour, &price.Hour},
	} {
		if amount.text == "" {
			continue
		}
		if *amount.field, err = parsePrice(string(amount.text)); err != nil {
			return price, fmt.Errorf("%s: %w", amount.key, err)
		}
	}
	if price.Prompt == nil && price.Generation == nil && price.Hour == nil {
		return price, errors.New("it has none of prompt, generation and hour; add the first two, per million tokens, or the third")
	}
	return price, nil
}

func (e ownerEntry) ownership(zone *time.Location) (owner query.Ownership, err error) {
	if e.Name == "" {
		return owner, errors.New(`it has no name; add one like name = "research"`)
	}
	owner.Name = e.Name
	if e.Share != "" {
		share, ok := parseDecimal(string(e.Share))
		if !ok || !share.IsPositive() || share.GreaterThan(decimal.NewFromInt(1)) {
			return owner, fmt.Errorf("share: %q is not a share; write a number above 0 and up to 1, like 0.4 for 40%%", e.Share)
		}
		owner.Share = &share
	}
	owner.Match, err = e.match(zone)
	owner.User = e.User
	owner.Team = e.Team
	return owner, err
}

// match takes a date with or without a time of day. A bill must not move, so
// nothing relative, such as "yesterday", will do.
func (k matchKeys) match(zone *time.Location) (query.Match, error) {
	match := query.Match{Target: withoutLoneStar(k.Target), Model: withoutLoneStar(k.Model)}
	if k.From == nil || k.From == "" {
		return match, nil
	}
	if withOffset, ok := k.From.(time.Time); ok {
		match.From = withOffset
		return match, nil
	}
	text := strings.TrimSpace(fmt.Sprint(k.From))
	_, err := time.Parse(time.DateOnly, text[:min(len(text), len(time.DateOnly))])
	if err == nil {
		match.From, err = query.ParseTime(text, time.Now().In(zone))
	}
	if err != nil {
		return match, fmt.Errorf("from: %q is not a date; write it like 2026-11-01 or 2026-11-01 08:00:00", text)
	}
	return match, nil
}

// withoutLoneStar makes a pattern that matches everything the same as none, so that it outranks no entry.
func withoutLoneStar(pattern string) string {
	if pattern == "*" {
		return ""
	}
	return pattern
}
