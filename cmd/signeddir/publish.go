package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/cli/config"
	"github.com/signeddir/signeddir/wire"
)

func keygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen FILE",
		Short: "Make an author's key",
		Long: `Write a new secret key to FILE, which only you can read, and print its public
key. An existing file is never replaced. Sign nothing else with this key.`,
		Example: "  signeddir keygen seller.key",
		Args:    command.Arguments("the file to create"),
		RunE: command.Action(func(_ context.Context, args []string) error {
			key, err := config.CreateKey(args[0])
			if err == nil {
				_, err = fmt.Printf("%x\n", key.Public())
			}
			return err
		}),
	}
}

// sellerFlags are those of publish and withdraw.
type sellerFlags struct {
	relayFlags
	keyFile string
}

func (f *sellerFlags) register(cmd *cobra.Command) {
	f.relayFlags.register(cmd)
	cmd.Flags().Lookup("timeout").Usage += ", and wait out a rate limit for as long"
	cmd.Flags().StringVar(&f.keyFile, "key", "", "`FILE` with the author's secret key, from keygen")
	_ = cmd.MarkFlagRequired("key")
}

// action gives fn the relays and the key.
func (f *sellerFlags) action(fn func(context.Context, *client.Group, ed25519.PrivateKey, []string) error) func(*cobra.Command, []string) error {
	return command.Action(func(ctx context.Context, args []string) error {
		g, err := f.group(client.Options{})
		if err != nil {
			return err
		}
		defer g.Close()
		key, err := config.LoadKey(f.keyFile)
		if err != nil {
			return err
		}
		return fn(ctx, g, key, args)
	})
}

func publishCommand() *cobra.Command {
	var f sellerFlags
	var renew bool
	cmd := &cobra.Command{
		Use:   "publish --key FILE [FILE|-]",
		Short: "Sign a payload, and publish it",
		Long: `Sign the bytes of FILE, or of standard input, so that they supersede the
author's last record, and send that one record to every relay.

Each relay that takes it gets a line: status, relay, author and timestamp. The
exit status is 1 if any does not.

With --keep-alive it goes on, renews the record before it expires, and publishes
FILE again when that changes. It stops, with status 1, once it finds that the key
has published something else from elsewhere.`,
		Example: `  signeddir publish --key seller.key offer.json
  echo 'apples, 3 a kilo' | signeddir publish --key seller.key
  signeddir publish --key seller.key --keep-alive --relay https://a.example --relay https://b.example offer.json`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.action(func(ctx context.Context, g *client.Group, key ed25519.PrivateKey, args []string) error {
			payload, err := readPayload(args, key)
			if err != nil {
				return err
			}
			if len(payload) == 0 {
				warn("the payload is empty, which withdraws the author's offer")
			}
			if renew {
				return keepAlive(ctx, g, key, payload, args)
			}
			return f.publish(ctx, g, key, payload)
		}),
	}
	f.register(cmd)
	cmd.Flags().BoolVar(&renew, "keep-alive", false, "keep running: renew the record, and follow changes to FILE")
	return cmd
}

func withdrawCommand() *cobra.Command {
	var f sellerFlags
	cmd := &cobra.Command{
		Use:   "withdraw --key FILE",
		Short: "Say that an author offers nothing",
		Long: `Publish an empty payload, which supersedes the author's offer and tells buyers
that there is none. Name every relay that was given the offer. The output and the
exit status are those of publish.`,
		Example:           "  signeddir withdraw --key seller.key",
		Args:              command.Arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: f.action(func(ctx context.Context, g *client.Group, key ed25519.PrivateKey, _ []string) error {
			return f.publish(ctx, g, key, nil)
		}),
	}
	f.register(cmd)
	return cmd
}

// publish gives the payload to every relay at once, and then waits for each one
// that asked for a pause.
func (f *sellerFlags) publish(ctx context.Context, g *client.Group, key ed25519.PrivateKey, payload []byte) error {
	deadline := time.Now().Add(time.Duration(f.timeout))
	record, answers := g.Update(ctx, key, payload)
	var outcome error
	var limited errgroup.Group
	for i, a := range answers {
		if a.Result.Status == wire.RateLimited {
			limited.Go(func() error { return waitOut(ctx, g.Relays()[i], key, record, a, deadline) })
		} else if err := printAnswers(record, answers[i:i+1]); err != nil {
			outcome = err
		}
	}
	return cmp.Or(limited.Wait(), outcome)
}

// waitOut sends the record again for as long as the relay's rate limit is the
// answer, and ends before the deadline.
func waitOut(ctx context.Context, c *client.Client, key ed25519.PrivateKey, record wire.Record, a client.Answer, deadline time.Time) error {
	for a.Result.Status == wire.RateLimited {
		seconds := min(max(a.Result.RetryAfterSeconds, 1), 60) // PUB-18
		wait := time.Duration(seconds) * time.Second
		if wait > time.Until(deadline) {
			a.Err = fmt.Errorf("%w; that is past --timeout, and --timeout 90s would wait it out", a.Err)
			break
		}
		warn("relay %s: %s; waiting %d s", a.Relay, a.Result.Status, seconds)
		time.Sleep(wait)
		// The same record keeps the relays alike, unless it has grown too old.
		a.Result, a.Err = c.Publish(ctx, record)
		if a.Result.Status == wire.BadTimestamp {
			record, a.Result, a.Err = signAgain(ctx, c, key, record)
		}
	}
	return printAnswers(record, []client.Answer{a})
}

// signAgain publishes old's payload with a new timestamp, unless the author has
// published from elsewhere since.
func signAgain(ctx context.Context, c *client.Client, key ed25519.PrivateKey, old wire.Record) (wire.Record, wire.Result, error) {
	l, _ := c.Get(ctx, old.Author) // Update will meet the same error.
	for _, r := range slices.Concat(l.Records, l.Withdrawn) {
		if r.Timestamp >= old.Timestamp && !bytes.Equal(r.Payload, old.Payload) {
			return old, wire.Result{Status: wire.Stale}, fmt.Errorf("relay %s: %s: during the wait, this key published %s", c.URL(), wire.Stale, name(r))
		}
	}
	return c.Update(ctx, key, old.Payload)
}

func readPayload(args []string, key ed25519.PrivateKey) ([]byte, error) {
	input, err := openInput(args)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	payload, err := io.ReadAll(io.LimitReader(input, wire.MaxPayloadBytes+1))
	if err != nil {
		return nil, err
	}
	if len(payload) > wire.MaxPayloadBytes {
		return nil, fmt.Errorf("%s: the payload is over %d bytes, which is the most that any relay takes", wire.TooLarge, wire.MaxPayloadBytes)
	}
	if same, err := config.ParseKey(payload); err == nil && same.Equal(key) {
		return nil, errors.New("the payload is the secret key itself, which must not be published")
	}
	return payload, nil
}

// printAnswers returns command.ErrReported if any relay did not take the record.
func printAnswers(record wire.Record, answers []client.Answer) (err error) {
	for _, a := range answers {
		if a.Err != nil {
			warn("%v", a.Err)
			err = command.ErrReported
		} else {
			fmt.Println(a.Result.Status, a.Relay, record.Author, record.Timestamp)
		}
	}
	return err
}
