package relay

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// Serve serves connections from listener, with TLS if config is not nil, until
// ctx ends or Close is called. It then lets requests in progress finish, closes
// the Relay and returns nil.
//
// Unlike a server of your own, it also applies the limits to connections that
// have not yet sent a request.
func (r *Relay) Serve(ctx context.Context, listener net.Listener, config *tls.Config) error {
	l := r.options.Limits
	listener = &door{
		Listener: listener,
		relay:    r,
		sockets:  newQuota("maxConnections", l.MaxConnections, l.MaxConnectionsPerSource),
		refusing: newQuota("", r.refusing, 32),
	}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	server := &http.Server{
		Handler:        r,
		ReadTimeout:    seconds(l.ReadTimeoutSeconds),
		WriteTimeout:   seconds(l.WriteTimeoutSeconds),
		IdleTimeout:    seconds(l.IdleTimeoutSeconds),
		MaxHeaderBytes: 12 << 10,
		ConnContext:    withSocket,
		ErrorLog:       slog.NewLogLogger(r.options.Logger.Handler(), slog.LevelDebug),
		Protocols:      new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true) // One connection is then one request at a time.

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	case <-r.closing.Done():
	}

	r.stop()
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_ = server.Shutdown(patience)
	_ = server.Close()
	r.Close()
	if err == nil {
		if err = <-failed; errors.Is(err, http.ErrServerClosed) {
			err = nil
		}
	}
	return err
}

// A door counts sockets from the moment they are accepted. One that is over the
// limit gets a moment in which to be told so; when too many are being told, the
// rest are dropped.
type door struct {
	net.Listener
	relay             *Relay
	sockets, refusing *quota
}

func (d *door) Accept() (net.Conn, error) {
	for {
		conn, err := d.Listener.Accept()
		if err != nil {
			return nil, err
		}
		source := anyone
		if a, ok := parseAddress(conn.RemoteAddr().String()); ok && !d.relay.trusts(a) {
			source = sourceName(a)
		}
		s := &socket{Conn: conn, refusal: d.sockets.take(source, 1)}
		if s.refusal == nil {
			s.release = func() { d.sockets.give(source, 1) }
			return s, nil
		}
		d.relay.connections.noteRefusal()
		if d.refusing.take(source, 1) == nil {
			moment := time.AfterFunc(2*time.Second, func() { _ = conn.Close() })
			s.release = func() {
				moment.Stop()
				d.refusing.give(source, 1)
			}
			return s, nil
		}
		_ = conn.Close()
	}
}

type socket struct {
	net.Conn
	refusal error
	release func()
	once    sync.Once
}

func (s *socket) Close() error {
	s.once.Do(s.release)
	return s.Conn.Close()
}

// CloseWrite lets net/http deliver a refusal before it drops an unread body.
func (s *socket) CloseWrite() error {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

type socketKey struct{}

func withSocket(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, socketKey{}, conn)
}

// socketRefusal returns why the request's socket is over the limit, or nil.
func socketRefusal(ctx context.Context) error {
	if s, ok := ctx.Value(socketKey{}).(*socket); ok {
		return s.refusal
	}
	return nil
}
