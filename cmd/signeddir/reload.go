package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/replica"
	"github.com/signeddir/signeddir/internal/cli/config"
	"github.com/signeddir/signeddir/wire"
)

// A reloader applies the config file's policy and peers to a running relay.
type reloader struct {
	flags     serveFlags
	started   config.Config // what the relay still runs on, but for those two
	directory *impl.Directory
	follower  *replica.Replica
	log       *slog.Logger
}

// run reloads at each signal, until ctx ends.
func (r reloader) run(ctx context.Context, hangups <-chan os.Signal) {
	for {
		select {
		case <-hangups:
			r.reload(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (r reloader) reload(ctx context.Context) {
	if r.flags.config == "" {
		r.log.Info("there is nothing to reload, since serve was started without --config")
		return
	}
	c, needRestart, err := config.Reload(r.flags.config, r.started)
	if err == nil {
		err = r.flags.choosePeers(&c)
	}
	if err != nil {
		r.log.Error("the config was not reloaded, and nothing has changed", "error", err)
		return
	}
	for _, key := range needRestart {
		r.log.Warn("a changed setting needs a restart", "key", key)
	}
	removed := r.directory.Stats().Blocked
	if err := r.directory.SetPolicy(ctx, c.Policy); err != nil && ctx.Err() == nil {
		r.log.Error("the new policy is in force, but what it removes is still on disk; that is tried again every second", "error", err)
	}
	removed = r.directory.Stats().Blocked - removed
	if err := r.follower.SetPeers(c.Peers); err != nil {
		r.log.Error("the peers were not changed", "error", err)
	}
	r.log.Info("reloaded the policy and the peers", append(describePolicy(c.Policy), "peers", len(c.Peers), "recordsTakenDown", removed)...)
}

func describePolicy(p wire.Policy) []any {
	allowed := any("everyone")
	if p.AllowedAuthors != nil {
		allowed = len(p.AllowedAuthors)
	}
	return []any{
		"reservedEntries", p.ReservedEntries, "networkShare", p.NetworkShare, "pinnedAuthors", len(p.PinnedAuthors),
		"blockedAuthors", len(p.BlockedAuthors), "allowedAuthors", allowed, "blockedSources", len(p.BlockedSources),
	}
}
