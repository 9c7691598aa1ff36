package query

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/tokrec/tokrec/internal/timerange"
	"github.com/tokrec/tokrec/query/internal/billing"
	"github.com/tokrec/tokrec/store"
)

// ForgetUser deletes a user's weights, so that their tokens are unattributed. In closed
// months it only replaces the name, and returns the replacement, which is otherwise empty.
func ForgetUser(tx *store.Tx, name string) (replacement string, _ error) {
	allTime := timerange.Range{UntilMs: math.MaxInt64}
	known := map[string]bool{}
	if err := tx.EachWeight(allTime, func(w *store.Weight) { known[w.User] = true }); err != nil {
		return "", err
	}
	if name == "" || !known[name] {
		return "", fmt.Errorf("no weight has the user %q; `tokrec query usage --since all --by user` shows the names", name)
	}
	unused := "(forgotten 1)"
	for number := 2; known[unused]; number++ {
		unused = fmt.Sprintf("(forgotten %d)", number)
	}

	months, err := tx.ClosedMonths()
	if err != nil {
		return "", err
	}
	err = tx.RelabelWeights(allTime, func(k *store.WeightKey) {
		isInMonth := func(m store.ClosedMonth) bool { return k.FromMs < m.UntilMs && m.SinceMs < k.UntilMs }
		if k.User == name && slices.ContainsFunc(months, isInMonth) {
			k.User = unused
			replacement = unused
		}
	})
	if err != nil {
		return "", err
	}
	for _, month := range months {
		if err := replaceUserInBill(tx, month, name, unused); err != nil {
			return "", err
		}
	}
	return replacement, tx.DeleteWeights(allTime, func(w *store.Weight) bool { return w.User == name })
}

func replaceUserInBill(tx *store.Tx, month store.ClosedMonth, name, replacement string) (err error) {
	var bill billing.Bill
	if err := json.Unmarshal(month.Bill, &bill); err != nil {
		return err
	}
	bill.Terms.ReplaceUser(name, replacement)
	month.Bill, err = json.Marshal(bill)
	if err != nil {
		return err
	}
	return tx.ReplaceBill(month)
}
