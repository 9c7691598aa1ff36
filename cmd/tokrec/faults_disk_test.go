//go:build unix

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// tryWithRoom runs tokrec where no file can be written past a size. Unlike a
// small file system, that needs no root.
func (r *rig) tryWithRoom(sizeBytes int, args ...string) result {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command("sh", append([]string{"-c", fmt.Sprintf(`ulimit -f %d && exec tokrec "$@"`, sizeBytes/512), "sh"}, args...)...)
	cmd.Dir = r.dir
	cmd.Env = r.env
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		r.must(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (r *rig) wantFullDisk(got result, file string) {
	r.t.Helper()
	r.wantFailure(got, file+": file too large; nothing stored earlier is lost: make room and run again")
	r.wantNoStrayFiles()
}

func TestFullDiskAtCreation(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, room := range []int{0, 6 << 10, 16 << 10, 20 << 10} {
		r.wantFullDisk(r.tryWithRoom(room, r.tickArgs()...), r.db)
		if _, err := os.Stat(r.db); err == nil {
			t.Fatalf("with room for %d bytes, a stub is left", room)
		}
	}
	r.tick()
	r.serve()
	r.tick()
	r.wantExact()
}

func TestFullDiskLater(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.tick()
	size := len(r.readDB())
	// Each size cuts the tick's writes at another place, some in mid-page.
	var stored counts
	for room := 0; room < size; room += 3 << 10 {
		r.serve()
		if got := r.tryWithRoom(room, r.tickArgs()...); got.status == 0 && room > 0 {
			stored = r.served
		} else {
			r.wantFullDisk(got, r.db)
		}
		if got := r.usage(); got != stored {
			t.Fatalf("with room for %d bytes, usage is %+v, want %+v", room, got, stored)
		}
	}
	// A short import fills the database, and a long one first fills its temporary file.
	r.writeHistory(3)
	r.wantFullDisk(r.tryWithRoom(20<<10, "import", "history.jsonl"), r.db)
	history := r.writeHistory(40)
	r.wantFailure(r.tryWithRoom(size, "import", "history.jsonl"), "set TMPDIR to a folder with room")
	r.wantFullDisk(r.tryWithRoom(20<<10, "db", "compact"), r.db)
	r.wantFullDisk(r.tryWithRoom(20<<10, "db", "backup", "copy.db"), "copy.db")

	r.tick()
	r.wantExact()
	r.run("import", "history.jsonl")
	if got := r.usage("--target", "model0"); got != history {
		t.Errorf("imported %+v, want %+v", got, history)
	}
	r.run("db", "check")
}
