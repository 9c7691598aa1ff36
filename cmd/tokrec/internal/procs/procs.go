// Package procs reads Linux's list of processes.
//
// It does not use prometheus/procfs, whose many regular expressions every tick would compile at start-up.
package procs

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tokrec/tokrec/cmd/tokrec/internal/paths"
)

// Process is a running program. Its methods give nothing for what they may not read.
type Process struct {
	ID, ParentID int
	Args         []string

	folder string
}

// List returns the processes in a folder such as /proc, by their ids.
func List(folder string) (all []Process, _ error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		id, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		p := Process{ID: id, folder: filepath.Join(folder, entry.Name())}
		p.Args = strings.Split(strings.TrimSuffix(p.read("cmdline"), "\x00"), "\x00")
		p.ParentID = parentIn(p.read("stat"))
		all = append(all, p)
	}
	slices.SortFunc(all, func(a, b Process) int { return a.ID - b.ID })
	return all, nil
}

// parentIn reads "ID (NAME) STATE PARENT ...", in which the name can hold any character. It returns 0 for other text.
func parentIn(stat string) int {
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 2 {
		return 0
	}
	id, _ := strconv.Atoi(fields[1])
	return id
}

// read returns "" for a process that has ended, or a file that only its owner may read.
func (p Process) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(p.folder, name))
	return string(content)
}

// link is read for a symbolic link.
func (p Process) link(name string) string {
	target, _ := os.Readlink(filepath.Join(p.folder, name))
	return target
}

// IsReadable is false for another user's process, of which only the arguments and the unit can be read.
func (p Process) IsReadable() bool { return p.link("ns/net") != "" }

// SharesOurNetwork is false for a process in a container, whose ports are not this machine's.
func (p Process) SharesOurNetwork() bool {
	return p.link("ns/net") == Process{folder: "/proc/self"}.link("ns/net")
}

// Getenv returns a variable as it was when the process started.
func (p Process) Getenv(name string) string {
	for pair := range strings.SplitSeq(p.read("environ"), "\x00") {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// Absolute returns a path as the process would take it.
func (p Process) Absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(p.link("cwd"), path)
}

// ErrorFile returns the file that standard error goes to. It is "" for a terminal, a pipe, and a file that has been deleted.
func (p Process) ErrorFile() string {
	path := p.link("fd/2")
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || !paths.Same(path, filepath.Join(p.folder, "fd/2")) {
		return ""
	}
	return path
}

// WritesToJournal reports whether standard error is the stream that systemd has opened to its journal.
func (p Process) WritesToJournal() bool {
	_, inode, ok := strings.Cut(p.Getenv("JOURNAL_STREAM"), ":")
	return ok && p.link("fd/2") == socketLink(inode)
}

// Service returns the systemd service that the process belongs to, or "". isOfUser says that a user's own systemd runs it.
func (p Process) Service() (name string, isOfUser bool) {
	for line := range strings.Lines(p.read("cgroup")) {
		above, last := filepath.Split(strings.TrimSpace(line))
		if strings.HasSuffix(last, ".service") && !strings.HasPrefix(last, "user@") {
			return last, strings.Contains(above, "/user@")
		}
	}
	return "", false
}
