package command

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

// Listen listens on the value of a flag --listen.
func Listen(address string) (net.Listener, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, Usage(fmt.Errorf("--listen wants HOST:PORT, such as 127.0.0.1:8080, not %q", address))
	}
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: the port is in use; stop what uses it, or choose another with --listen", address)
	}
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, e.Err)
	}
	return listener, err
}
