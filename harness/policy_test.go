package harness

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/signeddir/signeddir/harness/internal/hive"
	"github.com/signeddir/signeddir/harness/internal/machine"
	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/replica"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/wire"
	"github.com/signeddir/signeddir/wire/hiverelay"
)

// TestEveryRouteRefuses is POL-2 and POL-11. Author 0 is refused, and author 1
// shows that the route works.
func TestEveryRouteRefuses(t *testing.T) {
	for name, option := range map[string]impl.Option{
		"blocked":     impl.WithPolicy(wire.Policy{BlockedAuthors: []wire.PublicKey{rig.Author(0)}}),
		"not allowed": impl.WithPolicy(wire.Policy{AllowedAuthors: []wire.PublicKey{rig.Author(1)}}),
		"filtered": impl.WithFilter(func(_ string, r wire.Record) error {
			if r.Author == rig.Author(0) {
				return errors.New("not a \xff member")
			}
			return nil
		}),
	} {
		t.Run(name, func(t *testing.T) {
			clock, s := rig.NewClock(), rig.Unlimited()
			s.MaxEntriesPerAuthor = 10
			d := rig.OpenStore(t, nil, s, clock, option)
			url, _ := rig.StartRelay(t, d, hive.Fleet())
			socket, client := rig.DialSocket(t, url, nil), hive.Open(t, url, nil)
			defer socket.Close()
			defer client.Close()
			trusted := hive.Open(t, url, hive.Vouch(hive.BridgeKey, hive.PeerKey))
			defer trusted.Close()
			peer := rig.OpenStore(t, nil, s, clock)
			peerURL, _ := rig.StartRelay(t, peer, rig.BehindProxy)
			follower, err := replica.Start(d, []string{peerURL}, replica.Options{Logger: rig.Quiet})
			fatal.If(t, err)
			defer follower.Close()

			for author, want := range []wire.Status{wire.Blocked, wire.Stored} {
				at := func(offset int64) wire.Record { return rig.Signed(author, rig.T0+offset, "") }
				hive.Same(t, "HTTP", want, postFrom(t, url, "192.0.2.1", at(0)))
				publish := map[string]any{"id": 1, "type": "publish", "record": machine.LooseRecord(convert.ModelRecord(at(1)))}
				hive.Same(t, "WebSocket", want, socket.Call(publish).Result.Status)
				hive.Same(t, "HR-9", []int64{7, 0}[author], client.Call(hive.Publish(at(2))).Code)
				client.Send(hive.Notify(at(3)))
				trusted.Send(hive.Notify(at(4)))
				expect(t, peer, at(5), wire.Stored)
				results, err := d.Replicate(t.Context(), at(6))
				fatal.If(t, err)
				hive.Same(t, "import", want, results[0].Status)
			}
			rig.Eventually(t, "every record is judged", func() bool {
				stats := d.Stats()
				return stats.Published[wire.Stored]+stats.Replicated[wire.Stored]+stats.Published[wire.Blocked]+stats.Replicated[wire.Blocked] >= 14
			})
			if held := rig.ListAll(t, d); len(held) != 7 || serves(t, url, 0) {
				t.Errorf("the directory holds %v", rig.NamesOf(held))
			}
		})
	}
}

// A filter that cannot decide now costs a follower no record.
func TestFilterThatCannotDecide(t *testing.T) {
	clock := rig.NewClock()
	var asked atomic.Int64
	d := rig.OpenStore(t, nil, rig.Unlimited(), clock, impl.WithFilter(func(source string, r wire.Record) error {
		if !r.Verify() || source != "" {
			t.Errorf("POL-11: the filter was given %s from %q", rig.NameOf(r), source)
		}
		if asked.Add(1) == 1 {
			return fmt.Errorf("members: %w", wire.Result{Status: wire.Unavailable, Message: "try later"}.Err())
		}
		return nil
	}))
	expect(t, d, rig.Forged(rig.Signed(0, rig.T0, "")), wire.BadSignature)
	peer := rig.OpenStore(t, nil, rig.Unlimited(), clock)
	expect(t, peer, rig.Signed(0, rig.T0, ""), wire.Stored)
	url, _ := rig.StartRelay(t, peer, rig.BehindProxy)
	follower, err := replica.Start(d, []string{url}, replica.Options{Logger: rig.Quiet})
	fatal.If(t, err)
	defer follower.Close()
	rig.Eventually(t, "the record is given again", func() bool { return d.Stats().Records == 1 })
}

// POL-2 is by the client's whole address, on each route that has a client.
func TestBlockedSource(t *testing.T) {
	d := rig.OpenStore(t, nil, rig.Unlimited(), rig.NewClock(), impl.WithPolicy(wire.Policy{BlockedSources: []netip.Prefix{
		netip.MustParsePrefix("2001:db8::7/128"), netip.MustParsePrefix("::ffff:192.0.2.1/128"),
	}}))
	url, _ := rig.StartRelay(t, d, rig.BehindProxy)
	r := rig.Signed(0, rig.T0, "")
	channel := hive.Open(t, url, rig.SourceHeader(1))
	defer channel.Close()
	hive.Same(t, "POL-2, HR-9", int64(7), channel.Call(hive.Publish(r)).Code)
	hive.Same(t, "POL-2", wire.Blocked, postFrom(t, url, "2001:db8::7", r))
	hive.Same(t, "POL-2: its neighbour", wire.Stored, postFrom(t, url, "2001:db8::8", r))
}

// POL-10 covers trusted HiveRelay relays too.
func TestUnblockingAsksATrustedRelayAgain(t *testing.T) {
	d := rig.OpenStore(t, nil, rig.Unlimited(), rig.NewClock(), impl.WithPolicy(wire.Policy{BlockedAuthors: []wire.PublicKey{rig.Author(0)}}))
	url, _ := rig.StartRelay(t, d, hive.Fleet())
	trusted := hive.Open(t, url, hive.Vouch(hive.BridgeKey, hive.PeerKey))
	defer trusted.Close()
	hive.Same(t, "HR-20", []int64{0}, trusted.Asked)
	trusted.Send(hive.Listed(rig.Signed(0, rig.T0, "")))
	trusted.Sync()

	fatal.If(t, d.SetPolicy(t.Context(), wire.Policy{}))
	expect(t, d, rig.Signed(1, rig.T0, ""), wire.Stored) // The push spares a wait for the sign of life.
	hive.Same(t, "HR-12", hiverelay.TypeNotify, trusted.Next().Type)
	hive.Same(t, "POL-10", hive.List(0), trusted.Next())
}

// On the default settings, 36 addresses publish fresh keys within their quota,
// which is more than the cap in an hour, while sellers renew hourly: POL-12.
func TestThirtySixAddresses(t *testing.T) {
	const sellers, addresses, minutes = 200, 36, 65
	for name, address := range map[string]string{"one network": "198.18.0.%d", "a network each": "198.18.%d.1"} {
		t.Run(name, func(t *testing.T) {
			var log rig.LockedBuffer
			clock := rig.NewClock()
			d := rig.OpenStore(t, nil, rig.Enabled(), clock, impl.WithLogger(slog.New(slog.NewTextHandler(&log, nil))), trusting)
			key := func(a, b, c int) wire.PublicKey { return wire.PublicKey{byte(a), byte(b), byte(c)} }
			for minute := range minutes {
				for i := range sellers {
					if minute%60 != 0 {
						break
					}
					if minute > 0 {
						held, _ := d.Get(t.Context(), key(0, 0, i))
						hive.Same(t, "POL-12: a seller's records after an hour", 1, len(held))
					}
					_, err := d.Publish(t.Context(), fmt.Sprintf("10.0.%d.1", i), wire.Record{Author: key(0, 0, i), Timestamp: clock.Load()})
					fatal.If(t, err)
				}
				var last *impl.Pending
				for i := range 5 * addresses {
					last = d.Submit(t.Context(), fmt.Sprintf(address, i/5), wire.Record{Author: key(1, minute, i), Timestamp: clock.Load()})
				}
				_, _ = last.Wait(t.Context()) // Stats has the answers.
				clock.Add(60)
			}
			stats := d.Stats()
			if stats.Evicted != 0 || stats.Records != 8000 || stats.Published[wire.OverShare] != 5*addresses*minutes-(8000-sellers) {
				t.Errorf("POL-8: %d are held and %d evicted, after %v", stats.Records, stats.Evicted, stats.Published)
			}
			text := log.String()
			if !strings.Contains(text, "the reserve is reached") || !strings.Contains(text, `heaviest="198.18.0.0/24 (`) || strings.Contains(text, "10.0.") {
				t.Errorf("the log does not name the flood, and only that:\n%s", text)
			}
			if lines := strings.Count(text, "\n"); lines > minutes {
				t.Errorf("the log has %d lines", lines)
			}
		})
	}
}
