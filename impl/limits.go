package impl

import "github.com/signeddir/signeddir/wire"

// ApplyLimits takes over the two of a relay's limits that only the directory can
// enforce, MaxPageBytes and MaxSources, and returns l with the values in force. One
// that is at its default leaves what [WithMaxPageBytes] or [WithMaxSources] set.
// l must be valid. Package relay calls it.
func (d *Directory) ApplyLimits(l wire.Limits) wire.Limits {
	defaults := wire.DefaultLimits()
	d.mu.Lock() // Lists read MaxPageBytes under it.
	if l.MaxPageBytes != defaults.MaxPageBytes {
		d.options.MaxPageBytes = l.MaxPageBytes
	}
	l.MaxPageBytes = d.options.MaxPageBytes
	d.mu.Unlock()

	d.limiter.Lock()
	defer d.limiter.Unlock()
	if l.MaxSources != defaults.MaxSources {
		d.limiter.MaxSources = l.MaxSources
	}
	l.MaxSources = d.limiter.MaxSources
	return l
}
