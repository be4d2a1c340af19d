package cluster

// A whole relay on the simulated network: the real directory, server and
// replica, over a store in memory.

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/impl/replica"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

// What a disk does with a commit.
const (
	DiskWorks int32 = iota
	DiskFailsAndLoses
	DiskFailsAndKeeps
)

// A disk takes time to sync, and can fail.
type disk struct {
	*memstore.Store
	latency          time.Duration
	Mode             atomic.Int32
	syncing          atomic.Bool
	Commits, refused atomic.Int64
}

func (d *disk) Commit(b store.Batch) error {
	d.Commits.Add(1)
	d.syncing.Store(true)
	defer d.syncing.Store(false)
	mode := d.Mode.Load()
	time.Sleep(d.latency / 2)
	switch mode {
	case DiskWorks:
		_ = d.Store.Commit(b)
	case DiskFailsAndKeeps:
		d.Doubt(b)
	}
	time.Sleep(d.latency / 2)
	if mode != DiskWorks {
		d.refused.Add(1)
		return errors.New("input/output error")
	}
	return nil
}

// A Node is a host. Set its fields, and then start it as often as you like.
type Node struct {
	t        *testing.T
	net      *Net
	ID       int
	Settings wire.Settings
	Peers    []string
	data     *memstore.Store
	SyncTime time.Duration
	Offset   atomic.Int64 // of its clock, in seconds
	Log      rig.LockedBuffer
	Checks   atomic.Int64 // of signatures, by the directory

	// These are of the current run. d is nil while the node is down.
	Directory *impl.Directory
	Disk      *disk
	Replica   *replica.Replica
	Up        context.Context // ends at the instant that the node goes down
	clients   sync.WaitGroup  // goroutines that end with up
	cancel    func()
	finish    func()
}

func NewNode(t *testing.T, net *Net, id int, settings wire.Settings, peers ...int) *Node {
	n := &Node{t: t, net: net, ID: id, Settings: settings, data: memstore.New(), SyncTime: 2 * time.Millisecond}
	for _, peer := range peers {
		n.Peers = append(n.Peers, URL(peer))
	}
	t.Cleanup(n.Stop)
	return n
}

func (n *Node) clock() time.Time {
	return time.Now().Add(time.Duration(n.Offset.Load()) * time.Second)
}

func (n *Node) Now() int64 { return n.clock().Unix() }

func (n *Node) Start() *Node {
	n.t.Helper()
	log := slog.New(slog.NewTextHandler(&n.Log, nil))
	n.Disk = &disk{Store: n.data, latency: n.SyncTime}
	d, err := impl.Open("", n.Settings, tuning.Store(n.Disk), impl.WithClock(n.clock), impl.WithLogger(log), func(o *tuning.Options) {
		o.Verify = func(key wire.PublicKey, digest wire.Digest, signature [64]byte) bool {
			n.Checks.Add(1)
			return wire.Verify(key, digest, signature)
		}
	})
	fatal.If(n.t, err)
	transport := n.net.Transport(n.ID)
	following, err := replica.Start(d, n.Peers, replica.Options{Logger: log, Transport: transport})
	fatal.If(n.t, err)
	server, err := relay.New(d, relay.Options{Logger: log, Peers: following.Status})
	fatal.If(n.t, err)
	up, cancel := context.WithCancel(context.Background())
	listener := n.net.listen(n.ID)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(up, listener, nil) })

	n.Directory, n.Replica, n.Up, n.cancel = d, following, up, cancel
	n.finish = func() {
		following.Close()
		serving.Wait()
		transport.CloseIdleConnections()
		_ = d.Close()
	}
	return n
}

// Stop shuts the node down in good order, if it is up.
func (n *Node) Stop() {
	if n.Directory != nil {
		n.cancel()
		n.clients.Wait()
		n.finish()
		n.Directory = nil
	}
}

// Crash keeps only what is on disk at this instant. Other hosts see their links
// reset, as when a process dies, or else nothing, as in a power cut.
func (n *Node) Crash(reset bool) {
	n.net.unplug(n.ID, reset)
	n.data = n.data.Clone()
	n.Stop()
}

// Pause lets virtual time pass.
func Pause(seconds float64) { time.Sleep(time.Duration(seconds * float64(time.Second))) }
