package main

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

// newDamageRig has 60 imported days of model0 and a few ticks of brain.
func newDamageRig(t *testing.T) (r *rig, history counts) {
	r = newRig(t)
	history = r.writeHistory(60)
	r.run("import", "history.jsonl")
	r.tick()
	r.serve()
	r.tick()
	return r, history
}

// oldBlockAt returns a place in the third block of the imported history.
func oldBlockAt(raw []byte) int {
	// A block's envelope has a key of 17 bytes that begins with b, and soon after that its label.
	blocks := regexp.MustCompile(`(?s)TKR.{3,8}\x11b.{12,26}intervals\x00imported[ \d]*\x00model0`).FindAllIndex(raw, 3)
	return blocks[2][1] + 2000
}

// withFormat4 changes the version in every copy of the catalog, checksum included.
func withFormat4(raw []byte) []byte {
	for {
		at := bytes.Index(raw, []byte(`{"format":3,`))
		if at < 0 {
			return raw
		}
		raw[at+len(`{"format":`)] = '4'
		envelope := raw[bytes.LastIndex(raw[:at], []byte("\x89TKR")):]
		end := binary.LittleEndian.Uint32(envelope[4:]) - 4
		binary.LittleEndian.PutUint32(envelope[end:], crc32.ChecksumIEEE(envelope[:end]))
	}
}

func TestUnusableFileIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	r, history := newDamageRig(t)
	sound := r.readDB()
	for _, c := range []struct {
		name, message string
		spoil         func(raw []byte) []byte
		allIsSaved    bool
	}{
		{"empty", "is empty", func([]byte) []byte { return nil }, false},
		{"truncated", "cut short", func(raw []byte) []byte { return raw[:len(raw)/2] }, false},
		{"all zeros", "not a tokrec database", func(raw []byte) []byte { clear(raw); return raw }, false},
		{"zeroed start", "not a tokrec database", func(raw []byte) []byte { clear(raw[:8192]); return raw }, true},
		{"flipped header", "header pages", func(raw []byte) []byte { raw[4096+50] ^= 1; return raw }, true},
		{"foreign", "not a tokrec database", func([]byte) []byte { return bytes.Repeat([]byte("SQLite format 3\x00"), 999) }, false},
		{"newer", "has format version 4", withFormat4, false},
	} {
		raw := c.spoil(bytes.Clone(sound))
		r.must(os.WriteFile(r.db, raw, 0o600))
		for _, args := range [][]string{r.tickArgs(), {"query"}, {"status"}, {"import", "history.jsonl"}, {"db", "compact"}} {
			r.wantFailure(r.try(args...), r.db, c.message)
		}
		if got := r.try("db", "check"); got.status != 1 || !strings.Contains(got.stdout+got.stderr, c.message) {
			t.Errorf("%s: check gives %+v", c.name, got)
		}
		saved := c.name + ".db"
		r.try("db", "salvage", saved)
		if c.allIsSaved {
			r.wantExact("--db", saved)
			if r.usage("--db", saved, "--target", "model0") != history {
				t.Errorf("%s: the imported history was not saved", c.name)
			}
		}
		if !bytes.Equal(r.readDB(), raw) {
			t.Errorf("%s: the file was changed", c.name)
		}
	}
}

func TestUsageThatIsWhollyLostShowsAsUncovered(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.tickAt(time.Now().Add(-5 * time.Minute))
	r.serve()
	r.tick()
	r.must(os.WriteFile(r.db, bytes.ReplaceAll(r.readDB(), []byte("intervals\x00live"), []byte("intervals\x00LIVE")), 0o600))
	r.run("db", "salvage", "saved.db")
	out := r.run("query", "usage", "--db", "saved.db", "--format", "json")
	if !regexp.MustCompile(`(?s)"target": ?"brain".*"coverage": ?0,.*"total"`).MatchString(out) {
		t.Error(out)
	}
}

func TestTimeAfterLostCountersIsUncovered(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.tickAt(time.Now().Add(-10 * time.Minute))
	r.tickAt(time.Now().Add(-9 * time.Minute))
	r.must(os.WriteFile(r.db, bytes.ReplaceAll(r.readDB(), []byte(`"read_ms"`), []byte(`"READ_ms"`)), 0o600))
	r.run("db", "salvage", "saved.db")
	r.run(r.tickArgs("--db", "saved.db")...)
	if out := r.run("query", "usage", "--db", "saved.db", "--format", "json"); !regexp.MustCompile(`"coverage": 0\.(0|1)`).MatchString(out) {
		t.Error(out)
	}
}

func TestDamageToAnOldDay(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(raw []byte){
		"flipped bit": func(raw []byte) { raw[oldBlockAt(raw)] ^= 4 },
		"zeroed page": func(raw []byte) { clear(raw[oldBlockAt(raw)/4096*4096:][:4096]) },
	} {
		t.Run(name, func(t *testing.T) {
			r, history := newDamageRig(t)
			lastDays := []string{"--target", "model0", "--since", "2025-02-25"}
			intact := r.usage(lastDays...)
			raw := r.readDB()
			spoil(raw)
			r.must(os.WriteFile(r.db, raw, 0o600))

			r.serve()
			r.tick()
			r.wantExact()
			r.wantFailure(r.try("query", "usage", "--since", "2025-01-01", "--until", "2025-03-01", "--by", "day"), "is damaged (target model0, usage of model0", "tokrec db salvage")
			r.wantFailure(r.try("db", "backup", "copy.db"), "is damaged")
			check := r.try("db", "check")
			r.wantFailure(check, "tokrec db salvage")
			days := regexp.MustCompile(`^damaged: (target model0, usage of model0 from 2025-01-\d\d to 2025-01-\d\d: unreadable\n)$`).FindStringSubmatch(check.stdout)
			if days == nil || r.usage(lastDays...) != intact {
				t.Fatalf("check says %q, or the last days have changed", check.stdout)
			}

			if out := r.run("db", "salvage", "saved.db"); !strings.HasPrefix(out, "lost: "+days[1]) {
				t.Errorf("salvage says %q", out)
			}
			r.serve()
			r.tick() // into the file that is about to be replaced
			r.must(os.Rename(filepath.Join(r.dir, "saved.db"), r.db))
			r.tick()
			r.wantExact()
			r.run("db", "check")
			kept := r.usage("--target", "model0")
			if kept.Prompt >= history.Prompt || kept.Prompt < history.Prompt/2 || r.usage(lastDays...) != intact {
				t.Errorf("of %+v, %+v is kept", history, kept)
			}
		})
	}
}
