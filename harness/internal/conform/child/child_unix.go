//go:build unix

package child

import (
	"os"
	"os/exec"
	"syscall"
	"time"
)

// watched runs its argument beside a watcher, which kills them both when the
// other end of descriptor 3 closes. The watcher also keeps the group's id from
// being given out again.
const watched = `( (trap '' TERM; read line <&3; kill -s KILL 0) >/dev/null 2>&1 & ); exec sh -c "$0" 3<&-`

// shell gives the command a session and a process group of its own.
func shell(command string, lifeline *os.File) *exec.Cmd {
	cmd := exec.Command("sh", "-c", watched, command)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{lifeline}, &syscall.SysProcAttr{Setsid: true}
	return cmd
}

// signal reaches each process once, and returns those that it could name.
func (p *Process) signal(s syscall.Signal) ([]member, error) {
	leader := p.cmd.Process.Pid
	members := family(leader)
	for _, m := range members {
		if m.group != leader {
			_ = syscall.Kill(m.pid, s) // It may have ended.
		}
	}
	return members, syscall.Kill(-leader, s)
}

func (p *Process) terminate() error {
	_, err := p.signal(syscall.SIGTERM)
	return err
}

// kill waits for the processes to go, since the next start needs their locks.
func (p *Process) kill() {
	members, _ := p.signal(syscall.SIGKILL)
	deadline := time.Now().Add(10 * time.Second)
	for _, m := range members {
		for m.running() && time.Now().Before(deadline) {
			time.Sleep(2 * time.Millisecond)
		}
	}
}

// Frozen runs f while the processes stand still.
func (p *Process) Frozen(f func()) {
	_, _ = p.signal(syscall.SIGSTOP)
	defer func() { _, _ = p.signal(syscall.SIGCONT) }()
	f()
}
