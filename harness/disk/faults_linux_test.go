package disk

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
)

// G-5, PUB-16: the disk returns errors for a while and recovers, and later the
// relay is killed.
func TestWritesFailAndRecover(t *testing.T) {
	v := newExt4(t)
	r := startRelay(t, filepath.Join(v.dir, "data"))
	r.stores(600)
	for range rig.Scaled(1) {
		syscall.Sync() // Freed blocks become holes again, so that writes are sure to fail.
		run(t, "fstrim", v.dir)
		empty := fill(t, v.backing)
		r.refuses("records cannot be stored")
		r.publish(100)
		empty()
		r.resumes()
		r.Kill()
		v.remount(t)
		r.check()
		r.start()
	}
}

// G-5, PUB-15: the image, copied while the relay is frozen under load, lacks all
// that the kernel had only cached.
func TestPowerCut(t *testing.T) {
	v := newExt4(t)
	r := startRelay(t, filepath.Join(v.dir, "data"))
	for round := range rig.Scaled(2) {
		r.stores(300)
		before := r.acknowledged()
		var load sync.WaitGroup
		load.Go(func() { r.publish(400) })
		rig.Eventually(t, "the load is under way", func() bool { return r.acknowledged() > before+int64(50+round*37%200) })

		fatal.If(t, r.Cmd.Process.Signal(syscall.SIGSTOP))
		rig.Eventually(t, "every thread has left its system call", func() bool { return frozen(r.Cmd.Process.Pid) })
		cut := ext4{image: filepath.Join(v.backing, "copy"), dir: t.TempDir()}
		run(t, "cp", v.image, cut.image)
		after := &relay{t: t, data: filepath.Join(cut.dir, "data"), base: r.base}
		for author := range authors {
			after.promised[author].Store(r.promised[author].Load())
			after.sent[author].Store(r.sent[author].Load())
		}
		fatal.If(t, r.Cmd.Process.Signal(syscall.SIGCONT))
		load.Wait()

		cut.mount(t)
		after.check()
		after.start()
		after.stores(8)
		after.stop()
		fatal.If(t, syscall.Unmount(cut.dir, 0))
		fatal.If(t, os.Remove(cut.image))
	}
}

// acknowledged grows by at least one with each record that is stored.
func (r *relay) acknowledged() (n int64) {
	for author := range authors {
		n += r.promised[author].Load()
	}
	return n
}

func frozen(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	for _, path := range threads {
		if stat, _ := os.ReadFile(path); !strings.Contains(string(stat), ") T ") {
			return false
		}
	}
	return true
}

// G-5, PUB-16, LIM-4: one kind of system call fails again and again, in commits,
// checkpoints and manifests alike.
func TestSystemCallsFail(t *testing.T) {
	needRoot(t, "strace")
	r := startRelay(t, filepath.Join(t.TempDir(), "data"))
	r.stores(600)
	for _, fault := range []string{
		"fsync:error=EIO:when=3+5", "pwrite64:error=EIO:when=2+4", "pread64:error=EIO:when=1+9",
		"openat:error=EMFILE:when=1+3", "?renameat,?renameat2:error=EIO:when=1+2", "unlinkat:error=EIO:when=1+3",
	} {
		calls, _, _ := strings.Cut(fault, ":")
		var trace rig.LockedBuffer
		strace := exec.Command("strace", "-f", "-Z", "-p", strconv.Itoa(r.Cmd.Process.Pid), "-e", "trace="+calls, "-e", "inject="+fault)
		strace.Stderr = &trace
		fatal.If(t, strace.Start())
		detach := sync.OnceFunc(func() {
			_ = strace.Process.Signal(syscall.SIGTERM)
			_ = strace.Wait()
		})
		t.Cleanup(detach)
		rig.Eventually(t, fault+" has struck", func() bool {
			r.publish(64)
			return strings.Count(trace.String(), "(INJECTED)") >= rig.Scaled(4)
		})
		detach()
		r.serves()
	}
	r.resumes()
	r.Kill()
	r.check()
	r.start()
}

// PUB-16, RUN-1: the disk has no bytes left, and then no inodes.
func TestDiskFills(t *testing.T) {
	volume := tmpfs(t, "size=96m,nr_inodes=200")
	r := startRelay(t, filepath.Join(volume, "data"))
	r.stores(600)

	empty := fill(t, volume)
	r.refuses("the disk is nearly full")
	r.Kill()
	r.start() // with not a byte free
	r.refuses("the disk is nearly full")
	empty()
	r.resumes()

	hogs := filepath.Join(volume, "hogs")
	fatal.If(t, os.Mkdir(hogs, 0o700))
	for i := 0; os.Mkdir(filepath.Join(hogs, strconv.Itoa(i)), 0o700) == nil; i++ {
	}
	r.stop()
	r.start()
	r.refuses("the disk is nearly full")
	fatal.If(t, os.RemoveAll(hogs))
	r.resumes()
	r.Kill()
	r.check()
	r.start()
}

// PUB-16: the process can open no file.
func TestDescriptorsRunOut(t *testing.T) {
	r := startRelay(t, filepath.Join(t.TempDir(), "data"))
	r.stores(300)
	var limit unix.Rlimit
	fatal.If(t, unix.Prlimit(r.Cmd.Process.Pid, unix.RLIMIT_NOFILE, nil, &limit))
	fatal.If(t, unix.Prlimit(r.Cmd.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: limit.Max}, nil))
	r.refuses("too many open files")
	fatal.If(t, unix.Prlimit(r.Cmd.Process.Pid, unix.RLIMIT_NOFILE, &limit, nil))
	r.resumes()
	r.Kill()
	r.start()
}

// PUB-16: ext4 turns read-only after an error, as it does on most systems.
func TestVolumeTurnsReadOnly(t *testing.T) {
	v := newExt4(t)
	r := startRelay(t, filepath.Join(v.dir, "data"))
	r.stores(200)
	run(t, "mount", "-o", "remount,abort", v.dir)
	r.refuses("records cannot be stored")
	r.stop()
	v.remount(t)
	r.start()
}

func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		data, err := os.ReadFile(filepath.Join(dir, e.Name()))
		fatal.If(t, err)
		files[e.Name()] = string(data)
	}
	return files
}

// G-5: an operator restores a backup, and forgets to stop the relay first.
func TestRestoreUnderARunningRelay(t *testing.T) {
	for name, restore := range map[string]string{
		"the folder is replaced":    "rm -rf data; cp -a backup data",
		"the folder is moved aside": "mv data old; cp -a backup data",
		"its files are replaced":    "rm data/*; cp -a backup/* data",
		"its files are overwritten": "cp -a backup/. data",
		"the folder is removed":     "rm -rf data",
	} {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			r := startRelay(t, filepath.Join(home, "data"))
			r.stores(8)
			r.stop()
			run(t, "cp", "-a", r.data, filepath.Join(home, "backup"))
			r.start()
			r.stores(8)

			run(t, "sh", "-c", `cd "$0"; `+restore, home)
			restored := contents(t, r.data)
			if refused := r.publish(16); refused != 16 {
				t.Errorf("G-5: %d records were acknowledged that the next start will not have", 16-refused)
			}
			r.refuses("removed, replaced or changed while in use")
			r.stop()
			if !maps.Equal(contents(t, r.data), restored) {
				t.Error("the relay changed the restored folder")
			}
		})
	}
}

// After a restore by root, the service cannot read a file. That is no damage.
func TestFileOfAnotherUser(t *testing.T) {
	const nobody = 65534
	home := tmpfs(t, "size=96m,mode=0755")
	r := startRelay(t, filepath.Join(home, "data"))
	r.stores(8)
	r.stop()
	run(t, "cp", rig.Program(t, "signeddir"), home)
	for name := range contents(t, r.data) {
		run(t, "chown", "-R", strconv.Itoa(nobody), r.data)
		fatal.If(t, os.Chown(filepath.Join(r.data, name), 0, 0))
		for _, args := range [][]string{{"check"}, {"serve", "--listen", "127.0.0.1:0"}} {
			cmd := exec.Command("./signeddir", append(args, "--data", "data")...)
			cmd.Dir, cmd.SysProcAttr = home, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
			fatal.If(t, os.Chmod(filepath.Dir(home), 0o755))
			out, err := cmd.CombinedOutput()
			if text := string(out); err == nil || !strings.Contains(text, name+": permission denied") || !strings.Contains(text, "chown") || strings.Contains(text, "damaged") {
				t.Errorf("%s, when root has %s: %v\n%s", args[0], name, err, out)
			}
		}
	}
}
