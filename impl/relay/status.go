package relay

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/wire"
)

func (r *Relay) peers() []wire.PeerStatus {
	peers := []wire.PeerStatus{}
	if r.options.Peers != nil {
		peers = append(peers, r.options.Peers()...)
	}
	return append(peers, r.fleet.Status()...)
}

// status is HTTP-5.
func (r *Relay) status() *wire.RelayStatus {
	if !r.d.Settings().Enabled {
		return nil
	}
	stats := r.service.Stats()
	s := &wire.RelayStatus{
		Settings:         r.d.Settings(),
		Now:              stats.Now,
		Entries:          stats.Records,
		TotalPublished:   stats.Published[wire.Stored] + stats.Replicated[wire.Stored],
		TotalReplicated:  stats.Replicated[wire.Stored],
		TotalEvicted:     stats.Evicted + stats.Expired,
		TotalDamaged:     stats.Damaged,
		Peers:            r.peers(),
		Features:         []string{"authors", "policy"},
		Limits:           r.service.Limits,
		AttachedChannels: r.service.Subscriptions.Usage().Held,
	}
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

func (r *Relay) serveStatus(x *exchange) {
	x.w.Header().Set("Content-Type", jsonType)
	_ = json.NewEncoder(x.w).Encode(map[string]*wire.RelayStatus{"signedDirectory": r.status()})
}

// serveHealth is not admitted like the rest: its answer costs no more than a
// refusal, and a relay that is only busy must not be restarted for it.
func (r *Relay) serveHealth(w http.ResponseWriter, _ *http.Request) {
	switch stats := r.d.Stats(); {
	case r.closing.Err() != nil:
		http.Error(w, "the relay is shutting down", http.StatusServiceUnavailable)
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
