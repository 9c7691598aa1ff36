package main

import (
	"os"
	"path/filepath"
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

// The release that closed these months let `gpu*` displace `gpu3`, and did not charge late hours. Never regenerate them.
func TestMonthsClosedInFormat2KeepTheirBytes(t *testing.T) {
	t.Parallel()
	const folder = "testdata/closed-in-format-2"
	s := withReleasedDatabase(t, folder)
	config, err := filepath.Abs(filepath.Join(folder, "lab.toml"))
	if err != nil {
		t.Fatal(err)
	}
	for _, month := range []string{"2025-10", "2025-11"} {
		want, err := os.ReadFile(filepath.Join(folder, month+".csv"))
		if err != nil {
			t.Fatal(err)
		}
		if got := s.run("export", "--month", month, "--config", config); got != string(want) {
			t.Errorf("%s is\n%s, and was\n%s", month, got, want)
		}
	}

	s.run("close", "--reopen", "2025-10", "--config", config)
	got := s.run("export", "--month", "2025-10", "--config", config)
	if !strings.Contains(got, ",vision,gpu3,") || !strings.Contains(got, ",150,EUR") {
		t.Errorf("after reopening, the exact names do not hold:\n%s", got)
	}
}
