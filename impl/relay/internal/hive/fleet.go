package hive

import (
	"cmp"
	"crypto/ed25519"
	"encoding/hex"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/impl/relay/internal/pipeline"
	"github.com/signeddir/signeddir/internal/gate"
	"github.com/signeddir/signeddir/internal/text/printable"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// This file is about trusted HiveRelay relays (HR-18 to HR-23).

// A peer is a trusted relay. It may be connected through
// several bridges at once.
type peer struct {
	key wire.PublicKey
	url string

	mu       sync.Mutex
	channels int
	status   wire.PeerStatus
}

func (p *peer) update(change func(*wire.PeerStatus)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.status)
}

// A Fleet knows which HiveRelay relays are trusted, and serves all who connect.
type Fleet struct {
	peers   []*peer
	bridges []wire.PublicKey
	proxies gate.Proxies
	log     *slog.Logger
}

// NewFleet trusts the relays with these keys, when one of the bridges connects them.
func NewFleet(relays, bridges []wire.PublicKey, proxies gate.Proxies, log *slog.Logger) *Fleet {
	f := &Fleet{bridges: bridges, proxies: proxies, log: log}
	for _, key := range relays {
		if f.peer(key) == nil {
			url := "hyperswarm://" + key.String()
			f.peers = append(f.peers, &peer{key: key, url: url, status: wire.PeerStatus{URL: url}})
		}
	}
	if len(f.peers) > 0 && (len(bridges) == 0 || len(proxies.Trusted) == 0) {
		log.Warn("trustedHiveRelays has no effect until trustedBridges has the bridge's key, and trustedProxies its address")
	}
	return f
}

// Status reports on each trusted relay (HR-21).
func (f *Fleet) Status() (all []wire.PeerStatus) {
	for _, p := range f.peers {
		p.update(func(status *wire.PeerStatus) { all = append(all, *status) })
	}
	return all
}

func (f *Fleet) peer(key wire.PublicKey) *peer {
	if i := slices.IndexFunc(f.peers, func(p *peer) bool { return p.key == key }); i >= 0 {
		return f.peers[i]
	}
	return nil
}

// peerOf returns the trusted relay that a bridge has connected, or nil (HR-18).
//
// The address alone cannot show that a bridge is speaking: a reverse proxy that
// hands on headers and frames sends the same bytes from a trusted address too.
// So the bridge signs what it says.
func (f *Fleet) peerOf(req *http.Request) *peer {
	keyText, signatureText, _ := strings.Cut(req.Header.Get("Hyperswarm-Remote"), " ")
	key, keyErr := wire.ParsePublicKey(keyText)
	signature, signatureErr := hex.DecodeString(signatureText)
	peer := f.peer(key)
	if keyErr != nil || signatureErr != nil || peer == nil || !f.proxies.Include(req.RemoteAddr) {
		return nil
	}
	statement := append([]byte("signeddir hyperswarm remote key\n"), key[:]...)
	for _, bridge := range f.bridges {
		if ed25519.Verify(bridge[:], statement, signature) {
			return peer
		}
	}
	f.log.Debug("a trusted relay's key was named by a bridge that is not in trustedBridges", "peer", peer.url)
	return nil
}

// receiveFromPeer replicates the records of a NOTIFY or a LIST_RES (HR-19).
func (s *session) receiveFromPeer(m hiverelay.Message, fault error) error {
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
	results, err := s.Directory.Replicate(s.Context, records...)
	if err != nil && s.Directory.Settings().Enabled { // The next connection fetches them again.
		return &pipeline.HangUp{Code: websocket.StatusTryAgainLater, Reason: "records cannot be stored now"}
	}
	deferred := s.peer.count(records, results)

	turn := func() error {
		if err := s.CatchUp(); err != nil {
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
		s.Await(turn) // so that only one list is held at a time
	} else {
		s.Then(turn)
	}
	return nil
}

// count notes what became of records. It returns the lowest timestamp among
// those that are sound but ahead, or 0.
func (p *peer) count(records []wire.Record, results []wire.Result) (deferred int64) {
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

// A fetch is the reading of a trusted relay's records by LIST_REQ.
type fetch struct {
	awaited  bool  // a request is not yet answered
	since    int64 // of the last request
	lists    int   // answered since the fetch began
	deferred int64 // the lowest timestamp to fetch again once it is not ahead, or 0
}

// maxLists ends a fetch. It is enough for some 32,000 records, if they
// arrived in the order of their timestamps.
const maxLists = 128

func (s *session) greetPeer() error {
	s.peer.update(func(status *wire.PeerStatus) {
		s.peer.channels++
		status.Connected, status.LastError = true, ""
	})
	s.log.Info("a trusted HiveRelay relay connected", "peer", s.peer.url)
	return s.fetchAll()
}

func (s *session) fetchAll() error {
	s.fetch, s.void = fetch{}, s.Directory.Bookmark(s.peer.url).Void
	return s.requestList(0)
}

func (s *session) losePeer() {
	if s.fetch.awaited && !s.ShuttingDown() {
		s.reportPeer("it left before it answered a request for its list")
	}
	s.fetch = fetch{}
	s.peer.update(func(status *wire.PeerStatus) {
		s.peer.channels--
		status.Connected = s.peer.channels > 0
	})
}

func (s *session) reportPeer(problem string) {
	s.peer.update(func(status *wire.PeerStatus) { status.LastError = problem })
	s.log.Warn("records of a trusted HiveRelay relay may be missing", "peer", s.peer.url, "why", problem)
}

func (s *session) requestList(since int64) error {
	s.fetch.awaited, s.fetch.since = true, since
	return s.send(hiverelay.Message{Type: hiverelay.TypeListRequest, Since: since}.Item())
}

// listed takes the answer to a request for a list (HR-20, HR-21).
//
// HiveRelay lists in order of arrival, and cuts without a sign. Asking again
// from the median timestamp leaves out half of what was seen, and so shows
// more. An unseen record below that median is missed, which cannot be detected.
func (s *session) listed(timestamps []int64, fault error) error {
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
	if f.lists >= maxLists || next > wire.MaxInteger {
		return nil
	}
	return s.requestList(next)
}

// fetchDeferred asks again for records that were ahead, once one is not (HR-23),
// and for all of them once the directory wants its peers read again (POL-10).
func (s *session) fetchDeferred(now int64) error {
	select {
	case <-s.void:
		if !s.fetch.awaited {
			return s.fetchAll()
		}
	default:
	}
	since := s.fetch.deferred
	if since == 0 || s.fetch.awaited || since >= now+s.Directory.Settings().ClockSkewToleranceSeconds {
		return nil
	}
	s.fetch = fetch{}
	return s.requestList(since)
}
