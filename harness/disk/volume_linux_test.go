package disk

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/need"
)

const privateMounts = "SIGNEDDIR_TEST_PRIVATE_MOUNTS"

// TestMain moves into a mount namespace of its own if it can, so that no mount
// or loop device outlasts the tests, however they end.
func TestMain(m *testing.M) {
	if os.Getenv(privateMounts) == "" {
		child := exec.Command(os.Args[0], os.Args[1:]...)
		child.Env, child.Stdout, child.Stderr = append(os.Environ(), privateMounts+"=1"), os.Stdout, os.Stderr
		child.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
		if child.Start() == nil {
			_ = child.Wait()
			os.Exit(child.ProcessState.ExitCode())
		}
	}
	rig.Main(m)
}

func needRoot(t *testing.T, programs ...string) {
	t.Helper()
	if os.Getenv(privateMounts) == "" {
		need.Missing(t, "root, and the right to mount")
	}
	need.Programs(t, programs...)
}

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
}

// tmpfs mounts a volume in memory until the test ends.
func tmpfs(t *testing.T, options string) string {
	needRoot(t)
	dir := t.TempDir()
	fatal.If(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, options))
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	return dir
}

// fill takes the last byte of a volume, until the function is called.
func fill(t *testing.T, volume string) (empty func()) {
	hog, err := os.Create(filepath.Join(volume, "hog"))
	fatal.If(t, err)
	defer hog.Close()
	for chunk := make([]byte, 1<<20); err == nil; {
		_, err = hog.Write(chunk)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling %s: %v", volume, err)
	}
	return func() { fatal.If(t, os.Remove(hog.Name())) }
}

// An ext4 is a real file system, in an image on a tmpfs. Its free blocks are
// holes in the image, so writes to them fail while the tmpfs is full.
type ext4 struct{ backing, image, dir string }

func newExt4(t *testing.T) ext4 {
	needRoot(t, "mkfs.ext4", "mount", "fstrim", "fallocate", "cp")
	if _, err := os.Stat("/dev/loop-control"); err != nil {
		need.Missing(t, "loop devices")
	}
	v := ext4{backing: tmpfs(t, "size=400m"), dir: t.TempDir()}
	v.image = filepath.Join(v.backing, "image")
	run(t, "mkfs.ext4", "-q", "-b", "4096", "-E", "lazy_itable_init=0", v.image, "160m")
	run(t, "fallocate", "-l", "160m", v.image)
	v.mount(t)
	run(t, "fstrim", v.dir)
	return v
}

func (v ext4) mount(t *testing.T) {
	run(t, "mount", "-o", "loop", v.image, v.dir)
	t.Cleanup(func() { _ = syscall.Unmount(v.dir, syscall.MNT_DETACH) })
}

// remount drops the kernel's cache, which would hide what was never written.
func (v ext4) remount(t *testing.T) {
	fatal.If(t, syscall.Unmount(v.dir, 0))
	v.mount(t)
}
