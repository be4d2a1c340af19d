package relay

import (
	"log/slog"
	"reflect"

	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

func withDefaults(l wire.Limits) wire.Limits {
	defaults := reflect.ValueOf(wire.DefaultLimits())
	for field, value := range reflect.ValueOf(&l).Elem().Fields() {
		if value.IsZero() {
			value.Set(defaults.FieldByIndex(field.Index))
		}
	}
	return l
}

// fitSockets lowers the limits on connections so that they leave the store its
// files, or strangers could make publishes unavailable. It also returns how many sockets
// over the limit may wait to be told so.
func fitSockets(l wire.Limits, s wire.Settings, log *slog.Logger) (_ wire.Limits, refusing int64) {
	const others = 64 // listeners, peers, and the program's own
	files := mostOpenFiles()
	sockets := files - min(others+store.OpenFiles(s.MaxTotalEntries, s.MaxEntryBytes), files*3/4)
	refusing = max(min(256, sockets/4), 1)
	if fit := max(sockets-refusing, 1); fit < l.MaxConnections {
		log.Warn("maxConnections is lowered to leave the store its files; raise the limit on open files (ulimit -n)",
			"from", l.MaxConnections, "to", fit, "openFiles", files)
		if l.MaxConnectionsPerSource < l.MaxConnections { // One source must still leave some.
			l.MaxConnectionsPerSource = min(l.MaxConnectionsPerSource, (fit+1)/2)
		}
		l.MaxConnections = fit
	}
	return l, refusing
}
