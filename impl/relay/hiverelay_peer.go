package relay

import (
	"cmp"
	"crypto/ed25519"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// This file is about trusted HiveRelay relays (HR-18 to HR-23).

// A hivePeer is one of [Options.TrustedHiveRelays]. It may be connected through
// several bridges at once.
type hivePeer struct {
	key wire.PublicKey
	url string

	mu       sync.Mutex
	channels int
	status   wire.PeerStatus
}

func (p *hivePeer) update(change func(*wire.PeerStatus)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.status)
}

// addHivePeers sets up the trusted relays, and has them reported with the peers.
func (r *Relay) addHivePeers() {
	o := &r.options
	for _, key := range o.TrustedHiveRelays {
		if r.hivePeer(key) == nil {
			url := "hyperswarm://" + key.String()
			r.hivePeers = append(r.hivePeers, &hivePeer{key: key, url: url, status: wire.PeerStatus{URL: url}})
		}
	}
	if len(r.hivePeers) > 0 && (len(o.TrustedBridges) == 0 || len(o.TrustedProxies) == 0) {
		o.Logger.Warn("trustedHiveRelays has no effect until trustedBridges has the bridge's key, and trustedProxies its address")
	}
	followed := o.Peers
	o.Peers = func() (peers []wire.PeerStatus) {
		if followed != nil {
			peers = append(peers, followed()...)
		}
		for _, p := range r.hivePeers {
			p.update(func(status *wire.PeerStatus) { peers = append(peers, *status) })
		}
		return peers
	}
}

func (r *Relay) hivePeer(key wire.PublicKey) *hivePeer {
	if i := slices.IndexFunc(r.hivePeers, func(p *hivePeer) bool { return p.key == key }); i >= 0 {
		return r.hivePeers[i]
	}
	return nil
}

// hivePeerOf returns the trusted relay that a bridge has connected, or nil (HR-18).
//
// The address alone cannot show that a bridge is speaking: a reverse proxy that
// hands on headers and frames sends the same bytes from a trusted address too.
// So the bridge signs what it says.
func (r *Relay) hivePeerOf(req *http.Request) *hivePeer {
	keyText, signatureText, _ := strings.Cut(req.Header.Get("Hyperswarm-Remote"), " ")
	key, keyErr := wire.ParsePublicKey(keyText)
	signature, signatureErr := hex.DecodeString(signatureText)
	from, isIP := parseAddress(req.RemoteAddr)
	peer := r.hivePeer(key)
	if keyErr != nil || signatureErr != nil || peer == nil || !isIP || !r.trusts(from) {
		return nil
	}
	statement := append([]byte("signeddir hyperswarm remote key\n"), key[:]...)
	for _, bridge := range r.options.TrustedBridges {
		if ed25519.Verify(bridge[:], statement, signature) {
			return peer
		}
	}
	r.options.Logger.Debug("a trusted relay's key was named by a bridge that is not in trustedBridges", "peer", peer.url)
	return nil
}

// reserve claims buffer space for a frame. A trusted relay's claim is large, and
// all send their lists at once when a bridge starts, so they wait for each other.
func (s *hiveSession) reserve(account string, size int64) bool {
	var patience time.Duration
	if s.peer != nil {
		patience = seconds(s.options.Limits.ReadTimeoutSeconds) / 2
	}
	return s.awaitRoom(account, size, patience) == nil
}

// awaitRoom is buffers.take that tries again for a while.
func (s *hiveSession) awaitRoom(account string, size int64, patience time.Duration) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if err := s.buffers.take(account, size); err == nil || s.ctx.Err() != nil || !time.Now().Before(deadline) {
			return err
		}
	}
}

// receiveFromPeer replicates the records of a NOTIFY or a LIST_RES (HR-19).
func (s *hiveSession) receiveFromPeer(m hiverelay.Message, fault error) error {
	records, kind := m.Records, m.Type
	switch {
	case fault != nil:
		s.peer.update(func(status *wire.PeerStatus) { status.Invalid++ })
	case kind == hiverelay.TypeNotify:
		records = []wire.Record{m.Record}
	case kind == hiverelay.TypeStatus:
		fault = fmt.Errorf("code %d, %s", m.Code, printable.Cut(m.Text, 100))
	}
	signatures, timestamps := make([][64]byte, len(records)), make([]int64, len(records))
	for i, r := range records {
		signatures[i], timestamps[i] = r.Signature, r.Timestamp
		s.own.add(r.Signature)
	}
	results, err := s.d.Replicate(s.ctx, records...)
	if err != nil && s.d.Settings().Enabled { // The next connection fetches them again.
		return &hangUp{websocket.StatusTryAgainLater, "records cannot be stored now"}
	}
	deferred := s.peer.count(records, results)

	turn := func() error {
		if err := s.catchUp(); err != nil {
			return err
		}
		for _, signature := range signatures {
			s.own.remove(signature)
		}
		s.fetch.deferred = lowest(s.fetch.deferred, deferred)
		if kind == hiverelay.TypeNotify || !s.fetch.awaited {
			return nil
		}
		return s.listed(timestamps, fault)
	}
	if kind == hiverelay.TypeListResponse {
		s.awaitTurn(turn) // so that only one list is held at a time
	} else {
		s.turns <- turn
	}
	return nil
}

// count notes what became of records. It returns the lowest timestamp among
// those that are sound but ahead, or 0.
func (p *hivePeer) count(records []wire.Record, results []wire.Result) (deferred int64) {
	var stored, ahead, invalid int64
	for i, result := range results {
		r := records[i]
		switch isAhead := result.Status == wire.BadTimestamp && r.Timestamp > result.Now; {
		case result.Status == wire.Stored:
			stored++
		case isAhead && r.Verify():
			ahead, deferred = ahead+1, lowest(deferred, r.Timestamp)
		case isAhead, result.Status == wire.BadSignature, result.Status == wire.Malformed:
			invalid++
		}
	}
	p.update(func(status *wire.PeerStatus) {
		status.Received += int64(len(records))
		status.Stored += stored
		status.Deferred += ahead
		status.Invalid += invalid
	})
	return deferred
}

// lowest is min for timestamps, where 0 stands for none.
func lowest(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// A hiveFetch is the reading of a trusted relay's records by LIST_REQ.
type hiveFetch struct {
	awaited  bool  // a request is not yet answered
	since    int64 // of the last request
	lists    int   // answered since the fetch began
	deferred int64 // the lowest timestamp to fetch again once it is not ahead, or 0
}

// maxHiveLists ends a fetch. It is enough for some 32,000 records, if they
// arrived in the order of their timestamps.
const maxHiveLists = 128

func (s *hiveSession) greetPeer() error {
	s.peer.update(func(status *wire.PeerStatus) {
		s.peer.channels++
		status.Connected, status.LastError = true, ""
	})
	s.options.Logger.Info("a trusted HiveRelay relay connected", "peer", s.peer.url)
	s.fetch = hiveFetch{}
	return s.requestList(0)
}

func (s *hiveSession) losePeer() {
	if s.fetch.awaited && s.closing.Err() == nil {
		s.reportPeer("it left before it answered a request for its list")
	}
	s.fetch = hiveFetch{}
	s.peer.update(func(status *wire.PeerStatus) {
		s.peer.channels--
		status.Connected = s.peer.channels > 0
	})
}

func (s *hiveSession) reportPeer(problem string) {
	s.peer.update(func(status *wire.PeerStatus) { status.LastError = problem })
	s.options.Logger.Warn("records of a trusted HiveRelay relay may be missing", "peer", s.peer.url, "why", problem)
}

func (s *hiveSession) requestList(since int64) error {
	s.fetch.awaited, s.fetch.since = true, since
	return s.send(hiverelay.Message{Type: hiverelay.TypeListRequest, Since: since}.Item())
}

// listed takes the answer to a request for a list (HR-20, HR-21).
//
// HiveRelay lists in order of arrival, and cuts without a sign. Asking again
// from the median timestamp leaves out half of what was seen, and so shows
// more. An unseen record below that median is missed, which cannot be detected.
func (s *hiveSession) listed(timestamps []int64, fault error) error {
	f := &s.fetch
	f.awaited, f.lists = false, f.lists+1
	if fault != nil {
		s.reportPeer("it gave no list: " + fault.Error())
	}
	if len(timestamps) < hiverelay.MaxListRecords {
		return nil
	}
	if f.lists == 1 {
		s.reportPeer("its list may have been cut: it had 512 records, the most that HiveRelay sends")
	}
	slices.Sort(timestamps)
	next := max(timestamps[len(timestamps)/2], max(timestamps[0], f.since)+1)
	if f.lists >= maxHiveLists || next > wire.MaxInteger {
		return nil
	}
	return s.requestList(next)
}

// fetchDeferred asks again for records that were ahead, once one is not (HR-23).
func (s *hiveSession) fetchDeferred(now int64) error {
	since := s.fetch.deferred
	if since == 0 || s.fetch.awaited || since >= now+s.d.Settings().ClockSkewToleranceSeconds {
		return nil
	}
	s.fetch = hiveFetch{}
	return s.requestList(since)
}
