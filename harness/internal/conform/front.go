package conform

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"sync"

	"github.com/coder/websocket"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/wire"
)

// A front is a relay that listens on pipes, so that a source can have any name.
type front struct {
	arriving chan net.Conn
	ctx      context.Context
	stop     context.CancelFunc
	serving  sync.WaitGroup
	sockets  map[[2]string]*websocket.Conn // by connection and source
}

func newFront(d *impl.Directory) (*front, error) {
	limits := wire.DefaultLimits()
	limits.IdleTimeoutSeconds = 1 << 31 // The adapter may be driven by hand.
	r, err := relay.New(d, relay.Options{Logger: silent, Limits: limits})
	if err != nil {
		return nil, err
	}
	f := &front{arriving: make(chan net.Conn), sockets: map[[2]string]*websocket.Conn{}}
	f.ctx, f.stop = context.WithCancel(context.Background())
	f.serving.Go(func() { _ = r.Serve(f.ctx, f, nil) }) // Accept fails only after close.
	return f, nil
}

func (f *front) close() {
	for _, socket := range f.sockets {
		_ = socket.CloseNow()
	}
	f.stop()
	f.serving.Wait()
}

// exchange sends one message and returns the next.
func (f *front) exchange(ctx context.Context, connection, source string, message []byte) (reply []byte, err error) {
	key := [2]string{connection, source}
	socket := f.sockets[key]
	if socket == nil {
		if socket, err = f.dial(ctx, source); err != nil {
			return nil, err
		}
		f.sockets[key] = socket
	}
	if len(message) > wire.MaxRequestBytes {
		// The relay answers and closes without reading to the end, and a pipe has no buffer.
		delete(f.sockets, key)
		defer func() { _ = socket.CloseNow() }()
		f.serving.Go(func() { _ = socket.Write(ctx, websocket.MessageBinary, message) })
	} else if err := socket.Write(ctx, websocket.MessageBinary, message); err != nil {
		return nil, err
	}
	_, reply, err = socket.Read(ctx)
	return reply, err
}

func (f *front) dial(ctx context.Context, source string) (*websocket.Conn, error) {
	if _, err := netip.ParseAddr(source); err != nil {
		source = "source " + source // so that no name passes for an address with a port
	}
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		f.arriving <- pipe{theirs, address(source)}
		return ours, nil
	}}
	defer transport.CloseIdleConnections()
	socket, _, err := websocket.Dial(ctx, "ws://pipe.invalid/v1/ws", &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}})
	if err == nil {
		socket.SetReadLimit(-1)
	}
	return socket, err
}

// Accept, Close and Addr make a front a [net.Listener].
func (f *front) Accept() (net.Conn, error) {
	select {
	case conn := <-f.arriving:
		return conn, nil
	case <-f.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (f *front) Close() error {
	f.stop()
	return nil
}

func (f *front) Addr() net.Addr { return address("relay") }

type pipe struct {
	net.Conn
	remote address
}

func (p pipe) RemoteAddr() net.Addr { return p.remote }

type address string

func (address) Network() string  { return "pipe" }
func (a address) String() string { return string(a) }
