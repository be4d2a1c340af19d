// Package disk tests the relay against disks that fail: a simulated one at every
// file operation, and real volumes under the real program.
//
// The real ones need Linux, root, loop devices, e2fsprogs and strace. Without
// those they skip, unless CI=true, when they fail. That is why they are not in
// package harness, which users run with only Go.
package disk
