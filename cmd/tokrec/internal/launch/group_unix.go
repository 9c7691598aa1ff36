//go:build unix

package launch

import (
	"os/exec"
	"syscall"
	"time"
)

func shell(command string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", command)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// endGroup ends the process group that pid leads.
func endGroup(pid int, grace time.Duration) {
	if !signalAndWait(pid, syscall.SIGTERM, grace) {
		signalAndWait(pid, syscall.SIGKILL, time.Second)
	}
}

// signalAndWait reports whether the group was empty within the limit.
func signalAndWait(pid int, signal syscall.Signal, limit time.Duration) bool {
	deadline := time.Now().Add(limit)
	for err := syscall.Kill(-pid, signal); err == nil; err = syscall.Kill(-pid, 0) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(10 * time.Millisecond)
	}
	return true
}
