package targets

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/config"
	"github.com/tokrec/tokrec/recorder"
	"github.com/tokrec/tokrec/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newDB returns a database in which each name has the address http://NAME:8000.
func newDB(t *testing.T, names ...string) store.DB {
	db := store.DB{Path: filepath.Join(t.TempDir(), "test.db"), LockWait: 20 * time.Millisecond, Scratch: true}
	writer, err := db.Lock(t.Context())
	must(t, err)
	defer writer.Unlock()
	must(t, writer.Update(t.Context(), func(tx *store.Tx) error {
		for _, name := range names {
			target := &store.Target{Name: name, Address: "http://" + name + ":8000", Live: store.Span{FirstAttemptMs: 1, LastAttemptMs: 1}}
			must(t, tx.Save(target, store.Batch{}))
		}
		return nil
	}))
	return db
}

func TestResolve(t *testing.T) {
	t.Setenv(KeyVariable, "")
	path := filepath.Join(t.TempDir(), "config.toml")
	must(t, os.WriteFile(path, []byte(`target = [
		{name = "a=b", url = "https://gpu1:8000", api_key_env = "KEY"},
		{name = "qwen", urls = ["https://gpu2:8000", "https://gpu3:8000"], probe = true},
	]`), 0o600))
	loaded, err := config.Load(path)
	must(t, err)
	resolver := &Resolver{Config: loaded, DB: newDB(t, "stored"), Command: "record", Stdin: strings.NewReader("text")}

	for arg, want := range map[string]recorder.Target{
		":8000":           {Address: "http://localhost:8000"},
		"new=:8000":       {Name: "new", Address: "http://localhost:8000"},
		"stored":          {Name: "stored", Address: "http://stored:8000"},
		"a=b":             loaded.Targets[0],
		"gpu1:8000":       loaded.Targets[0],
		"other=gpu1:8000": {Name: "other", Address: "https://gpu1:8000", APIKeyEnv: "KEY"},
		"qwen":            loaded.Targets[1],
		"gpu3:8000":       {Address: "https://gpu3:8000", Probe: true},
		"@-":              {Name: "stdin", Saved: []byte("text")},

		"prom:9090/federate?match[]=up": {Address: "http://prom:9090/federate?match[]=up"},
	} {
		got, err := resolver.Resolve(t.Context(), []string{arg})
		must(t, err)
		got[0].Address = strings.ReplaceAll(got[0].Address, "%5B%5D", "[]")
		if diff := cmp.Diff(want, got[0]); diff != "" {
			t.Errorf("%s: %s", arg, diff)
		}
	}
}

func TestALockedDatabaseIsNoUnknownTarget(t *testing.T) {
	db := newDB(t, "stored")
	must(t, db.Edit(t.Context(), func(*store.Tx) error {
		resolver := &Resolver{Config: &config.Config{}, DB: db}
		_, resolveErr := resolver.Resolve(t.Context(), []string{":8000", "stored"})
		_, filterErr := Filter(t.Context(), db, []string{"stored:8000"})
		_, existingErr := Existing(t.Context(), db, "stored:8000")
		for _, err := range []error{resolveErr, filterErr, existingErr} {
			if err == nil || errors.Is(err, recorder.ErrBadTarget) || !strings.Contains(err.Error(), db.Path) {
				t.Errorf("got %v", err)
			}
		}
		return nil
	}))
}

func TestADamagedTargetIsNoUnknownTarget(t *testing.T) {
	db := newDB(t, "broken", "intact")
	content, err := os.ReadFile(db.Path)
	must(t, err)
	must(t, os.WriteFile(db.Path, bytes.ReplaceAll(content, []byte("//broken"), []byte("//BROKEN")), 0o600))

	resolver := &Resolver{Config: &config.Config{}, DB: db}
	got, err := resolver.Resolve(t.Context(), []string{"broken", "intact"})
	if _, isDamage := errors.AsType[*store.Damage](err); !isDamage || len(got) != 1 || got[0].Name != "intact" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestMatching(t *testing.T) {
	db := newDB(t, "a*", "ab", "pod-1", "pod-2")
	got, err := Matching(t.Context(), db, []string{"pod-*", "a*", "pod-1:8000"})
	if want := []string{"a*", "pod-1", "pod-2"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if _, err := Matching(t.Context(), db, []string{"ab", "x*"}); err == nil {
		t.Error("a pattern that matches nothing is no error")
	}
}
