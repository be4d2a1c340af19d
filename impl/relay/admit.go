package relay

import (
	"context"
	"errors"
	"net/http"

	"github.com/signeddir/signeddir/impl/internal/link"
	"github.com/signeddir/signeddir/impl/relay/internal/pipeline"
	"github.com/signeddir/signeddir/wire"
)

// This file stands between an HTTP server, which may be anyone's, and the routes.

func (r *Relay) handle(pattern string, serve func(*exchange)) { r.mux.Handle(pattern, r.admit(serve)) }

// admit counts a request against its source and against Close, and gives back all
// that it took when serve returns.
func (r *Relay) admit(serve func(*exchange)) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		x := &exchange{Caller: pipeline.Caller{Service: r.service}, w: w, req: req, control: http.NewResponseController(w)}
		if !x.allowWriting() {
			r.logOnce("the relay cannot time out or drop slow clients, because middleware hides the connection", http.ErrNotSupported)
		}
		x.shutdown = r.enter(req)
		if x.shutdown == nil {
			w.Header().Set("Connection", "close")
			x.refuse(unavailable("the relay is shutting down; try again later"))
			return
		}
		defer r.handlers.Done()
		visit, err := r.gate.Admit(w, req)
		if err != nil {
			x.refuse(err)
			return
		}
		defer visit.Close()
		x.Visit, x.Context = visit, visit.Context
		serve(x)
	}
}

// enter counts a handler, or returns nil if the relay is closing. The context ends
// when it closes, or the server of req begins to shut down: that server would wait
// for a stream for ever.
//
// A server tells only those who asked before its shutdown began. So the relay asks
// at its first request of any kind, and not at its first stream.
func (r *Relay) enter(req *http.Request) context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closing.Err() != nil {
		return nil
	}
	r.handlers.Add(1)
	server, ok := req.Context().Value(http.ServerContextKey).(*http.Server)
	if !ok {
		return r.closing
	}
	if r.shutdowns[server] == nil {
		ctx, cancel := context.WithCancel(r.closing)
		server.RegisterOnShutdown(cancel)
		r.shutdowns[server] = ctx
	}
	return r.shutdowns[server]
}

// upgrade serves a route that is a WebSocket.
func (r *Relay) upgrade(serve func(*pipeline.Conn, *http.Request)) func(*exchange) {
	return func(x *exchange) {
		x.Context = x.shutdown // A deadline that middleware puts on requests is not meant for it.
		conn, err := link.Accept(x.w, x.req, pipeline.Seconds(x.Limits.WriteTimeoutSeconds))
		if errors.Is(err, link.ErrNoHijack) {
			x.refuse(r.outOfReach("WebSockets", err))
		} else if err == nil {
			serve(pipeline.NewConn(x.Caller, conn), x.req)
		}
	}
}

// outOfReach logs that middleware keeps what from working, and returns the refusal.
func (r *Relay) outOfReach(what string, cause error) error {
	message := "the relay cannot serve " + what + ", because middleware hides the connection"
	r.logOnce(message, cause)
	return unavailable(message + "; its http.ResponseWriter needs an Unwrap method")
}

func (r *Relay) logOnce(message string, cause error) {
	if _, logged := r.logged.LoadOrStore(message, true); !logged {
		r.options.Logger.Warn(message, "error", cause, "fix", "give its http.ResponseWriter an Unwrap method")
	}
}

func unavailable(message string) error {
	return wire.Result{Status: wire.Unavailable, Message: message}.Err()
}
