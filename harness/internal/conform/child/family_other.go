//go:build !linux

package child

import "errors"

// Without /proc, only the process group is reached.

type member struct{ pid, group int }

func (member) running() bool { return false }

func family(int) []member { return nil }

// LimitFiles needs Linux.
func (*Process) LimitFiles(int64) error { return errors.ErrUnsupported }
