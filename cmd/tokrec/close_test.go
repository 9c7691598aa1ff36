package main

import (
	"strings"
	"testing"

	"github.com/tokrec/tokrec/store"
)

func TestAMonthWhoseBillCannotBeReadCanBeReopened(t *testing.T) {
	t.Parallel()
	s := withReleasedDatabase(t, "testdata/format-1")
	err := store.DB{Path: s.db}.Edit(t.Context(), func(tx *store.Tx) error {
		return tx.CloseMonth(store.ClosedMonth{Name: "2020-01", SinceMs: 1, UntilMs: 2, Bill: []byte("{")})
	})
	if err != nil {
		t.Fatal(err)
	}
	s.run("close", "--reopen", "2020-01")
	if list := s.run("close", "--list"); !strings.HasPrefix(list, "No month is closed") {
		t.Error(list)
	}
}
