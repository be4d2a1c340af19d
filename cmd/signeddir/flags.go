package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/signeddir/signeddir/impl/client"
	"github.com/signeddir/signeddir/internal/cli/command"
	"github.com/signeddir/signeddir/internal/cli/config"
	"github.com/signeddir/signeddir/internal/cli/display"
	"github.com/signeddir/signeddir/wire"
)

// A duration is a flag that also takes days and plain seconds.
type duration time.Duration

func (d *duration) Type() string   { return "duration" }
func (d *duration) String() string { return display.Seconds(d.seconds()) }
func (d *duration) seconds() int64 { return int64(time.Duration(*d) / time.Second) }

func (d *duration) Set(text string) error {
	parsed, err := config.ParseDuration(text)
	*d = duration(parsed)
	return err
}

// relayFlags are those of every command that talks to relays.
type relayFlags struct {
	urls              []string
	timeout, patience duration
}

func (f *relayFlags) register(cmd *cobra.Command) {
	f.timeout, f.patience = duration(30*time.Second), duration(3*time.Second)
	cmd.Flags().StringArrayVar(&f.urls, "relay", []string{"http://" + defaultListen}, "base `URL` of a relay (repeatable)")
	cmd.Flags().Var(&f.timeout, "timeout", "give a relay this `DURATION` for each answer")
	cmd.Flags().Var(&f.patience, "patience", "once other relays have answered, go on without one that is silent for this `DURATION`")
	noFiles(cmd, "relay", "timeout", "patience")
}

func (f *relayFlags) group(o client.Options) (*client.Group, error) {
	o.Timeout, o.Patience = time.Duration(f.timeout), time.Duration(f.patience)
	g, err := client.NewGroup(f.urls, o)
	if err != nil && !errors.Is(err, client.ErrTooFewRelays) {
		return nil, command.Usage(fmt.Errorf("--relay: %w", err))
	}
	return g, err
}

// readFlags are those of list, get and watch.
type readFlags struct {
	relayFlags
	ttl, tolerance duration
	json           bool
	minRelays      int
	authors        []wire.PublicKey
}

func (f *readFlags) register(cmd *cobra.Command) {
	f.relayFlags.register(cmd)
	f.ttl, f.tolerance = duration(24*time.Hour), duration(time.Minute)
	cmd.Flags().BoolVar(&f.json, "json", false, "write whole records, as JSON Lines")
	cmd.Flags().Var(&f.ttl, "ttl", "drop records older than this `DURATION`, whatever the relay says")
	cmd.Flags().Var(&f.tolerance, "tolerance", "drop records this `DURATION` or more ahead of this clock")
	cmd.Flags().Func("min-relays", "fail, with no records, unless `N` relays answer", func(text string) (err error) {
		if f.minRelays, err = strconv.Atoi(strings.TrimSpace(text)); err != nil || f.minRelays < 1 {
			return errors.New("want a whole number of 1 or more")
		}
		return nil
	})
	noFiles(cmd, "ttl", "tolerance", "min-relays")
}

// registerAuthors adds the flag that list and watch have, and get has not.
func (f *readFlags) registerAuthors(cmd *cobra.Command) {
	cmd.Flags().Func("authors", "only the records of these public `KEYS`, separated by commas (repeatable)", func(text string) error {
		keys := strings.Fields(strings.ReplaceAll(text, ",", " "))
		if len(keys) == 0 {
			return errors.New("name a key, or leave the flag out")
		}
		for _, key := range keys {
			author, err := parseAuthor(key)
			if err != nil {
				return fmt.Errorf("each key %w", err)
			}
			f.authors = append(f.authors, author)
		}
		return nil
	})
	noFiles(cmd, "authors")
}

func parseAuthor(text string) (wire.PublicKey, error) {
	author, err := wire.ParsePublicKey(strings.TrimPrefix(strings.TrimSpace(text), "0x"))
	if err != nil {
		return author, fmt.Errorf("must be a public key of 64 hex digits, not %.80q", text)
	}
	return author, nil
}

const unboundedHelp = "read on past 2,000,000 records, 1 GiB or 10 minutes; only for a relay that you trust"

func withBounds(o client.Options, bounded bool) client.Options {
	if !bounded {
		o.MaxListRecords, o.MaxListBytes, o.MaxListTime = math.MaxInt, math.MaxInt64, math.MaxInt64
	}
	return o
}

func (f *readFlags) options() client.Options {
	v := client.Verifier{TTL: time.Duration(f.ttl), Tolerance: time.Duration(f.tolerance)}
	return client.Options{Verifier: v, MinRelays: f.minRelays, Authors: f.authors}
}

// printer returns a function that writes records to standard output at once.
func (f *readFlags) printer() func(...wire.Record) error {
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	add := display.NewTable(out, display.Width(os.Stdout)).Add
	if f.json {
		lines := json.NewEncoder(out)
		add = func(r wire.Record) error { return lines.Encode(r) }
	}
	return func(records ...wire.Record) error {
		for _, r := range records {
			if err := add(r); err != nil {
				return err
			}
		}
		return out.Flush()
	}
}

// noFiles keeps a shell from completing these flags with file names.
func noFiles(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions)
	}
}

// openInput opens the argument [FILE|-].
func openInput(args []string) (*os.File, error) {
	if len(args) == 0 || args[0] == "-" {
		if term.IsTerminal(int(os.Stdin.Fd())) {
			warn("reading standard input; end it with Ctrl-D")
		}
		return os.Stdin, nil
	}
	f, err := os.Open(args[0])
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot read %s: %w", args[0], e.Err)
	}
	if info, err := f.Stat(); err == nil && info.IsDir() {
		_ = f.Close()
		return nil, fmt.Errorf("cannot read %s: it is a folder", args[0])
	}
	return f, err
}
