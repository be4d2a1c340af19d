package relay

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/wire"
)

func (r *Relay) peers() []wire.PeerStatus {
	peers := []wire.PeerStatus{}
	if r.options.Peers != nil {
		peers = append(peers, r.options.Peers()...)
	}
	return peers
}

// status is HTTP-5.
func (r *Relay) status() *wire.RelayStatus {
	if !r.d.Settings().Enabled {
		return nil
	}
	stats := r.stats()
	s := &wire.RelayStatus{
		Settings:        r.d.Settings(),
		Now:             stats.Now,
		Entries:         stats.Records,
		TotalPublished:  stats.Published[wire.Stored] + stats.Replicated[wire.Stored],
		TotalReplicated: stats.Replicated[wire.Stored],
		TotalEvicted:    stats.Evicted + stats.Expired,
		TotalDamaged:    stats.Damaged,
		Peers:           r.peers(),
		Limits:          r.options.Limits,
	}
	s.AttachedChannels, _ = r.subscriptions.usage()
	for status := range httpCodes {
		if !status.OK() {
			s.TotalRejected += stats.Published[status] + stats.Replicated[status]
		}
	}
	if stats.Fault != nil {
		s.StorageError = faultText(stats.Fault)
	}
	return s
}

func (r *Relay) serveStatus(w http.ResponseWriter, _ *http.Request, _ string) {
	w.Header().Set("Content-Type", jsonType)
	_ = json.NewEncoder(w).Encode(map[string]*wire.RelayStatus{"signedDirectory": r.status()})
}

func (r *Relay) serveHealth(w http.ResponseWriter, _ *http.Request, _ string) {
	switch stats := r.d.Stats(); {
	case stats.Closed:
		http.Error(w, "the directory is closed", http.StatusServiceUnavailable)
	case !r.d.Settings().Enabled:
		http.Error(w, "the directory is not enabled", http.StatusServiceUnavailable)
	case stats.Fault != nil:
		fmt.Fprintln(w, "reads only:", faultText(stats.Fault))
	default:
		fmt.Fprintln(w, "ok")
	}
}

// faultText is for the public. The error itself, which may name files, is in
// the log.
func faultText(err error) string {
	if errors.Is(err, impl.ErrNoSpace) {
		return impl.ErrNoSpace.Error()
	}
	return "a write to the store failed"
}

// unread counts the publishes that were refused before they reached the
// directory, which therefore does not count them.
type unread struct {
	mu     sync.Mutex
	counts map[wire.Status]int64
}

func (r *Relay) noteUnread(req wire.Request, err error) {
	if req.Type != wire.TypePublish {
		return
	}
	u, status := &r.unread, r.refusal(0, err).Result.Status
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.counts == nil {
		u.counts = map[wire.Status]int64{}
	}
	u.counts[status]++
}

// stats is the directory's, with the unread publishes added.
func (r *Relay) stats() impl.Stats {
	stats := r.d.Stats()
	r.unread.mu.Lock()
	defer r.unread.mu.Unlock()
	for status, n := range r.unread.counts {
		stats.Published[status] += n
	}
	return stats
}
