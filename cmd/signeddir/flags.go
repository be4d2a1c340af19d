package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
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
	urls    []string
	timeout duration
}

func (f *relayFlags) register(cmd *cobra.Command) {
	f.timeout = duration(30 * time.Second)
	cmd.Flags().StringArrayVar(&f.urls, "relay", []string{"http://" + defaultListen}, "base `URL` of a relay (repeatable)")
	cmd.Flags().Var(&f.timeout, "timeout", "give a relay this `DURATION` for each answer")
	noFiles(cmd, "relay", "timeout")
}

func (f *relayFlags) group(o client.Options) (*client.Group, error) {
	o.Timeout = time.Duration(f.timeout)
	g, err := client.NewGroup(f.urls, o)
	if err != nil {
		return nil, command.Usage(fmt.Errorf("--relay: %w", err))
	}
	return g, nil
}

// readFlags are those of list, get and watch.
type readFlags struct {
	relayFlags
	ttl, tolerance duration
	json           bool
}

func (f *readFlags) register(cmd *cobra.Command) {
	f.relayFlags.register(cmd)
	f.ttl, f.tolerance = duration(24*time.Hour), duration(time.Minute)
	cmd.Flags().BoolVar(&f.json, "json", false, "write whole records, as JSON Lines")
	cmd.Flags().Var(&f.ttl, "ttl", "drop records older than this `DURATION`, whatever the relay says")
	cmd.Flags().Var(&f.tolerance, "tolerance", "drop records this `DURATION` or more ahead of this clock")
	noFiles(cmd, "ttl", "tolerance")
}

func (f *readFlags) options() client.Options {
	return client.Options{Verifier: client.Verifier{TTL: time.Duration(f.ttl), Tolerance: time.Duration(f.tolerance)}}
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
