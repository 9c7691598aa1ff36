package billing

import (
	"encoding/json"
	"fmt"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/store"
)

// CurrentRules numbers the way in which terms are applied. Under 0, a pattern ranked as high as an exact name.
const CurrentRules = 1

// Bill is what a closed month stores, as JSON, so that its rows stay as they are.
type Bill struct {
	// Rules is the [CurrentRules] of the release that closed the month.
	Rules int `json:"rules,omitempty"`
	// Zone is the IANA name of the zone in which the month was cut.
	Zone  string `json:"zone"`
	Terms Terms  `json:"terms"`
	// HasUnknownCost says that the month was forced shut although some of its usage had no cost.
	HasUnknownCost bool `json:"unknown_cost,omitempty"`
	// Targets has those that had been read, by their names at closing.
	Targets map[string]TargetAtClosing `json:"targets"`
}

// TargetAtClosing is what a month's rows and notes depend on of a target's state, which later ticks change.
type TargetAtClosing struct {
	// LastAttemptMs is at most the month's end.
	LastAttemptMs int64 `json:"last_attempt_ms"`
	// These are as in [store.Target].
	Retired     bool   `json:"retired,omitempty"`
	Rounded     bool   `json:"rounded,omitempty"`
	RestartSign string `json:"restart_sign,omitempty"`
}

// ClosedMonth is a closed month with its bill.
type ClosedMonth struct {
	// Name is as in 2026-11.
	Name string
	timerange.Range
	ClosedAtMs int64
	Bill
	// NameAtClosing gives, for a target's present name, the name that the bill knows it by.
	NameAtClosing func(target string) string
}

// ClosedMonths returns the closed months of a ledger that overlap a window, oldest first.
func ClosedMonths(tx *store.Tx, window timerange.Range) (months []ClosedMonth, _ error) {
	if tx.ClosedUntilMs() <= window.FromMs {
		return nil, nil
	}
	stored, err := tx.ClosedMonths()
	if err != nil {
		return nil, err
	}
	for _, m := range stored {
		month := ClosedMonth{
			Name: m.Name, Range: timerange.Range{FromMs: m.SinceMs, UntilMs: m.UntilMs},
			ClosedAtMs: m.ClosedAtMs, NameAtClosing: m.NameAtClosing,
		}
		if !month.Overlaps(window) {
			continue
		}
		if err := json.Unmarshal(m.Bill, &month.Bill); err != nil {
			return nil, fmt.Errorf("the bill of the closed month %s cannot be read: %w; run `tokrec close --reopen %s`", m.Name, err, m.Name)
		}
		month.Terms.RanksPatternsAsNames = month.Rules == 0
		months = append(months, month)
	}
	return months, nil
}
