package flood

import (
	"context"
	"sync"

	"github.com/signeddir/signeddir/harness/internal/rig"
	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/testkit/convert"
	"github.com/signeddir/signeddir/internal/testkit/fatal"
	"github.com/signeddir/signeddir/internal/testkit/memstore"
	"github.com/signeddir/signeddir/model"
	"github.com/signeddir/signeddir/wire"
)

// A Relay is one member of a fleet.
type Relay interface {
	Publish(source string, r wire.Record) wire.Status
	Replicate(wire.Record) wire.Status
	List() []wire.Record
	Sweep()
	Restart()
}

// An Opener makes an empty relay.
type Opener func(fatal.T, wire.Settings, wire.Policy, *rig.Clock) Relay

type modelRelay struct {
	d        *model.Directory
	settings model.Settings
	clock    *rig.Clock
}

// OpenModel is an Opener of package model.
func OpenModel(_ fatal.T, s wire.Settings, p wire.Policy, clock *rig.Clock) Relay {
	m := &modelRelay{model.New(convert.ModelSettings(s)), convert.ModelSettings(s), clock}
	m.d.SetPolicy(clock.Load(), convert.ModelPolicy(p))
	return m
}

func (m *modelRelay) Publish(source string, r wire.Record) wire.Status {
	return wire.Status(m.d.Publish(m.clock.Load(), source, convert.ModelRecord(r)).Status)
}

func (m *modelRelay) Replicate(r wire.Record) wire.Status {
	return wire.Status(m.d.Replicate(m.clock.Load(), convert.ModelRecord(r)).Status)
}

func (m *modelRelay) List() (records []wire.Record) {
	page, _ := m.d.List(m.clock.Load(), 0, 0, 0)
	for _, e := range page.Entries {
		records = append(records, convert.WireRecord(e.Record))
	}
	return records
}

func (m *modelRelay) Sweep()   { m.d.Sweep(m.clock.Load()) }
func (m *modelRelay) Restart() { m.d.Restart(m.clock.Load(), m.settings) }

type implRelay struct {
	t    fatal.T
	d    *impl.Directory
	open func() *impl.Directory
}

// OpenImpl is an Opener of package impl, on a store in memory.
func OpenImpl(t fatal.T, s wire.Settings, p wire.Policy, clock *rig.Clock) Relay {
	st := memstore.New()
	open := func() *impl.Directory { return rig.OpenStore(t, st, s, clock, impl.WithPolicy(p)) }
	return &implRelay{t, open(), open}
}

func (i *implRelay) Publish(source string, r wire.Record) wire.Status {
	result, _ := i.d.Publish(context.Background(), source, r) // The result says it all.
	return result.Status
}

func (i *implRelay) Replicate(r wire.Record) wire.Status {
	results, err := i.d.Replicate(context.Background(), r)
	fatal.If(i.t, err)
	return results[0].Status
}

func (i *implRelay) List() []wire.Record { return rig.ListAll(i.t, i.d) }
func (i *implRelay) Sweep()              { fatal.If(i.t, i.d.Sweep(context.Background())) }

func (i *implRelay) Restart() {
	fatal.If(i.t, i.d.Close())
	i.d = i.open()
}

// signatures spares the runs, which all use the same few keys and times, from
// signing again.
var signatures sync.Map

func signed(author int, timestamp int64) wire.Record {
	id := [2]int64{int64(author), timestamp}
	r, ok := signatures.Load(id)
	if !ok {
		r = rig.Signed(author, timestamp, "")
		signatures.Store(id, r)
	}
	return r.(wire.Record)
}
