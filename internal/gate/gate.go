package gate

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"
)

// A Gate bounds the connections of an HTTP server. The server's handler calls
// [Gate.Admit] for each request. If [Gate.Serve] runs the server, connections that
// have not yet sent a request count as well.
type Gate struct {
	Proxies     Proxies
	Connections *Quota
	// Refusing is how many connections over the limit may wait to be told so.
	Refusing int64
}

const (
	// refusalTime is how long a connection over the limit has to ask, and be told.
	refusalTime = 2 * time.Second
	// refusingShare is how many of those one source may have.
	refusingShare = 32
	// shutdownTime is how long requests in progress have to finish.
	shutdownTime = 2 * time.Second
)

// Serve runs server on listener, with TLS if config is not nil, until ctx ends. It
// then lets requests in progress finish, and returns nil.
func (g *Gate) Serve(ctx context.Context, server *http.Server, listener net.Listener, config *tls.Config) error {
	listener = &door{listener, g, NewQuota("", g.Refusing, refusingShare)}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true) // One connection is then one request at a time.
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		if config != nil {
			conn = conn.(*tls.Conn).NetConn()
		}
		return context.WithValue(ctx, g, conn)
	}

	ctx, cancel := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() {
		served <- server.Serve(listener)
		cancel()
	}()
	<-ctx.Done()

	patience, stop := context.WithTimeout(context.WithoutCancel(ctx), shutdownTime)
	defer stop()
	_ = server.Shutdown(patience)
	_ = server.Close()
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// A door counts sockets from the moment they are accepted. One that is over the
// limit gets a moment in which to be told so; when too many are being told, the
// rest are dropped.
type door struct {
	net.Listener
	gate     *Gate
	refusing *Quota
}

func (d *door) Accept() (net.Conn, error) {
	for {
		conn, err := d.Listener.Accept()
		if err != nil {
			return nil, err
		}
		source, remote := many, conn.RemoteAddr().String()
		if a, ok := parseAddress(remote); ok && !d.gate.Proxies.Include(remote) {
			source = SourceOf(a.String())
		}
		drop := func() { _ = conn.Close() }
		s := &socket{Conn: conn, holder: NewHolder(source, drop)}
		s.lease, s.refusal = s.holder.Take(d.gate.Connections, 1)
		if s.refusal == nil {
			return s, nil
		}
		if _, err := s.holder.Take(d.refusing, 1); err == nil {
			s.moment = time.AfterFunc(refusalTime, drop)
			return s, nil
		}
		_ = s.Close()
	}
}

type socket struct {
	net.Conn
	holder  *Holder
	lease   Lease // of one connection
	refusal error // why there is no lease
	moment  *time.Timer
}

func (s *socket) Close() error {
	if s.moment != nil {
		s.moment.Stop()
	}
	s.holder.Close()
	return s.Conn.Close()
}

// CloseWrite lets net/http deliver a refusal before it drops an unread body.
func (s *socket) CloseWrite() error {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// A Visit is a request that was admitted, and the holder of what it takes.
type Visit struct {
	*Holder
	// Client is as [Proxies.Client] gives it.
	Client string
	// Context is the request's. It also ends if the visit is dropped.
	Context context.Context
	// Dropped ends only then, for a connection that outlives its request.
	Dropped context.Context

	cancel   context.CancelFunc
	borrowed *socket // a proxy's, which counts against the client meanwhile
}

// Admit counts a request's connection against its source until the visit is closed,
// which the handler must do before it returns. If the error is not nil, it is a
// [Refusal]: the handler answers 503, and the connection is then closed.
func (g *Gate) Admit(w http.ResponseWriter, req *http.Request) (*Visit, error) {
	s, _ := req.Context().Value(g).(*socket)
	v := &Visit{Client: g.Proxies.Client(req)}
	v.Context, v.cancel = context.WithCancel(req.Context())
	dropped, drop := context.WithCancel(context.Background())
	v.Dropped = dropped
	v.Holder = NewHolder(SourceOf(v.Client), func() {
		drop()
		v.cancel()
		if s != nil {
			_ = s.Conn.Close()
			return
		}
		control := http.NewResponseController(w)
		_ = control.SetReadDeadline(time.Unix(1, 0))
		_ = control.SetWriteDeadline(time.Unix(1, 0))
	})

	var err error
	switch {
	case s == nil:
		_, err = v.Take(g.Connections, 1)
	case s.refusal != nil:
		err = s.refusal
	case s.holder.source == many:
		if err = v.adopt(&s.lease); err == nil {
			v.borrowed = s
		}
	}
	if err != nil {
		v.Close()
		w.Header().Set("Connection", "close")
		return nil, err
	}
	return v, nil
}

// Close releases all that the visit holds.
func (v *Visit) Close() {
	if s := v.borrowed; s != nil {
		_ = s.holder.adopt(&s.lease) // It fails only if the socket is closed.
	}
	v.Holder.Close()
	v.cancel()
}
