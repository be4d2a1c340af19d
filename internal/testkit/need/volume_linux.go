package need

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// SmallVolume runs the test in a process with a mount namespace of its own,
// on a new 256 MiB volume.
func SmallVolume(t *testing.T, test func(t *testing.T, volume string)) {
	t.Parallel()
	const inside, cannot = "SIGNEDDIR_TEST_VOLUME", "cannot make a small volume here"
	if dir := os.Getenv(inside); dir != "" {
		if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=256m,nr_inodes=1000"); err != nil {
			t.Skipf("%s: %v", cannot, err)
		}
		test(t, dir)
		return
	}
	child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), inside+"="+t.TempDir())
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := child.CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran || strings.Contains(string(out), cannot) {
		t.Skipf("needs user namespaces: %v %s", err, out)
	} else if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
