package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/signeddir/signeddir/impl"
	"github.com/signeddir/signeddir/internal/cli/bulk"
	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/cli/config"
	"github.com/signeddir/signeddir/internal/cli/display"
	"github.com/signeddir/signeddir/internal/directory/store"
	"github.com/signeddir/signeddir/internal/directory/tuning"
	"github.com/signeddir/signeddir/wire"
)

func verifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify [FILE|-]",
		Short: "Check the signatures of saved records, offline",
		Long: `Check the signature of each saved record, whatever its age. The records may be
one on each line, indented, in an array, or in pages from /v1/records. Each one
that fails is reported with its line, and makes the exit status 1, as does an
input with no record.`,
		Example: "  signeddir verify backup.jsonl",
		Args:    cobra.MaximumNArgs(1),
		RunE: command.Action(func(ctx context.Context, args []string) error {
			input, err := openInput(args)
			if err != nil {
				return err
			}
			defer input.Close()
			t, err := judgeLines(ctx, input, "verifying", bulk.Signatures, func(line int, why error) { warn("line %d: %v", line, why) })
			fmt.Printf("%d valid, %d invalid\n", t.Stored, t.Refused)
			if err == nil && t.Refused > 0 {
				return command.ErrReported
			}
			return err
		}),
	}
}

func judgeLines(ctx context.Context, input *os.File, label string, judge bulk.Judge, refused func(int, error)) (bulk.Totals, error) {
	progress := display.NewProgress(input, os.Stderr, label)
	t, err := bulk.Run(ctx, progress, judge, func(line int, why error) {
		progress.Clear()
		refused(line, why)
	}, progress.Draw)
	progress.Clear()
	if err == nil && t == (bulk.Totals{}) {
		err = errors.New("the input has no records")
	}
	if t.More {
		warn(`the input is not a whole list: its last page has "more": true. To save every record, use "signeddir export"`)
	}
	return t, err
}

func importCommand() *cobra.Command {
	var data, configFile string
	var deletion allowDeletion
	cmd := &cobra.Command{
		Use:   "import --data DIR [FILE|-]",
		Short: "Load saved records into a data folder",
		Long: `Load what "export" wrote into the data folder of a relay that is not
running. Records are judged as if a peer had sent them: at any live age, with no
rate limit. The settings are those of --config, or else the folder's last, or
else the defaults. The policy of --config applies too, so a relay that pins,
blocks or allows authors needs it. Running it twice is safe.

Each skipped line is reported with its number and cause. The exit status is 1 if
a line was skipped, a record was evicted for want of room, the input has no
record, or the folder was found damaged.`,
		Example: `  signeddir import --data signeddir-data backup.jsonl
  signeddir export --relay https://old.example | signeddir import --data new --config config.json`,
		Args: cobra.MaximumNArgs(1),
		RunE: command.Action(func(ctx context.Context, args []string) error {
			input, err := openInput(args)
			if err != nil {
				return err
			}
			defer input.Close()
			settings, policy, err := importSettings(data, configFile)
			if err != nil {
				return err
			}
			return importRecords(ctx, input, data, settings, policy, deletion)
		}),
	}
	cmd.Flags().StringVar(&data, "data", "", "`DIR` for the records, created if need be")
	cmd.Flags().StringVar(&configFile, "config", "", "JSON `FILE` with the settings to import under")
	deletion.register(cmd)
	_ = cmd.MarkFlagRequired("data")
	_ = cmd.MarkFlagDirname("data")
	_ = cmd.MarkFlagFilename("config", "json")
	return cmd
}

func importSettings(data, configFile string) (_ wire.Settings, policy impl.Option, _ error) {
	if configFile != "" {
		c, err := config.Load(configFile)
		if err == nil && !c.Settings.Enabled {
			err = fmt.Errorf("config %s: signedDirectory.enabled is not true, so nothing can be imported", configFile)
		}
		c.Policy.ReservedEntries = 0 // It refuses no import, and need not be logged.
		return c.Settings, impl.WithPolicy(c.Policy), err
	}
	settings, err := impl.LastSettings(data)
	if errors.Is(err, fs.ErrNotExist) {
		settings, err = wire.DefaultSettings(), nil
		settings.Enabled = true
	}
	return settings, tuning.UnknownPolicy, err
}

func importRecords(ctx context.Context, input *os.File, data string, s wire.Settings, policy impl.Option, deletion allowDeletion) error {
	ctx, stop := command.UntilSignal(ctx)
	defer stop()
	d, err := deletion.open(data, s, thoroughly, policy, impl.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, nil))))
	if errors.Is(err, tuning.ErrUnknownPolicy) {
		return fmt.Errorf("%w, and the folder does not keep their keys; give that relay's --config", err)
	}
	if err != nil {
		return err
	}
	before := d.Stats()
	t, err := judgeLines(ctx, input, "importing", replicateInto(d), func(line int, why error) { warn("line %d skipped: %v", line, why) })
	after := d.Stats()
	err = errors.Join(err, d.Close())

	fmt.Printf("%d stored, %d already held, %d skipped; %s holds %s\n", t.Stored, t.Duplicate, t.Refused, data, display.Count(after.Records, "record"))
	if n := after.Superseded - before.Superseded; n > 0 {
		warn("newer records replaced %s, since maxEntriesPerAuthor is %d", display.Count(n, "older one"), s.MaxEntriesPerAuthor)
	}
	if n := after.Evicted - before.Evicted; n > 0 {
		warn("evicted %s, since maxTotalEntries is %d; to keep more, raise it in --config and import again", display.Count(n, "record"), s.MaxTotalEntries)
	}
	if after.Blocked > 0 {
		warn("deleted %s of blockedAuthors", display.Count(after.Blocked, "record"))
	}
	if after.Damaged > 0 {
		warn("%s was damaged, as logged above; what it has lost is back only if the input had it", data)
	}
	if err == nil && (t.Refused > 0 || after.Evicted > before.Evicted || after.Damaged > 0) {
		return command.ErrReported
	}
	return err
}

// thoroughly has all damage found at the start. A relay finds it soon after, but
// an import may be over by then.
func thoroughly(o *tuning.Options) { o.OpenStore = store.OpenThoroughly }

// replicateInto words refusals for an operator, who can change a setting but
// cannot sign again.
func replicateInto(d *impl.Directory) bulk.Judge {
	s := d.Settings()
	return func(ctx context.Context, records ...wire.Record) ([]wire.Result, error) {
		results, err := d.Replicate(ctx, records...)
		for i := range results {
			switch r, age := &results[i], results[i].Now-records[i].Timestamp; {
			case r.Status == wire.BadTimestamp && age > 0:
				r.Message = fmt.Sprintf("expired: signed %d s ago, and ttlSeconds is %d", age, s.TTLSeconds)
			case r.Status == wire.BadTimestamp:
				r.Message = fmt.Sprintf("signed %d s ahead of this clock, and clockSkewToleranceSeconds is %d", -age, s.ClockSkewToleranceSeconds)
			case r.Status == wire.TooLarge:
				r.Message = fmt.Sprintf("the payload is %d bytes, and maxEntryBytes is %d", len(records[i].Payload), s.MaxEntryBytes)
			case r.Status == wire.Stale:
				r.Message = fmt.Sprintf("it is superseded, and maxEntriesPerAuthor is %d", s.MaxEntriesPerAuthor)
			case r.Status == wire.Full:
				r.Message = fmt.Sprintf("no held record is older, and maxTotalEntries is %d", s.MaxTotalEntries)
			}
		}
		return results, err
	}
}
