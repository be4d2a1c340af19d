package main

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/cli/display"
)

// keepAlive gives up if the author publishes from elsewhere, or if the first round
// leaves no hope: no relay took the record, and none just wants a pause.
func keepAlive(ctx context.Context, g *client.Group, key ed25519.PrivateKey, payload []byte, args []string) error {
	ctx, stop := command.UntilSignal(ctx)
	defer stop()
	changes := make(chan []byte)
	if len(args) == 1 && args[0] != "-" {
		// A pipe, as from the shell's <(…), can be read only once.
		if info, err := os.Stat(args[0]); err == nil && info.Mode().IsRegular() {
			go followFile(ctx, args[0], key, payload, changes)
		}
	}
	hopeful := false
	for record, answers := range g.KeepCurrent(ctx, key, payload, changes) {
		if a := answers[0]; errors.Is(a.Err, client.ErrSuperseded) {
			what := "a newer record"
			if len(record.Payload) == 0 {
				what = "a withdrawal"
			}
			return fmt.Errorf("stopped renewing: relay %s has %s that this key signed elsewhere at %s, and renewing would undo it", a.Relay, what, display.Time(record.Timestamp))
		}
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

// followFile sends the file's content whenever it has changed and then stayed the
// same for a second, so that half of a save is not published. It reads by name,
// since many editors save by renaming.
func followFile(ctx context.Context, path string, key ed25519.PrivateKey, published []byte, changes chan<- []byte) {
	seen, lastFault, said := published, "", false
	for tick := time.Tick(time.Second); ; {
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
		payload, err := readPayload([]string{path}, key)
		if err == nil && len(payload) == 0 && len(published) > 0 {
			err = fmt.Errorf(`%s is empty (to withdraw the offer, run "signeddir withdraw")`, path)
		}
		fault := fmt.Sprint(err)
		steady := bytes.Equal(payload, seen) && fault == lastFault
		seen, lastFault, said = payload, fault, said && steady
		switch {
		case !steady:
		case err != nil && !said:
			warn("%v; still renewing the last payload", err)
			said = true
		case err == nil && !bytes.Equal(payload, published):
			select {
			case changes <- payload:
				published = payload
			case <-ctx.Done():
			}
		}
	}
}
