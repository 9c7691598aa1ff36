// Package journaltest gives a test a journal of its own, which the real
// journalctl reads with no systemd running.
//
// It needs journalctl and systemd-journal-remote on PATH. Without them the test
// is skipped, or fails if CI is "true".
package journaltest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tokrec/tokrec/internal/testutil/program"
)

// Journal is a folder of journal files.
type Journal struct {
	t       *testing.T
	writer  string
	folder  string
	entries int64
	// Time is that of the next entries, which follow it a microsecond apart.
	Time time.Time
}

// New returns an empty journal, and for the rest of the test puts a journalctl
// on PATH that reads it instead of the system's.
func New(t *testing.T) *Journal {
	t.Helper()
	j := &Journal{t: t, writer: program.Find(t, "systemd-journal-remote", ""), folder: t.TempDir(), Time: time.Unix(1_793_491_200, 0)}
	bin := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\nexec '%s' --directory '%s' \"$@\"\n", program.Find(t, "journalctl", ""), j.folder)
	if err := os.WriteFile(filepath.Join(bin, "journalctl"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	return j
}

// Append adds an entry for each message, with a field such as "_SYSTEMD_UNIT=llama.service".
func (j *Journal) Append(field string, messages ...string) {
	j.t.Helper()
	var export []byte
	for _, message := range messages {
		j.entries++
		export = fmt.Appendf(export, "__REALTIME_TIMESTAMP=%d\n__MONOTONIC_TIMESTAMP=%d\n_BOOT_ID=%032x\n%s\nMESSAGE\n",
			j.Time.UnixMicro()+j.entries, j.entries, 1, field)
		// The binary form of a field can hold any bytes.
		export = binary.LittleEndian.AppendUint64(export, uint64(len(message)))
		export = append(export, message+"\n\n"...)
	}
	command := exec.Command(j.writer, "--output", filepath.Join(j.folder, "test.journal"), "-")
	command.Stdin = bytes.NewReader(export)
	if output, err := command.CombinedOutput(); err != nil {
		j.t.Fatalf("systemd-journal-remote: %v\n%s", err, output)
	}
}

// Vacuum deletes all entries so far.
func (j *Journal) Vacuum() {
	j.t.Helper()
	if err := os.Remove(filepath.Join(j.folder, "test.journal")); err != nil {
		j.t.Fatal(err)
	}
}
