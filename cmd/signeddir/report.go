package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/cli/display"
	"github.com/signeddir/signeddir/wire"
)

// report says what was wrong with each relay's answer. It returns the flags that
// kept out live records on every relay that answered, so not on one's word alone.
func (f *readFlags) report(ctx context.Context, g *client.Group, m client.Merged) (wanted []string) {
	advice, answered := f.adviser(g), 0
	for _, r := range m.Reports {
		warnOfSome(r.Relay, faults(r.Dropped), dropped, "dropped %d more")
		warnOfSome(r.Relay, r.Lacked, lacks, "lacks %d more")
		warnOfSome(r.Relay, r.Lagged, lags, "lags on %d more")
		if n := len(r.Superseded) - len(r.Lagged); n > 0 && r.Err == nil {
			warn("relay %s: left out %s, since another relay keeps fewer of each author", r.Relay, display.Count(n, "older record"))
		}
		for _, d := range r.Dropped {
			advice.consider(ctx, r.Relay, d)
		}
		switch {
		case errors.Is(r.Err, client.ErrEndless):
			warn("%v (if you trust the relay, --unbounded lifts the bounds on size and time)", r.Err)
		case errors.Is(r.Err, client.ErrSilent):
			warn("%v (--patience waits longer)", r.Err)
		case r.Err != nil:
			warn("%v", r.Err)
		default:
			answered++
		}
	}
	for _, flag := range []string{"ttl", "tolerance"} {
		if len(advice.given[flag]) >= max(answered, 1) {
			wanted = append(wanted, flag)
		}
	}
	return wanted
}

// failure ends a read whose relays have been reported on.
func (f *readFlags) failure(m client.Merged, err error) error {
	if !errors.Is(err, client.ErrTooFewRelays) {
		return command.ErrReported
	}
	answered := slices.DeleteFunc(m.Reports, func(r client.Report) bool { return r.Err != nil })
	return fmt.Errorf("%w: %d did, and --min-relays is %d", client.ErrTooFewRelays, len(answered), f.minRelays)
}

// faults leaves out the offers that a withdrawal ended, which are nobody's fault.
func faults(drops []client.Drop) []client.Drop {
	return slices.DeleteFunc(slices.Clone(drops), func(d client.Drop) bool { return errors.Is(d.Err, client.ErrSuperseded) })
}

// warnOfSome describes the first few items, and counts the rest.
func warnOfSome[T any](relay string, items []T, describe func(T) string, rest string) {
	const few = 10
	for _, item := range items[:min(len(items), few)] {
		warn("relay %s: %s", relay, describe(item))
	}
	if len(items) > few {
		warn("relay %s: "+rest, relay, len(items)-few)
	}
}

func name(r wire.Record) string {
	return fmt.Sprintf("the record of %s at %s", r.Author, display.Time(r.Timestamp))
}

func dropped(d client.Drop) string { return fmt.Sprintf("dropped %s: %v", name(d.Record), d.Err) }
func lacks(r wire.Record) string   { return "lacks " + name(r) }
func lags(r wire.Record) string    { return "lags: it has one that is superseded by " + name(r) }

// An adviser says, once for each relay and flag, which value of the flag would
// accept a record that is live by the relay's own settings and clock.
type adviser struct {
	flags    *readFlags
	clients  map[string]*client.Client
	statuses map[string]wire.RelayStatus // with Now as an offset from this clock
	given    map[string]map[string]bool  // by flag, then relay
}

func (f *readFlags) adviser(g *client.Group) *adviser {
	a := &adviser{f, map[string]*client.Client{}, map[string]wire.RelayStatus{}, map[string]map[string]bool{"ttl": {}, "tolerance": {}}}
	for _, c := range g.Relays() {
		a.clients[c.URL()] = c
	}
	return a
}

func (a *adviser) consider(ctx context.Context, relay string, d client.Drop) {
	expired := errors.Is(d.Err, client.ErrExpired)
	if !expired && !errors.Is(d.Err, client.ErrAhead) {
		return
	}
	s, asked := a.statuses[relay]
	if !asked {
		// Advice is not worth a long wait. Without a status, none is given.
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		s, _ = a.clients[relay].Status(ctx)
		cancel()
		s.Now -= time.Now().Unix()
		if max(s.Now, -s.Now) <= 2 { // rounding, and the round trip
			s.Now = 0
		}
		a.statuses[relay] = s
	}
	age := time.Now().Unix() + s.Now - d.Record.Timestamp // on the relay
	flag, own, setting, value := "tolerance", a.flags.tolerance.seconds(), s.ClockSkewToleranceSeconds, s.ClockSkewToleranceSeconds+max(s.Now, 0)
	if expired {
		flag, own, setting, value = "ttl", a.flags.ttl.seconds(), s.TTLSeconds, s.TTLSeconds+max(-s.Now, 0)
	}
	if !s.Enabled || age > s.TTLSeconds || -age >= s.ClockSkewToleranceSeconds || value <= own || a.given[flag][relay] {
		return
	}
	a.given[flag][relay] = true
	clock := ""
	if value != setting {
		clock = fmt.Sprintf(", and its clock is %+d s from this one", s.Now)
	}
	warn("relay %s: it says that its %s is %s%s; --%s %s would accept such records", relay, flag, display.Seconds(setting), clock, flag, display.Seconds(value))
}
