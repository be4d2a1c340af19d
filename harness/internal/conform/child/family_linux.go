package child

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// A member is a process, as /proc describes it.
type member struct {
	pid, parent, group, session int
	ended                       bool
}

func describe(pid int) (m member, ok bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]) // The name before them may hold anything.
	if err != nil || len(fields) < 18 {
		return m, false
	}
	number := func(i int) int {
		n, _ := strconv.Atoi(string(fields[i]))
		return n
	}
	// A zombie's other threads may still hold its files.
	return member{pid, number(1), number(2), number(3), string(fields[0]) == "Z" && number(17) <= 1}, true
}

func (m member) running() bool {
	now, ok := describe(m.pid)
	return ok && !now.ended && now.session == m.session
}

// family returns the processes of leader's session and their descendants, some
// of which a wrapper such as timeout or setsid has put in another group.
func family(leader int) (members []member) {
	var others []member
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		if m, ok := describe(pid); ok && m.session == leader {
			members = append(members, m)
		} else if ok {
			others = append(others, m)
		}
	}
	for i := 0; i < len(members); i++ {
		others = slices.DeleteFunc(others, func(m member) bool {
			if m.parent == members[i].pid {
				members = append(members, m)
			}
			return m.parent == members[i].pid
		})
	}
	return members
}

// LimitFiles makes each write of the processes fail that would end beyond size
// bytes into a file, as on a full disk. A negative size lifts the limit.
func (p *Process) LimitFiles(size int64) error {
	for _, m := range family(p.cmd.Process.Pid) {
		var limit unix.Rlimit
		err := unix.Prlimit(m.pid, unix.RLIMIT_FSIZE, nil, &limit)
		if err == nil {
			limit.Cur = min(uint64(size), limit.Max)
			err = unix.Prlimit(m.pid, unix.RLIMIT_FSIZE, &limit, nil)
		}
		if err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}
