// Package replica makes a directory follow other relays: SPEC.md, section 7.
//
// Call [Start], and [Replica.Close] before closing the directory. For each peer,
// a Replica subscribes to the feed and gives what arrives to
// [impl.Directory.Replicate], which verifies it. It promises that
//
//   - the durable cursor never passes a record that has no final verdict, so a
//     crash or a broken link loses nothing;
//   - a link that fails, or is silent for 45 seconds, is dialled again within 10;
//   - whatever a peer sends, it costs bounded memory and bounded logging, and
//     holds up no other peer.
//
// Records flow only from the peers to this directory. Two relays that are to
// share records each follow the other.
package replica

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/wire"
)

// Options configure a Replica. The zero value is ready to use.
type Options struct {
	// Logger is [slog.Default] if nil. Each kind of line is written at most once
	// a minute for each peer.
	Logger *slog.Logger
	// Transport dials the peers. It is [http.DefaultTransport] if nil.
	Transport http.RoundTripper
}

// A Replica follows a directory's peers. It is safe for concurrent use.
type Replica struct {
	d         *impl.Directory
	options   Options
	followers atomic.Pointer[[]*follower] // replaced whole, so that Status waits for no change

	mu     sync.Mutex // held for the length of a change
	closed bool
}

// Start begins to follow the relays at these base URLs, and returns without
// waiting for any of them. It fails if a URL is bad or d is closed. A peer that
// is named twice is followed once, and a disabled directory follows nothing.
//
// A URL may hold a user name and password, for a proxy in front of the peer.
// They are never shown or stored.
func Start(d *impl.Directory, peers []string, o Options) (*Replica, error) {
	o.Logger = cmp.Or(o.Logger, slog.Default())
	r := &Replica{d: d, options: o}
	r.followers.Store(new([]*follower))
	if err := r.SetPeers(peers); err != nil {
		return nil, err
	}
	return r, nil
}

// SetPeers replaces the list of peers, which is as for [Start]. A peer that stays
// keeps its link, unless its password has changed. One that is removed keeps its
// cursor, for when it is named again. If SetPeers fails, nothing has changed.
func (r *Replica) SetPeers(peers []string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errors.New("the replica is closed")
	}
	old := *r.followers.Load()
	var next []*follower
	for _, peer := range peers {
		e, err := link.NewEndpoint(peer, r.options.Transport)
		if err != nil {
			return fmt.Errorf("peer %w", err)
		}
		if !r.d.Settings().Enabled || slices.ContainsFunc(next, func(f *follower) bool { return f.peer.String() == e.String() }) {
			continue
		}
		if i := slices.IndexFunc(old, func(f *follower) bool { return f.peer.Equal(e) }); i >= 0 {
			next = append(next, old[i])
			continue
		}
		f, err := newFollower(r.d, e, r.options.Logger)
		if err != nil {
			return err
		}
		next = append(next, f)
	}

	stopAll(slices.DeleteFunc(slices.Clone(old), func(f *follower) bool { return slices.Contains(next, f) }))
	for _, f := range next {
		if !slices.Contains(old, f) {
			f.openBookmark()
			f.start()
		}
	}
	r.followers.Store(&next)
	return nil
}

// ReadAgain reads every peer's feed from its start. Call it when the directory
// would now take records that it refused before.
func (r *Replica) ReadAgain() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	followers := *r.followers.Load()
	stopAll(followers)
	for _, f := range followers {
		f.place = place{cursor: wire.Start}
		f.saveNow() // so that a restart does not forget it
		f.start()
	}
}

// Status reports on each peer, in the order that they were named.
func (r *Replica) Status() []wire.PeerStatus {
	followers := *r.followers.Load()
	all := make([]wire.PeerStatus, len(followers))
	for i, f := range followers {
		all[i] = f.report.read()
	}
	return all
}

// Close drops the links, saves the cursors and waits until all work has ended.
// It leaves the directory open, and may be called more than once.
func (r *Replica) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	stopAll(*r.followers.Load())
}

// stopAll stops them together, since each may wait for the disk.
func stopAll(followers []*follower) {
	var stopping sync.WaitGroup
	for _, f := range followers {
		stopping.Go(f.stop)
	}
	stopping.Wait()
}
