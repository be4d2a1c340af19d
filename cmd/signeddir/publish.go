package main

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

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

func publishCommand() *cobra.Command {
	var relays relayFlags
	var keyFile string
	var keepAlive bool
	cmd := &cobra.Command{
		Use:   "publish --key FILE [FILE|-]",
		Short: "Sign a payload, and publish it",
		Long: `Sign the bytes of FILE, or of standard input, so that they supersede the
author's last record, and send that one record to every relay.

Each relay that takes it gets a line: status, relay, author and timestamp. The
exit status is 1 if any does not.`,
		Example: `  signeddir publish --key seller.key offer.json
  echo 'apples, 3 a kilo' | signeddir publish --key seller.key
  signeddir publish --key seller.key --keep-alive --relay https://a.example --relay https://b.example offer.json`,
		Args: cobra.MaximumNArgs(1),
		RunE: command.Action(func(ctx context.Context, args []string) error {
			g, err := relays.group(client.Options{})
			if err != nil {
				return err
			}
			defer g.Close()
			key, err := config.LoadKey(keyFile)
			if err != nil {
				return err
			}
			payload, err := readPayload(args, key)
			if err != nil {
				return err
			}
			if keepAlive {
				return publishForever(ctx, g, key, payload)
			}
			return printAnswers(g.Update(ctx, key, payload))
		}),
	}
	relays.register(cmd)
	cmd.Flags().StringVar(&keyFile, "key", "", "`FILE` with the author's secret key, from keygen")
	cmd.Flags().BoolVar(&keepAlive, "keep-alive", false, "keep running, and sign again before the record expires")
	_ = cmd.MarkFlagRequired("key")
	return cmd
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
		return nil, errors.New("the payload is the secret key itself; nothing was published")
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

// publishForever gives up only if the first round leaves no hope: no relay took
// the record, and none just wants a pause.
func publishForever(ctx context.Context, g *client.Group, key ed25519.PrivateKey, payload []byte) error {
	ctx, stop := command.UntilSignal(ctx)
	defer stop()
	hopeful := false
	for record, answers := range g.KeepAlive(ctx, key, payload) {
		_ = printAnswers(record, answers)
		hopeful = hopeful || slices.ContainsFunc(answers, func(a client.Answer) bool {
			return a.Err == nil || a.Result.RetryAfterSeconds > 0
		})
		if !hopeful {
			return command.ErrReported
		}
	}
	return nil
}
