package child

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

func shell(command string, _ *os.File) *exec.Cmd {
	cmd := exec.Command("cmd")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd /S /C "` + command + `"`}
	return cmd
}

func (*Process) terminate() error { return errors.ErrUnsupported }

func (p *Process) kill() {
	if p.Ending() == "" {
		_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(p.cmd.Process.Pid)).Run()
		_ = p.cmd.Process.Kill()
	}
}

// Frozen runs f. Windows has no signal that would stop the processes meanwhile.
func (*Process) Frozen(f func()) { f() }
