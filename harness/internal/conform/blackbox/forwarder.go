package blackbox

import (
	"io"
	"net"
	"sync"
	"time"
)

// A forwarder gives a relay an address that outlasts its starts, and that can be cut off.
type forwarder struct {
	url string

	mu     sync.Mutex
	target string // empty while it is cut
	conns  []net.Conn
}

func (t *trial) newForwarder() *forwarder {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	t.must(err)
	f := &forwarder{url: "http://" + l.Addr().String()}
	t.cleanup(func() {
		_ = l.Close()
		f.point("")
	})
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			f.join(conn)
		}
	}()
	return f
}

func (f *forwarder) join(conn net.Conn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.target == "" {
		_ = conn.Close()
		return
	}
	far, err := net.DialTimeout("tcp", f.target, 5*time.Second)
	if err != nil {
		_ = conn.Close()
		return
	}
	f.conns = append(f.conns, conn, far)
	for _, pair := range [][2]net.Conn{{conn, far}, {far, conn}} {
		go func() {
			_, _ = io.Copy(pair[0], pair[1])
			_ = pair[0].Close()
		}()
	}
}

// point closes what is connected, and leads new connections to the address.
func (f *forwarder) point(target string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, conn := range f.conns {
		_ = conn.Close()
	}
	f.target, f.conns = target, nil
}
