package harness

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/signeddir/signeddir/harness/internal/hive"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
)

// LIM-2: sockets must not take the last descriptor, or publishes would stop.
func TestLimitLeavesTheStoreItsFiles(t *testing.T) {
	t.Parallel()
	const files, inside = 400, "SIGNEDDIR_TEST_FEW_FILES"
	if os.Getenv(inside) != "" {
		fatal.If(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: files, Max: files}))
		limits := wire.DefaultLimits()
		limits.MaxConnectionsPerSource = limits.MaxConnections
		url, _ := rig.StartRelay(t, rig.OpenFolder(t, t.TempDir(), rig.Enabled(), rig.NewClock()), relay.Options{Limits: limits})
		limits.MaxConnectionsPerSource--
		shared, _ := rig.StartRelay(t, rig.OpenStore(t, nil, rig.Enabled(), rig.NewClock()), relay.Options{Limits: limits})
		fmt.Println(url, shared)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), inside+"=1")
	in, _ := child.StdinPipe()
	out, _ := child.StdoutPipe()
	fatal.If(t, child.Start())
	defer func() { _ = errors.Join(in.Close(), child.Wait()) }()
	var url, shared string
	_, err := fmt.Fscan(out, &url, &shared)
	fatal.If(t, err)
	if l := hive.Status(t, shared).Limits; l.MaxConnectionsPerSource >= l.MaxConnections {
		t.Errorf("one source may take %d of %d connections", l.MaxConnectionsPerSource, l.MaxConnections)
	}
	if most := hive.Status(t, url).Limits.MaxConnections; most < files/4 || most > files/2 {
		t.Fatalf("with %d files, it advertises %d connections", files, most)
	}

	var last net.Conn
	for range 2 * files {
		conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
		fatal.If(t, err)
		defer conn.Close()
		last = conn
	}
	_, _ = last.Read(make([]byte, 1)) // The relay has then accepted them all.
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", child.Process.Pid))
	fatal.If(t, err)
	if files-len(open) < 100 {
		t.Errorf("%d of %d files are open", len(open), files)
	}
}
