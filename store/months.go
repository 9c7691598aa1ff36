package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"

	"go.etcd.io/bbolt"

	"github.com/tokrec/tokrec/store/internal/boltfile"
	"github.com/tokrec/tokrec/store/internal/codec"
)

// The catalog lists the closed months. Their bills have a bucket of their own, which a tick never reads.
const (
	monthBucket = "months"
	monthPrefix = "m"
)

// ClosedMonth is a month whose usage and coverage can no longer change. A
// transaction that would change them fails with [ErrClosedMonth].
type ClosedMonth struct {
	// Name is the month as a person writes it, such as 2026-03.
	Name string
	// The month is [SinceMs, UntilMs).
	SinceMs, UntilMs int64
	ClosedAtMs       int64
	// Bill is the query package's record of prices, owners and time zone. The store does not look inside.
	Bill []byte

	// formerNames maps the present names of the targets renamed since closing to their names then.
	formerNames map[string]string
}

// NameAtClosing returns the name that a target, given by its present name, had when the month was closed.
func (m ClosedMonth) NameAtClosing(target string) string {
	return cmp.Or(m.formerNames[target], target)
}

// monthEntry is a closed month as the catalog lists it.
type monthEntry struct {
	Name       string `json:"name"`
	SinceMs    int64  `json:"since_ms"`
	UntilMs    int64  `json:"until_ms"`
	ClosedAtMs int64  `json:"closed_at_ms"`
}

// monthRecord is a closed month as stored: this JSON, a newline, and the bill.
type monthRecord struct {
	monthEntry
	FormerNames map[string]string `json:"former_names,omitempty"`
}

func (m ClosedMonth) entry() monthEntry {
	return monthEntry{m.Name, m.SinceMs, m.UntilMs, m.ClosedAtMs}
}

// ClosedUntilMs returns the end of the latest closed month, or 0. It reads no bill.
func (tx *Tx) ClosedUntilMs() int64 { return latestEndMs(tx.catalog.Closed) }

func latestEndMs(months []monthEntry) int64 {
	if len(months) == 0 {
		return 0
	}
	return months[len(months)-1].UntilMs
}

// ClosedMonths returns the closed months, oldest first.
func (tx *Tx) ClosedMonths() ([]ClosedMonth, error) {
	var months []ClosedMonth
	for _, entry := range tx.catalog.Closed {
		month, err := tx.loadMonth(entry.Name)
		if err != nil {
			return nil, err
		}
		months = append(months, month)
	}
	return months, nil
}

func monthDamage(path, name string) *Damage {
	return &Damage{Path: path, Cause: "the bill of the closed month " + name + " is unreadable"}
}

// getFromMonths returns a copy of a record in the months' bucket, or the given damage.
func (tx *Tx) getFromMonths(key []byte, damage *Damage) (_ []byte, err error) {
	defer catchFault(debug.SetPanicOnFault(true), &err, damage)
	bucket := tx.bolt.Bucket([]byte(monthBucket))
	if bucket == nil || tx.checkTree(bucket, boltfile.Branches) != nil {
		return nil, damage
	}
	payload, err := codec.Unwrap(key, bucket.Get(key))
	if err != nil {
		return nil, damage
	}
	return bytes.Clone(payload), nil
}

func (tx *Tx) loadMonth(name string) (ClosedMonth, error) {
	damage := monthDamage(tx.file.path, name)
	payload, err := tx.getFromMonths([]byte(monthPrefix+name), damage)
	if err != nil {
		return ClosedMonth{}, err
	}
	month, err := decodeMonth(payload)
	if err != nil {
		return ClosedMonth{}, damage
	}
	return month, nil
}

func decodeMonth(payload []byte) (ClosedMonth, error) {
	summary, bill, _ := bytes.Cut(payload, []byte("\n"))
	var r monthRecord
	err := json.Unmarshal(summary, &r)
	return ClosedMonth{r.Name, r.SinceMs, r.UntilMs, r.ClosedAtMs, bytes.Clone(bill), r.FormerNames}, err
}

// CloseMonth closes a month as this transaction leaves it. It must not overlap a month that is closed.
func (tx *Tx) CloseMonth(m ClosedMonth) error {
	if m.Name == "" || m.SinceMs >= m.UntilMs {
		return fmt.Errorf("cannot close the month %q: it needs a name, and must end after it begins", m.Name)
	}
	for _, closed := range tx.catalog.Closed {
		if closed.Name == m.Name {
			return fmt.Errorf("%s is closed already; to close it anew, first run `tokrec close --reopen %s`", m.Name, m.Name)
		}
		if closed.SinceMs < m.UntilMs && m.SinceMs < closed.UntilMs {
			return fmt.Errorf("%s overlaps %s, which was closed in another time zone; use that zone, or run `tokrec close --reopen %s`",
				m.Name, closed.Name, closed.Name)
		}
	}
	m.formerNames = nil
	return tx.addMonths([]ClosedMonth{m})
}

func (tx *Tx) addMonths(months []ClosedMonth) error {
	for _, m := range months {
		if err := tx.putMonth(m); err != nil {
			return err
		}
		tx.catalog.Closed = append(tx.catalog.Closed, m.entry())
	}
	slices.SortFunc(tx.catalog.Closed, func(a, b monthEntry) int { return cmp.Compare(a.SinceMs, b.SinceMs) })
	tx.catalogChanged = true
	return nil
}

// ReplaceBill stores a month of [Tx.ClosedMonths] again, with another Bill that must give the same amounts.
func (tx *Tx) ReplaceBill(m ClosedMonth) error { return tx.putMonth(m) }

func (tx *Tx) putMonth(m ClosedMonth) error {
	summary, err := json.Marshal(monthRecord{m.entry(), m.formerNames})
	if err != nil {
		return err
	}
	bucket, err := tx.writableMonths()
	if err != nil {
		return err
	}
	return tx.put(bucket, []byte(monthPrefix+m.Name), slices.Concat(summary, []byte("\n"), m.Bill))
}

func (tx *Tx) writableMonths() (*bbolt.Bucket, error) {
	bucket, err := tx.bolt.CreateBucketIfNotExists([]byte(monthBucket))
	if err != nil {
		return nil, err
	}
	return bucket, tx.checkTree(bucket, boltfile.Leaves)
}

// ReopenMonth lets a closed month change again, and forgets its bill.
func (tx *Tx) ReopenMonth(name string) error {
	isNamed := func(m monthEntry) bool { return m.Name == name }
	if !slices.ContainsFunc(tx.catalog.Closed, isNamed) {
		return fmt.Errorf("%s is not closed; `tokrec close --list` shows the months that are", name)
	}
	tx.catalog.Closed = slices.DeleteFunc(tx.catalog.Closed, isNamed)
	tx.catalogChanged = true
	tx.guard.months = slices.DeleteFunc(tx.guard.months, isNamed)
	bucket, err := tx.writableMonths()
	if err != nil {
		return err
	}
	return bucket.Delete([]byte(monthPrefix + name))
}

// renameInMonths keeps each closed month's name for a target that is becoming newName.
// holder gives the present name of the target that holds a month's rows, which differs by month in a join.
func (tx *Tx) renameInMonths(oldName, newName string, holder func(ClosedMonth) string) error {
	months, err := tx.ClosedMonths()
	if err != nil {
		return err
	}
	for _, m := range months {
		names := map[string]string{}
		maps.Copy(names, m.formerNames)
		delete(names, oldName)
		names[newName] = m.NameAtClosing(holder(m))
		m.formerNames = names
		if err := tx.putMonth(m); err != nil {
			return err
		}
	}
	return nil
}
