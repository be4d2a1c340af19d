package harness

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

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/impl/replica"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/wire"
)

// What a simDisk does with a commit.
const (
	diskWorks int32 = iota
	diskFailsAndLoses
	diskFailsAndKeeps
)

// A simDisk takes time to sync, and can fail.
type simDisk struct {
	*memstore.Store
	latency          time.Duration
	mode             atomic.Int32
	syncing          atomic.Bool
	commits, refused atomic.Int64
}

func (d *simDisk) Commit(b store.Batch) error {
	d.commits.Add(1)
	d.syncing.Store(true)
	defer d.syncing.Store(false)
	mode := d.mode.Load()
	time.Sleep(d.latency / 2)
	if mode != diskFailsAndLoses {
		_ = d.Store.Commit(b)
	}
	time.Sleep(d.latency / 2)
	if mode != diskWorks {
		d.refused.Add(1)
		return errors.New("input/output error")
	}
	return nil
}

// A simNode is a host. Set its fields, and then start it as often as you like.
type simNode struct {
	t        *testing.T
	net      *simNet
	id       int
	settings wire.Settings
	peers    []string
	data     *memstore.Store
	syncTime time.Duration
	offset   atomic.Int64 // of its clock, in seconds
	log      lockedBuffer
	checks   atomic.Int64 // of signatures, by the directory

	// These are of the current run. d is nil while the node is down.
	d       *impl.Directory
	disk    *simDisk
	replica *replica.Replica
	up      context.Context // ends at the instant that the node goes down
	clients sync.WaitGroup  // goroutines that end with up
	cancel  func()
	finish  func()
}

func newSimNode(t *testing.T, net *simNet, id int, settings wire.Settings, peers ...int) *simNode {
	n := &simNode{t: t, net: net, id: id, settings: settings, data: memstore.New(), syncTime: 2 * time.Millisecond}
	for _, peer := range peers {
		n.peers = append(n.peers, simURL(peer))
	}
	t.Cleanup(n.stop)
	return n
}

func (n *simNode) clock() time.Time {
	return time.Now().Add(time.Duration(n.offset.Load()) * time.Second)
}

func (n *simNode) now() int64 { return n.clock().Unix() }

func (n *simNode) start() *simNode {
	n.t.Helper()
	log := slog.New(slog.NewTextHandler(&n.log, nil))
	n.disk = &simDisk{Store: n.data, latency: n.syncTime}
	d, err := impl.Open("", n.settings, tuning.Store(n.disk), impl.WithClock(n.clock), impl.WithLogger(log), func(o *tuning.Options) {
		o.Verify = func(key wire.PublicKey, digest wire.Digest, signature [64]byte) bool {
			n.checks.Add(1)
			return wire.Verify(key, digest, signature)
		}
	})
	if err != nil {
		n.t.Fatalf("open: %v", err)
	}
	transport := n.net.transport(n.id)
	following, err := replica.Start(d, n.peers, replica.Options{Logger: log, Transport: transport})
	if err != nil {
		n.t.Fatalf("replica: %v", err)
	}
	server, err := relay.New(d, relay.Options{Logger: log, Peers: following.Status})
	if err != nil {
		n.t.Fatalf("relay: %v", err)
	}
	up, cancel := context.WithCancel(context.Background())
	listener := n.net.listen(n.id)
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(up, listener, nil) })

	n.d, n.replica, n.up, n.cancel = d, following, up, cancel
	n.finish = func() {
		following.Close()
		serving.Wait()
		transport.CloseIdleConnections()
		_ = d.Close()
	}
	return n
}

// stop shuts the node down in good order, if it is up.
func (n *simNode) stop() {
	if n.d != nil {
		n.cancel()
		n.clients.Wait()
		n.finish()
		n.d = nil
	}
}

// crash keeps only what is on disk at this instant. Other hosts see their links
// reset, as when a process dies, or else nothing, as in a power cut.
func (n *simNode) crash(reset bool) {
	n.net.unplug(n.id, reset)
	n.data = n.data.Clone()
	n.stop()
}

// simPause lets virtual time pass.
func simPause(seconds float64) { time.Sleep(time.Duration(seconds * float64(time.Second))) }
