package launch

import (
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

func shell(command string) *exec.Cmd {
	cmd := exec.Command("cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		// cmd.exe does not follow the quoting that Go gives to arguments.
		CmdLine:       `cmd.exe /S /C "` + command + `"`,
		CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP,
	}
	return cmd
}

// endGroup kills the tree of processes under pid. There is no grace, since
// taskkill can only force a console program to end.
func endGroup(pid int, _ time.Duration) {
	_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(pid)).Run() // fails if it has exited
}
