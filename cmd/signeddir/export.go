package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/cli/config"
	"github.com/signeddir/signeddir/internal/cli/display"
	"github.com/signeddir/signeddir/internal/directory/disk"
	"github.com/signeddir/signeddir/wire"
)

type exportFlags struct {
	relays       []string
	data, output string
	timeout      duration
	unbounded    bool
}

func exportCommand() *cobra.Command {
	f := exportFlags{timeout: duration(30 * time.Second)}
	cmd := &cobra.Command{
		Use:   "export [--relay URL | --data DIR] [--output FILE]",
		Short: "Save every record of a relay, for a backup",
		Long: `Write every record that a relay serves, or that a stopped relay's folder holds,
as JSON Lines that "import" can load. Signatures are checked, and ages are not.

The exit status is 1 if there is no record, or if any could not be read. FILE is
replaced only by a whole export, so a failure leaves the last backup as it was.
It is also kept if it has at least twice as many live records as the export, as
after a relay has lost its folder. If that loss is meant, move FILE away.`,
		Example: `  signeddir export --relay https://relay.example --output backup.jsonl
  signeddir export --data /var/lib/signeddir | gzip > backup.jsonl.gz`,
		Args:              command.Arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              command.Action(func(ctx context.Context, _ []string) error { return f.export(ctx) }),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.relays, "relay", []string{"http://" + defaultListen}, "base `URL` of a running relay")
	flags.StringVar(&f.data, "data", "", "data `DIR` of a stopped relay, which is not changed")
	flags.StringVar(&f.output, "output", "-", "`FILE` to replace once the export is whole; - is standard output")
	flags.Var(&f.timeout, "timeout", "give the relay this `DURATION` for each answer")
	flags.BoolVar(&f.unbounded, "unbounded", false, "read on past 2,000,000 records or 1 GiB; only for a relay that you trust")
	cmd.MarkFlagsMutuallyExclusive("relay", "data")
	_ = cmd.MarkFlagDirname("data")
	noFiles(cmd, "relay", "timeout")
	return cmd
}

func (f exportFlags) export(ctx context.Context) error {
	ctx, stop := command.UntilSignal(ctx)
	defer stop()
	source, read := f.data, f.readFolder
	settings := func() (wire.Settings, error) { return impl.LastSettings(f.data) }
	if f.data == "" {
		if len(f.relays) > 1 {
			return command.Usage(errors.New("export takes one --relay"))
		}
		c, err := client.New(f.relays[0], withBounds(client.Options{Timeout: time.Duration(f.timeout)}, !f.unbounded))
		if err != nil {
			return command.Usage(fmt.Errorf("--relay: %w", err))
		}
		defer c.Close()
		source, read = c.URL(), c.Export
		settings = func() (wire.Settings, error) {
			status, err := c.Status(ctx)
			return status.Settings, err
		}
	}

	var count int64
	write := func(w io.Writer) error {
		out := bufio.NewWriterSize(w, 64<<10)
		lines := json.NewEncoder(out)
		err := read(ctx, func(records []wire.Record) error {
			for _, r := range records {
				if err := lines.Encode(r); err != nil {
					return err
				}
			}
			count += int64(len(records))
			return out.Flush()
		})
		if errors.Is(err, client.ErrEndless) && !f.unbounded {
			return fmt.Errorf("%w; --unbounded lifts the bounds", err)
		} else if err == nil && count == 0 {
			return fmt.Errorf("%s has no records", source)
		}
		return err
	}
	if f.output == "-" {
		return write(os.Stdout)
	}
	err := replaceFile(f.output, func(w io.Writer) error {
		if err := write(w); err != nil {
			return err
		}
		if live := outnumbering(f.output, count, settings); live > 0 {
			return fmt.Errorf("%s has only %s, and the last backup has %d that are still live; restore it, or move it away if that loss is meant",
				source, display.Count(count, "record"), live)
		}
		return nil
	})
	if err != nil {
		return err
	}
	fmt.Printf("exported %s to %s\n", display.Count(count, "record"), f.output)
	return nil
}

func (f exportFlags) readFolder(ctx context.Context, each func([]wire.Record) error) error {
	found, err := inspectFolder(ctx, f.data, each)
	if err == nil && found.damaged { // What some damage has cost cannot be counted.
		return fmt.Errorf("data folder %s is damaged, so the export may not be whole; without --output, its sound records are written all the same", f.data)
	}
	return err
}

// outnumbering returns how many records of a backup are still live, if that is at
// least twice the count, and otherwise 0. A relay does not shrink so by itself,
// since a live record leaves it only for another.
func outnumbering(backup string, count int64, settings func() (wire.Settings, error)) (live int64) {
	times := timestampsIn(backup)
	if int64(len(times)) < 2*count {
		return 0
	}
	ttl := int64(wire.MaxInteger)
	if s, err := settings(); err == nil {
		// A relay that has lost its folder may have lost its config too, and the
		// backup's records were all held at once.
		ttl = max(s.TTLSeconds, slices.Max(times)-slices.Min(times))
	}
	now := time.Now().Unix()
	for _, t := range times {
		if now <= t+ttl {
			live++
		}
	}
	if live < 2*count {
		return 0
	}
	return live
}

// timestampsIn returns those of the records that can be read from a regular file.
func timestampsIn(name string) (times []int64) {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer f.Close()
	records := config.NewRecordReader(f)
	for l, err := records.Next(); err == nil; l, err = records.Next() {
		if l.Err == nil {
			times = append(times, l.Record.Timestamp)
		}
	}
	return times
}

// replaceFile gives a file what write produces, if that succeeds. Otherwise, and
// after a crash, the file is as it was. It keeps its mode, and any link to it.
func replaceFile(name string, write func(io.Writer) error) error {
	path, mode := name, fs.FileMode(0o600)
	switch info, err := os.Stat(name); {
	case err != nil:
	case info.IsDir():
		return fmt.Errorf("cannot write %s: it is a folder", name)
	case !info.Mode().IsRegular(): // a pipe or a device, which has nothing to lose
		f, err := os.OpenFile(name, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(f), f.Close())
	default:
		mode = info.Mode().Perm()
		if path, err = filepath.EvalSymlinks(name); err != nil {
			return err
		}
	}

	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write %s: %w", name, e.Err)
	} else if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err = write(draft); err == nil {
		err = errors.Join(draft.Chmod(mode), draft.Sync(), draft.Close())
	}
	if err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("%w; %s was left as it was", err, name)
	}
	return disk.SyncFolder(filepath.Dir(path))
}
