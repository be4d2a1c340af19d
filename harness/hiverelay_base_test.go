package harness

// What the tests of SPEC.md, annex B, share.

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

	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// hiveSameRecord spares cmp the walk through each byte.
var hiveSameRecord = cmp.Comparer(func(a, b wire.Record) bool { return a.Signature == b.Signature && a.Digest() == b.Digest() })

func hiveSame(t tester, rule string, want, got any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), hiveSameRecord); diff != "" {
		t.Fatalf("%s (-want +got):\n%.4000s", rule, diff)
	}
}

func hivePublish(r wire.Record) hiverelay.Message {
	return hiverelay.Message{Type: hiverelay.TypePublish, Record: r}
}

func hiveNotify(r wire.Record) hiverelay.Message {
	return hiverelay.Message{Type: hiverelay.TypeNotify, Record: r}
}

func hiveList(since int64) hiverelay.Message {
	return hiverelay.Message{Type: hiverelay.TypeListRequest, Since: since}
}

func hiveListed(records ...wire.Record) hiverelay.Message {
	return hiverelay.Message{Type: hiverelay.TypeListResponse, Records: records}
}

// A hiveSocket is a WebSocket to /hiverelay.
type hiveSocket struct {
	t tester
	*websocket.Conn
	mux      hiverelay.Mux
	items    []hiverelay.Item // of the last frame, still to be read
	notified []wire.Record    // since the last sync
	asked    []int64          // the since of each LIST_REQ that came
}

func hiveDial(t tester, base string, header http.Header) *hiveSocket {
	t.Helper()
	conn, _, err := websocket.Dial(context.Background(), base+"/hiverelay", &websocket.DialOptions{HTTPHeader: header})
	noError(t, err)
	conn.SetReadLimit(-1)
	s := &hiveSocket{t: t, Conn: conn}
	t.Cleanup(s.close)
	return s
}

// hiveOpen returns once the relay has the channel open.
func hiveOpen(t tester, base string, header http.Header) *hiveSocket {
	t.Helper()
	s := hiveDial(t, base, header)
	s.write(s.mux.Open().Append(nil))
	s.call(hiveList(wire.MaxInteger))
	return s
}

func (s *hiveSocket) close() { _ = s.CloseNow() }

func (s *hiveSocket) write(frame []byte) {
	s.t.Helper()
	noError(s.t, s.Write(context.Background(), websocket.MessageBinary, frame))
}

// send puts each message in a frame of its own.
func (s *hiveSocket) send(messages ...hiverelay.Message) {
	s.t.Helper()
	for _, m := range messages {
		s.write(m.Item().Append(nil))
	}
}

func (s *hiveSocket) read() ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for {
		if _, frame, err := s.Read(ctx); err != nil || len(frame) > 0 {
			return frame, err
		}
	}
}

// closeCode reads to the end of the connection.
func (s *hiveSocket) closeCode() websocket.StatusCode {
	for {
		if _, err := s.read(); err != nil {
			return websocket.CloseStatus(err)
		}
	}
}

// next returns the next message of any type.
func (s *hiveSocket) next() hiverelay.Message {
	s.t.Helper()
	for {
		for len(s.items) == 0 {
			frame, err := s.read()
			noError(s.t, err)
			for item, err := range hiverelay.Items(frame) {
				noError(s.t, err)
				s.items = append(s.items, item)
			}
		}
		item := s.items[0]
		s.items = s.items[1:]
		event, _, err := s.mux.Receive(item)
		if noError(s.t, err); event == hiverelay.Delivered {
			m, err := hiverelay.ParseMessage(item)
			noError(s.t, err)
			return m
		}
	}
}

// reply returns the next STATUS or LIST_RES, and notes what comes before it.
func (s *hiveSocket) reply() hiverelay.Message {
	s.t.Helper()
	for {
		switch m := s.next(); m.Type {
		case hiverelay.TypeNotify:
			s.notified = append(s.notified, m.Record)
		case hiverelay.TypeListRequest:
			s.asked = append(s.asked, m.Since)
		default:
			return m
		}
	}
}

func (s *hiveSocket) call(m hiverelay.Message) hiverelay.Message {
	s.t.Helper()
	s.send(m)
	return s.reply()
}

// sync returns all that was notified since the last sync. By HR-11 and HR-12,
// all that was sent has then taken effect, and no NOTIFY is still owed.
func (s *hiveSocket) sync() (notified []wire.Record) {
	s.t.Helper()
	if m := s.call(hiveList(wire.MaxInteger)); m.Type != hiverelay.TypeListResponse && m.Code != 1 {
		s.t.Fatalf("HR-11: a reply that nothing asked for: %+v", m)
	}
	notified, s.notified = s.notified, nil
	return notified
}

// The numbers of the test keys that a fleet uses.
const hiveBridgeKey, hivePeerKey, hiveStrangerKey = 900, 901, 902

// hiveFleet trusts one HiveRelay relay, through one bridge on loopback.
func hiveFleet() relay.Options {
	o := behindProxy
	o.TrustedHiveRelays = []wire.PublicKey{testAuthor(hivePeerKey)}
	o.TrustedBridges = []wire.PublicKey{testAuthor(hiveBridgeKey)}
	return o
}

// hiveVouch is the header by which a bridge names a remote key (HR-17).
func hiveVouch(bridge, remote int) http.Header {
	key := testAuthor(remote)
	signature := ed25519.Sign(testKey(bridge), append([]byte("signeddir hyperswarm remote key\n"), key[:]...))
	return http.Header{"Hyperswarm-Remote": {fmt.Sprintf("%s %x", key, signature)}}
}

func hiveGet(t tester, url string) []byte {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	response, err := client.Get(url)
	noError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	noError(t, err)
	return body
}

func hiveStatus(t tester, base string) wire.RelayStatus {
	t.Helper()
	var status struct{ SignedDirectory wire.RelayStatus }
	noError(t, json.Unmarshal(hiveGet(t, base+"/status"), &status))
	return status.SignedDirectory
}
