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
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"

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
	followers []*follower
	stop      context.CancelFunc
	running   sync.WaitGroup
}

// Start begins to follow the relays at these base URLs, and returns without
// waiting for any of them. It fails if a URL is bad or d is closed. A peer that
// is named twice is followed once, and a disabled directory follows nothing.
//
// A URL may hold a user name and password, for a proxy in front of the peer.
// They are never shown or stored.
func Start(d *impl.Directory, peers []string, o Options) (*Replica, error) {
	var endpoints []link.Endpoint
	for _, peer := range peers {
		e, err := link.NewEndpoint(peer, o.Transport)
		if err != nil {
			return nil, fmt.Errorf("peer %w", err)
		}
		if !slices.ContainsFunc(endpoints, func(seen link.Endpoint) bool { return seen.String() == e.String() }) {
			endpoints = append(endpoints, e)
		}
	}

	r := new(Replica)
	if d.Settings().Enabled {
		for _, e := range endpoints {
			f, err := newFollower(d, e, cmp.Or(o.Logger, slog.Default()))
			if err != nil {
				return nil, err
			}
			r.followers = append(r.followers, f)
		}
	}
	var ctx context.Context
	ctx, r.stop = context.WithCancel(context.Background())
	for _, f := range r.followers {
		r.running.Go(func() { f.run(ctx) })
	}
	return r, nil
}

// Status reports on each peer, in the order that they were named.
func (r *Replica) Status() []wire.PeerStatus {
	all := make([]wire.PeerStatus, len(r.followers))
	for i, f := range r.followers {
		all[i] = f.report.read()
	}
	return all
}

// Close drops the links, saves the cursors and waits until all work has ended.
// It leaves the directory open, and may be called more than once.
func (r *Replica) Close() {
	r.stop()
	r.running.Wait()
}
