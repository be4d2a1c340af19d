package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/impl/relay"
	"github.com/signeddir/signeddir/impl/replica"
	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/cli/config"
	"github.com/signeddir/signeddir/internal/text/logcap"
)

type serveFlags struct {
	config, data, listen string
	tlsCert, tlsKey      string
	peers                []string
	allowDeletion        allowDeletion
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a relay",
		Long: `Run a relay until SIGTERM or Ctrl-C. Without --config it is enabled, on the
default settings. With --config the file decides, so it must say
{"signedDirectory": {"enabled": true}}.

SIGHUP reads the file again, and applies its policy and peers with no client
dropped. Other settings need a restart.`,
		Example: `  signeddir serve
  signeddir serve --config config.json --data /var/lib/signeddir --peer https://relay.example
  signeddir serve --listen :443 --tls-cert fullchain.pem --tls-key privkey.pem`,
		Args:              command.Arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              command.Action(func(ctx context.Context, _ []string) error { return f.serve(ctx) }),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.config, "config", "", "JSON `FILE` with a signedDirectory object")
	flags.StringVar(&f.data, "data", "signeddir-data", "`DIR` for the records, created if need be")
	flags.StringVar(&f.listen, "listen", defaultListen, "`HOST:PORT` to listen on; port 0 picks a free one")
	flags.StringArrayVar(&f.peers, "peer", nil, "base `URL` of a relay to follow (repeatable; replaces the config's peers)")
	flags.StringVar(&f.tlsCert, "tls-cert", "", "serve TLS with the certificate chain in this PEM `FILE`")
	flags.StringVar(&f.tlsKey, "tls-key", "", "PEM `FILE` with the certificate's private key")
	f.allowDeletion.register(cmd)
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	_ = cmd.MarkFlagFilename("config", "json")
	_ = cmd.MarkFlagDirname("data")
	noFiles(cmd, "listen", "peer")
	return cmd
}

func (f serveFlags) serve(ctx context.Context) (err error) {
	// From first to last, so that a signal during the start or the stop ends nothing.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)

	c := config.Default()
	c.Settings.Enabled = true
	if f.config != "" {
		if c, err = config.Load(f.config); err != nil {
			return err
		}
	}
	if err := f.choosePeers(&c); err != nil { // before the data folder is touched
		return err
	}
	handler := logcap.New(slog.NewTextHandler(os.Stderr, nil))
	defer handler.Flush()
	log := slog.New(handler)

	scheme, secure := "http", (*tls.Config)(nil)
	if f.tlsCert != "" {
		if secure, err = config.LoadTLS(f.tlsCert, f.tlsKey, log); err != nil {
			return err
		}
		scheme = "https"
	}
	ctx, stop := command.UntilSignal(ctx)
	defer stop()

	// Listening comes first: a start that fails there has changed nothing.
	listener, err := command.Listen(f.listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	d, err := f.allowDeletion.open(f.data, c.Settings, impl.WithLogger(log), impl.WithPolicy(c.Policy))
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, d.Close()); err == nil {
			log.Info("stopped")
		}
	}()
	follower, err := replica.Start(d, c.Peers, replica.Options{Logger: log})
	if err != nil {
		return err
	}
	defer follower.Close()
	r, err := relay.New(d, relay.Options{
		TrustedProxies:    c.TrustedProxies,
		TrustedHiveRelays: c.TrustedHiveRelays,
		TrustedBridges:    c.TrustedBridges,
		Limits:            c.Limits,
		Peers:             follower.Status,
		Logger:            log,
	})
	if err != nil {
		return err
	}
	if !c.Settings.Enabled {
		log.Warn("the directory is disabled, and refuses every request; set signedDirectory.enabled to true", "config", f.config)
	}
	if n := d.Stats().Blocked; n > 0 {
		log.Info("the records of blocked authors were deleted", "count", n)
	}
	var reloading sync.WaitGroup
	reloading.Go(func() { reloader{f, c, d, follower, log}.run(ctx, hangups) })
	defer reloading.Wait()
	defer stop()
	log.Info("listening", "url", scheme+"://"+listener.Addr().String(), "data", f.data, "records", d.Stats().Records, "version", command.Version())
	return r.Serve(ctx, listener, secure)
}

// choosePeers lets --peer replace the config's peers, and checks their URLs.
func (f serveFlags) choosePeers(c *config.Config) error {
	if f.peers != nil {
		c.Peers = f.peers
	}
	for _, url := range c.Peers {
		if _, err := client.New(url, client.Options{}); err != nil && f.peers != nil {
			return command.Usage(fmt.Errorf("--peer: %w", err))
		} else if err != nil {
			return fmt.Errorf("config %s: signedDirectory.peers: %w", f.config, err)
		}
	}
	return nil
}
