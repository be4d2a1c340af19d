package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/internal/cli/bulk"
	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/cli/display"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/wire"
)

func checkCommand() *cobra.Command {
	var data string
	cmd := &cobra.Command{
		Use:   "check --data DIR",
		Short: "Verify a stopped relay's data folder",
		Long: `Read every file of a stopped relay's data folder, and check every checksum and
every record's signature. Nothing is changed. Each damaged file is named, and
makes the exit status 1.`,
		Example:           "  signeddir check --data /var/lib/signeddir",
		Args:              command.Arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: command.Action(func(ctx context.Context, _ []string) error {
			found, err := inspectFolder(ctx, data, func([]wire.Record) error { return nil })
			switch {
			case err != nil:
				return err
			case found.damaged:
				fmt.Printf("%s is damaged: it holds %s, and has lost at least %d\n", data, display.Count(found.sound, "sound record"), found.lost)
				return command.ErrReported
			}
			fmt.Printf("%s is sound, and holds %s\n", data, display.Count(found.sound, "record"))
			return nil
		}),
	}
	cmd.Flags().StringVar(&data, "data", "", "data `DIR` of a stopped relay")
	_ = cmd.MarkFlagRequired("data")
	_ = cmd.MarkFlagDirname("data")
	return cmd
}

// findings count a folder's records.
type findings struct {
	sound, lost int64
	damaged     bool // Damage may cost no record, or more than can be counted.
}

// inspectFolder gives a function the sound records of a stopped relay, and warns
// of all damage.
func inspectFolder(ctx context.Context, dir string, each func([]wire.Record) error) (found findings, err error) {
	reader, err := store.Inspect(dir, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	if errors.Is(err, store.ErrLocked) {
		return found, fmt.Errorf("data folder %s: %w; stop the relay first, or read it with export --relay", dir, err)
	} else if err != nil {
		return found, fmt.Errorf("data folder %s: %w", dir, err)
	}
	defer reader.Close()

	var stopped error
	contents, err := store.Walk(reader, func(puts []store.Put) error {
		records := make([]wire.Record, len(puts))
		for i := range puts {
			records[i] = puts[i].Record()
		}
		verdicts, _ := bulk.Signatures(ctx, records...)
		sound := records[:0]
		for i, r := range records {
			if verdicts[i].Status.OK() {
				sound = append(sound, r)
			} else {
				warn("the stored signature of %s is not valid", name(r))
				found.lost, found.damaged = found.lost+1, true
			}
		}
		found.sound += int64(len(sound))
		stopped = errors.Join(context.Cause(ctx), each(sound))
		return stopped
	})
	if stopped != nil {
		return found, stopped
	} else if err != nil {
		return found, fmt.Errorf("data folder %s: %w", dir, err)
	}
	for _, d := range contents.Damage {
		warn("%s is damaged, which cost at least %s: %s", d.File, display.Count(int64(d.Records), "record"), d.What)
		found.lost, found.damaged = found.lost+int64(d.Records), true
	}
	return found, nil
}
