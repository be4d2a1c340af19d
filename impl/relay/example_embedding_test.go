package relay_test

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/impl/replica"
	"github.com/signeddir/signeddir/wire"
)

// onlyJSON is the team's own rule. It judges clients' records and peers' alike.
func onlyJSON(_ string, r wire.Record) error {
	if !json.Valid(r.Payload) {
		return errors.New("an offer here is JSON")
	}
	return nil
}

// logFailures is ordinary middleware.
func logFailures(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		recorder := &statusRecorder{ResponseWriter: w}
		next.ServeHTTP(recorder, req)
		if recorder.status >= 400 {
			log.Println(req.Method, req.URL.EscapedPath(), recorder.status)
		}
	})
}

type statusRecorder struct {
	http.ResponseWriter
	status int
}

func (s *statusRecorder) WriteHeader(status int) {
	s.status = status
	s.ResponseWriter.WriteHeader(status)
}

// Unwrap lets the relay reach the connection, for WebSockets and event streams.
func (s *statusRecorder) Unwrap() http.ResponseWriter { return s.ResponseWriter }

// A relay inside a team's own server, under the team's own rules.
func Example_embedding() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	folder := must(os.MkdirTemp("", "embedding"))
	defer os.RemoveAll(folder)
	settings := wire.DefaultSettings()
	settings.Enabled = true

	// The directory, with a rule of our own; no peers yet; and some limits.
	d := must(impl.Open(filepath.Join(folder, "ours"), settings, impl.WithFilter(onlyJSON)))
	defer d.Close()
	following := must(replica.Start(d, nil, replica.Options{}))
	defer following.Close()
	r := must(relay.New(d, relay.Options{Limits: wire.Limits{MaxPageBytes: 65536}, Peers: following.Status}))
	defer r.Close()

	// Our registry, and our server, with the relay under a path.
	registry := prometheus.NewRegistry()
	registry.MustRegister(r.Collector())
	mux := http.NewServeMux()
	mux.Handle("/directory/", http.StripPrefix("/directory", r))
	server := &http.Server{Handler: logFailures(mux), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = server.Serve(listener) }()
	url := "http://" + listener.Addr().String() + "/directory"

	// Sellers publish over a WebSocket, through the middleware.
	c := must(client.New(url, client.Options{}))
	defer c.Close()
	apples := offer(`{"sells": "apples"}`)
	for _, record := range []wire.Record{apples, offer("plums!")} {
		result, _ := c.Publish(ctx, record)
		fmt.Printf("%s: %s\n", record.Payload, result.Status)
	}

	// A peer is added while we run. It has no such rule, and we take only its JSON.
	peer := must(impl.Open(filepath.Join(folder, "theirs"), settings))
	defer peer.Close()
	must(peer.Replicate(ctx, offer("figs!"), offer(`{"sells": "pears"}`)))
	peerListener := must(net.Listen("tcp", "127.0.0.1:0"))
	peerRelay := must(relay.New(peer, relay.Options{}))
	defer peerRelay.Close()
	go func() { _ = peerRelay.Serve(ctx, peerListener, nil) }()

	feed := must(d.Subscribe(ctx, ""))
	check(following.SetPeers([]string{"http://" + peerListener.Addr().String()}))
	fmt.Printf("from the peer: %s\n", must(feed.Next(ctx)).Events[0].Record.Payload)

	// An author is blocked while we run.
	policy := d.Policy()
	policy.BlockedAuthors = append(policy.BlockedAuthors, apples.Author)
	check(d.SetPolicy(ctx, policy))
	for _, record := range must(c.List(ctx, 0)).Records {
		fmt.Printf("listed: %s\n", record.Payload)
	}

	// The metrics are in our registry, and nowhere else.
	for _, family := range must(registry.Gather()) {
		if family.GetName() == "signeddir_records" {
			fmt.Println(family.GetName(), family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	metrics := must(http.Get(url + "/metrics"))
	defer metrics.Body.Close()
	fmt.Println("/metrics:", metrics.Status)

	// An open event stream does not hold up the server's shutdown.
	events := must(http.Get(url + "/v1/subscribe"))
	defer events.Body.Close()
	fmt.Println("shut down:", server.Shutdown(ctx))

	// Output:
	// {"sells": "apples"}: stored
	// plums!: blocked
	// from the peer: {"sells": "pears"}
	// listed: {"sells": "pears"}
	// signeddir_records 1
	// /metrics: 404 Not Found
	// shut down: <nil>
}

// offer signs payload with a new key.
func offer(payload string) wire.Record {
	_, key, _ := ed25519.GenerateKey(nil)
	return wire.Sign(key, time.Now().Unix(), []byte(payload))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
