package blackbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/signeddir/signeddir/harness/internal/conform"
	"github.com/signeddir/signeddir/harness/internal/conform/child"
	"github.com/signeddir/signeddir/wire"
)

// startRule stands in a report for the contract of starting a relay.
const startRule = "Annex C"

// A config is some keys of the signedDirectory object. A nil value takes its key out.
type config map[string]any

const (
	maxBytes  = "maxEntryBytes"
	ttl       = "ttlSeconds"
	perAuthor = "maxEntriesPerAuthor"
	rate      = "publishRatePerMinute"
	total     = "maxTotalEntries"
	tolerance = "clockSkewToleranceSeconds"
	peers     = "peers"
	proxies   = "trustedProxies"
)

// usual has a window and a quota that no check meets unless it means to.
var usual = config{
	"enabled": true, maxBytes: 8192, ttl: 86400, perAuthor: 1, rate: 1_000_000, total: 10_000,
	"evictionPolicy": "ttl-oldest-then-lru", tolerance: 7200,
}

// anyTime lets a relay take the records of the vectors, whatever the date.
var anyTime = config{ttl: wire.MaxInteger, tolerance: wire.MaxInteger}

// settings are those of section 2, with their defaults.
func (c config) settings() wire.Settings {
	s := wire.Settings{
		MaxEntryBytes: 8192, TTLSeconds: 86400, MaxEntriesPerAuthor: 1, PublishRatePerMinute: 5, MaxTotalEntries: 10_000,
		EvictionPolicy: "ttl-oldest-then-lru", ClockSkewToleranceSeconds: 60,
	}
	_ = json.Unmarshal([]byte(c.String()), &s) // A bad value is never read back.
	return s
}

func (c config) String() string {
	data, _ := json.Marshal(map[string]any(c)) // It has only numbers and texts.
	return string(data)
}

// A relay is the subject on one data folder, through its starts. Its client is
// the current start's. Each start has a new port.
type relay struct {
	client
	config  config
	data    string
	process *child.Process // nil while it is stopped
	port    net.PacketConn
}

// newRelay has the usual config with the changes, and an empty folder.
func (t *trial) newRelay(changes ...config) *relay {
	folder, err := os.MkdirTemp(t.session.folder, "relay")
	t.must(err)
	r := &relay{client: client{t: t, route: overSocket}, config: maps.Clone(usual), data: filepath.Join(folder, "data")}
	r.configure(changes)
	t.must(os.Mkdir(r.data, 0o700))
	t.mu.Lock()
	t.relays = append(t.relays, r)
	t.mu.Unlock()
	t.cleanup(func() {
		r.halt((*child.Process).Kill)
		_ = os.RemoveAll(folder) // The session tries again, and reports it.
	})
	return r
}

// start returns a new relay that is ready.
func (t *trial) start(changes ...config) *relay {
	r := t.newRelay()
	r.start(changes...)
	return r
}

func (r *relay) configure(changes []config) (text string) {
	all := config{}
	for _, c := range changes {
		maps.Copy(all, c)
	}
	maps.Copy(r.config, all)
	maps.DeleteFunc(r.config, func(_ string, value any) bool { return value == nil })
	if len(all) == 0 {
		return ""
	}
	return " with " + all.String()
}

// start requires that the relay becomes ready, on its last config with the changes.
func (r *relay) start(changes ...config) {
	if !r.launch(changes...) {
		rules := []string{startRule}
		if entries, _ := os.ReadDir(r.data); len(entries) > 0 && r.t.session.plain != nil {
			rules = []string{"RUN-1"}
		}
		r.t.reject(&conform.Failure{Rules: rules, Problem: "the relay did not start"})
	}
}

// launch reports whether the relay became ready, and did not exit instead.
func (r *relay) launch(changes ...config) (ready bool) {
	t := r.t
	t.note("start%s", r.configure(changes))
	select {
	case t.session.starting <- struct{}{}:
		defer func() { <-t.session.starting }()
	case <-t.ctx.Done():
	}
	for attempt := 0; ; attempt++ {
		t.sleep(0)
		r.spawn()
		// Another program can take the port between the runner's look and the relay's.
		if ready = r.await(); ready || attempt == 2 || !strings.Contains(r.process.Log(), "already in use") {
			return ready
		}
		r.halt((*child.Process).Kill)
	}
}

func (r *relay) spawn() {
	t, path := r.t, filepath.Join(filepath.Dir(r.data), "config.json")
	t.must(os.WriteFile(path, fmt.Appendf(nil, "{\"signedDirectory\": %s}\n", r.config), 0o600))
	var err error
	r.port, err = t.session.ports.reserve()
	t.must(err)
	r.base = &url.URL{Scheme: "http", Host: r.port.LocalAddr().String()}
	env := []string{"SIGNEDDIR_CONFIG=" + path, "SIGNEDDIR_DATA=" + r.data, "SIGNEDDIR_LISTEN=" + r.base.Host}
	forking.RLock()
	defer forking.RUnlock()
	if r.process, err = child.Start(t.session.Command, env, nil, nil); err != nil {
		t.must(errors.Join(err, r.port.Close()))
	}
}

// await has twice the time of an answer, since a first start may have to compile.
func (r *relay) await() (ready bool) {
	t, began := r.t, time.Now()
	for r.process.Ending() == "" {
		var code int
		t.try(func() { code = r.quietly().eagerly().fetch("GET", "/healthz", nil).code })
		if code == http.StatusOK || code != 0 && r.config["enabled"] != true {
			return true
		}
		if time.Since(began) > 2*t.timeout {
			rule, problem := "HTTP-1", fmt.Sprintf("/healthz still has code %d", code)
			if code == 0 {
				rule, problem = startRule, "nothing answers /healthz at SIGNEDDIR_LISTEN"
			}
			t.reject(&conform.Failure{Rules: []string{rule}, Problem: fmt.Sprintf("%v after the start, %s%s", 2*t.timeout, problem, r.logged())})
		}
		t.sleep(min(5*time.Millisecond+time.Since(began)/20, 100*time.Millisecond))
	}
	return false
}

func (r *relay) logged() string {
	if log := r.process.LastLines(12); log != "" {
		return "; its log ended with:" + log
	}
	return ""
}

// obituary is what a failure adds if the relay has ended by itself.
func (r *relay) obituary() string {
	if r.process == nil {
		return ""
	}
	select {
	case <-r.process.Exited():
		return fmt.Sprintf("\nthe command has ended (%s)%s", r.process.Ending(), r.logged())
	case <-time.After(100 * time.Millisecond): // Its sockets close before it is gone.
		return ""
	}
}

func (r *relay) halt(how func(*child.Process)) {
	if r.process != nil {
		how(r.process)
		_ = r.port.Close()
		r.process = nil
	}
}

func (r *relay) kill() {
	r.t.note("kill")
	r.halt((*child.Process).Kill)
	r.expectGone()
}

// stop gives the relay the chance to save what it may save late.
func (r *relay) stop() {
	r.t.note("stop with SIGTERM")
	r.halt(func(p *child.Process) { p.Stop(min(r.t.timeout, 5*time.Second)) })
	r.expectGone()
}

func (r *relay) expectGone() {
	for range 200 {
		conn, err := net.DialTimeout("tcp", r.base.Host, time.Second)
		if err != nil {
			return
		}
		_ = conn.Close()
		r.t.sleep(50 * time.Millisecond)
	}
	r.t.reject(&conform.Failure{Rules: []string{startRule}, Problem: "the relay still listens after its command was killed; it must not detach itself"})
}

// restart kills the relay, and starts it with the changes.
func (r *relay) restart(changes ...config) {
	r.kill()
	r.start(changes...)
}

// expectSettings requires that /status has the settings of the config, and the time.
func (r *relay) expectSettings() *status {
	before := clock()
	s := r.running()
	r.t.between("HTTP-5 TIME-1", "now in /status", before, clock(), s.Now)
	r.t.expect("HTTP-5", "settings in /status", fmt.Sprintf("%+v", r.config.settings()), fmt.Sprintf("%+v", s.Settings))
	return s
}

// expectRefusedStart requires that the relay exits, and names the key.
func (t *trial) expectRefusedStart(rule, key string, value any) {
	t.alone(func() {
		r := t.newRelay()
		defer r.halt((*child.Process).Kill)
		if r.launch(config{key: value}) {
			t.fail(rule, "the relay started with %s outside its range", key)
		}
		if log := r.process.Log(); !strings.Contains(log, key) {
			t.fail(rule, "the relay's error does not name %s%s", key, r.logged())
		}
	})
}

// ports are given out from below the ranges that systems use for outgoing connections.
type ports struct {
	mu   sync.Mutex
	last int
}

// reserve returns a UDP socket whose port is free for TCP. While that is open,
// no other runner on the machine chooses the port.
func (p *ports) reserve() (claim net.PacketConn, err error) {
	const lowest, count = 12_000, 20_000
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last == 0 {
		p.last = rand.IntN(count)
	}
	for range 200 {
		p.last++
		address := fmt.Sprint("127.0.0.1:", lowest+p.last%count)
		if claim, err = net.ListenPacket("udp", address); err != nil {
			continue
		}
		if err = tryListen(address); err == nil {
			return claim, nil
		}
		_ = claim.Close()
	}
	return nil, fmt.Errorf("no port is free: %w", err)
}

// tryListen keeps processes from being forked meanwhile, since one would hold
// the port until it runs its program.
func tryListen(address string) error {
	forking.Lock()
	defer forking.Unlock()
	l, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return l.Close()
}

var forking sync.RWMutex
