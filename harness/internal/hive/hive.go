// Package hive is a client of /hiverelay for tests.
package hive

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// sameRecord spares cmp the walk through each byte.
var sameRecord = cmp.Comparer(func(a, b wire.Record) bool { return a.Signature == b.Signature && a.Digest() == b.Digest() })

func Same(t fatal.T, rule string, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), sameRecord); diff != "" {
		t.Fatalf("%s (-want +got):\n%.4000s", rule, diff)
	}
}

func Publish(r wire.Record) hiverelay.Message {
	return hiverelay.Message{Type: hiverelay.TypePublish, Record: r}
}

func Notify(r wire.Record) hiverelay.Message {
	return hiverelay.Message{Type: hiverelay.TypeNotify, Record: r}
}

func List(since int64) hiverelay.Message {
	return hiverelay.Message{Type: hiverelay.TypeListRequest, Since: since}
}

func Listed(records ...wire.Record) hiverelay.Message {
	return hiverelay.Message{Type: hiverelay.TypeListResponse, Records: records}
}

// A Socket is a WebSocket to /hiverelay.
type Socket struct {
	T fatal.T
	*websocket.Conn
	Mux      hiverelay.Mux
	items    []hiverelay.Item // of the last frame, still to be read
	notified []wire.Record    // since the last sync
	Asked    []int64          // the since of each LIST_REQ that came
}

func Dial(t fatal.T, base string, header http.Header) *Socket {
	t.Helper()
	conn, _, err := websocket.Dial(context.Background(), base+"/hiverelay", &websocket.DialOptions{HTTPHeader: header})
	fatal.If(t, err)
	conn.SetReadLimit(-1)
	s := &Socket{T: t, Conn: conn}
	t.Cleanup(s.Close)
	return s
}

// Open returns once the relay has the channel open.
func Open(t fatal.T, base string, header http.Header) *Socket {
	t.Helper()
	s := Dial(t, base, header)
	s.Write(s.Mux.Open().Append(nil))
	s.Call(List(wire.MaxInteger))
	return s
}

func (s *Socket) Close() { _ = s.CloseNow() }

func (s *Socket) Write(frame []byte) {
	s.T.Helper()
	fatal.If(s.T, s.Conn.Write(context.Background(), websocket.MessageBinary, frame))
}

// Send puts each message in a frame of its own.
func (s *Socket) Send(messages ...hiverelay.Message) {
	s.T.Helper()
	for _, m := range messages {
		s.Write(m.Item().Append(nil))
	}
}

func (s *Socket) Read() ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	for {
		if _, frame, err := s.Conn.Read(ctx); err != nil || len(frame) > 0 {
			return frame, err
		}
	}
}

// CloseCode reads to the end of the connection.
func (s *Socket) CloseCode() websocket.StatusCode {
	for {
		if _, err := s.Read(); err != nil {
			return websocket.CloseStatus(err)
		}
	}
}

// Next returns the next message of any type.
func (s *Socket) Next() hiverelay.Message {
	s.T.Helper()
	for {
		for len(s.items) == 0 {
			frame, err := s.Read()
			fatal.If(s.T, err)
			for item, err := range hiverelay.Items(frame) {
				fatal.If(s.T, err)
				s.items = append(s.items, item)
			}
		}
		item := s.items[0]
		s.items = s.items[1:]
		event, _, err := s.Mux.Receive(item)
		fatal.If(s.T, err)
		if event == hiverelay.Delivered {
			m, err := hiverelay.ParseMessage(item)
			fatal.If(s.T, err)
			return m
		}
	}
}

// Reply returns the next STATUS or LIST_RES, and notes what comes before it.
func (s *Socket) Reply() hiverelay.Message {
	s.T.Helper()
	for {
		switch m := s.Next(); m.Type {
		case hiverelay.TypeNotify:
			s.notified = append(s.notified, m.Record)
		case hiverelay.TypeListRequest:
			s.Asked = append(s.Asked, m.Since)
		default:
			return m
		}
	}
}

func (s *Socket) Call(m hiverelay.Message) hiverelay.Message {
	s.T.Helper()
	s.Send(m)
	return s.Reply()
}

// Sync returns all that was notified since the last sync. By HR-11 and HR-12,
// all that was sent has then taken effect, and no NOTIFY is still owed.
func (s *Socket) Sync() (notified []wire.Record) {
	s.T.Helper()
	if m := s.Call(List(wire.MaxInteger)); m.Type != hiverelay.TypeListResponse && m.Code != 1 {
		s.T.Fatalf("HR-11: a reply that nothing asked for: %+v", m)
	}
	notified, s.notified = s.notified, nil
	return notified
}

// The numbers of the test keys that a fleet uses.
const BridgeKey, PeerKey, StrangerKey = 900, 901, 902

// Fleet trusts one HiveRelay relay, through one bridge on loopback.
func Fleet() relay.Options {
	o := rig.BehindProxy
	o.TrustedHiveRelays = []wire.PublicKey{rig.Author(PeerKey)}
	o.TrustedBridges = []wire.PublicKey{rig.Author(BridgeKey)}
	return o
}

// Vouch is the header by which a bridge names a remote key (HR-17).
func Vouch(bridge, remote int) http.Header {
	key := rig.Author(remote)
	signature := ed25519.Sign(rig.Key(bridge), append([]byte("signeddir hyperswarm remote key\n"), key[:]...))
	return http.Header{"Hyperswarm-Remote": {fmt.Sprintf("%s %x", key, signature)}}
}

func Get(t fatal.T, url string) []byte {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	response, err := client.Get(url)
	fatal.If(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	fatal.If(t, err)
	return body
}

func Status(t fatal.T, base string) wire.RelayStatus {
	t.Helper()
	var status struct{ SignedDirectory wire.RelayStatus }
	fatal.If(t, json.Unmarshal(Get(t, base+"/status"), &status))
	return status.SignedDirectory
}
