package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dgraph-io/badger/v4"

	"github.com/signeddir/signeddir/internal/directory/disk"
	"github.com/signeddir/signeddir/wire"
)

const (
	formatVersion = 2
	formatFile    = "FORMAT"
	formatPrefix  = "signeddir store "

	// formatText ends in a blank line, so that one wrong byte cannot make it the
	// text of another format. A later one must differ from it in more than a byte.
	formatText = formatPrefix + "2\n\n"
)

// Open opens the store in dir. It creates one if there is none, and converts one
// of format 1. It changes nothing in a folder of an unknown format.
func Open(dir string, log *slog.Logger) (Store, error) {
	s, err := open(dir, Defaults(log))
	return s, advise(err)
}

// OpenThoroughly is [Open] for a store whose Load reads every byte.
func OpenThoroughly(dir string, log *slog.Logger) (Store, error) {
	o := Defaults(log)
	o.Thorough = true
	s, err := open(dir, o)
	return s, advise(err)
}

func open(dir string, o Options) (Store, error) {
	if err := disk.Make(dir); err != nil {
		return nil, err
	}
	if _, _, err := parseFormat(os.ReadFile(filepath.Join(dir, formatFile))); err != nil { // before there is a LOCK
		return nil, err
	}
	folder, err := disk.Claim(dir)
	if err != nil {
		return nil, err
	}
	old := filepath.Join(dir, format1Folder)
	s, copied, err := openFolder(folder, old, o)
	if err != nil {
		return nil, err
	}
	if copied { // Only the start that has just read all of it may remove it.
		_ = os.RemoveAll(old)
	}
	if _, err := os.Lstat(old); err == nil {
		o.Log.Warn("this is not used in format 2, and is left as it is; remove it once you no longer want it", "path", old)
	}
	return s, nil
}

// OpenFolder is [Open] for any kind of folder, which the store then owns. If that
// is of format 1, its badger folder is read at the path old, and left as it is.
func OpenFolder(folder disk.Folder, old string, o Options) (Store, error) {
	s, _, err := openFolder(folder, old, o)
	return s, err
}

// openFolder also reports whether it converted old, and met no damage there.
func openFolder(folder disk.Folder, old string, o Options) (s Store, copied bool, err error) {
	version, damage, err := parseFormat(disk.ReadFile(folder, formatFile))
	switch {
	case err != nil:
	case version == 0:
		err = create(folder, old, o)
	case version == 1:
		copied, err = convert(folder, old, o)
	case damage != nil:
		_ = writeFormat(folder) // If not now, then at the next start.
	}
	if err != nil {
		_ = folder.Close()
		return nil, false, err
	}
	opened := newFiles(folder, o)
	opened.damage = damage
	return opened, copied, nil
}

func newFiles(folder disk.Folder, o Options) *files {
	return &files{Options: o, folder: folder, mark: newMark(), meta: map[string][]byte{}, nextID: 1, stale: true}
}

// Inspect opens the store in dir, of any released format, without changing
// anything. Its Load reads every byte. If there is none, the error is [fs.ErrNotExist].
func Inspect(dir string, log *slog.Logger) (Reader, error) {
	version, damage, err := parseFormat(os.ReadFile(filepath.Join(dir, formatFile)))
	if err != nil {
		return nil, advise(err)
	} else if version == 0 {
		return nil, noStore{}
	}
	folder, err := disk.Visit(dir)
	if err != nil {
		return nil, advise(err)
	} else if version == 1 {
		return &format1{dir: filepath.Join(dir, format1Folder), lock: folder}, nil
	}
	s := newFiles(folder, Defaults(log))
	s.Thorough, s.damage = true, damage
	return s, nil
}

type noStore struct{}

func (noStore) Error() string     { return "it is not a relay's, since it has no file " + formatFile }
func (noStore) Is(err error) bool { return err == fs.ErrNotExist }

// parseFormat takes the outcome of reading FORMAT. The version is 0 if there is none.
func parseFormat(text []byte, err error) (version int, _ []Damage, _ error) {
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil, nil
	} else if err != nil {
		return 0, nil, err
	}
	if oneByteOff(string(text), formatText) {
		return formatVersion, []Damage{{File: formatFile, What: "one of its bytes is wrong"}}, nil
	}
	number, ok := strings.CutPrefix(strings.TrimSpace(string(text)), formatPrefix)
	switch version, err = strconv.Atoi(number); {
	case !ok || err != nil || version < 1:
		return 0, nil, fmt.Errorf("%w: its file %s is not signeddir's", ErrFormat, formatFile)
	case version > formatVersion:
		return 0, nil, fmt.Errorf("%w: a newer signeddir wrote format %d, and this one reads up to %d", ErrFormat, version, formatVersion)
	}
	return version, nil, nil
}

func oneByteOff(a, b string) bool {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return a[i+1:] == b[i+1:]
		}
	}
	return false
}

func writeFormat(folder disk.Folder) error {
	return disk.Replace(folder, formatFile, []byte(formatText))
}

// create makes an empty store, unless the folder has files that it would take
// for its own. FORMAT is written last, so a crash leaves no store or a whole one.
func create(folder disk.Folder, old string, o Options) error {
	names, err := folder.List()
	if err != nil {
		return err
	}
	for _, name := range names {
		_, taken := segmentID(name)
		switch name {
		case format1Folder:
			_, err := os.Stat(old)
			taken = err == nil
		case manifestFile:
			m, err := readManifest(folder)
			if err != nil && !errors.Is(err, errBeyondRepair) {
				return err
			}
			taken = err != nil || len(m.Segments)+len(m.Meta) > 0
		}
		if taken {
			return fmt.Errorf("%w: it has %s but no file %s", ErrFormat, name, formatFile)
		}
	}
	if err := newFiles(folder, o).save(); err != nil {
		return err
	}
	return writeFormat(folder)
}

// convert copies a store of format 1, which it only reads. Until FORMAT is
// replaced, in the last step, the folder is still wholly of that format.
func convert(folder disk.Folder, old string, o Options) (sound bool, err error) {
	from, to := &format1{dir: old}, newFiles(folder, o)
	defer from.Close()
	defer to.closeFiles()
	// The segments of an earlier attempt, or of this one if it fails, are of no use.
	discard := func() error {
		to.sealed, to.unlisted = nil, nil
		err := to.findUnlisted()
		to.litter, to.unlisted = to.unlisted, nil
		return errors.Join(err, to.removeLitter())
	}
	if _, err := os.Stat(filepath.Join(old, badger.ManifestFilename)); errors.Is(err, fs.ErrNotExist) {
		return false, errNoDatabase
	}
	if err := discard(); err != nil {
		return false, err
	}

	count := 0
	contents, err := Walk(from, func(puts []Put) error {
		count += len(puts)
		return to.Commit(Batch{Puts: puts})
	})
	if to.journal != nil {
		to.finishJournal()
	}
	if err == nil {
		to.meta, to.damage, to.stale = contents.Meta, contents.Damage, true
		err = to.save()
	}
	if err == nil {
		err = readBack(folder, o, count)
	}
	if err != nil {
		to.closeFiles()
		_ = discard()
		return false, fmt.Errorf("it could not be converted from format 1, which needs room for a copy of its records, and is unchanged: %w", err)
	}
	if err := writeFormat(folder); err != nil {
		return false, err
	}
	o.Log.Info("the data folder was converted from format 1 to format 2", "records", count)
	return len(contents.Damage) == 0, nil
}

// readBack requires that the folder has so many sound records.
func readBack(folder disk.Folder, o Options, want int) error {
	o.Thorough = true
	s, found := newFiles(folder, o), 0
	defer s.closeFiles()
	_, err := s.Load(func(Header) { found++ })
	if err == nil && found != want {
		return fmt.Errorf("only %d of %d records read back", found, want)
	}
	return err
}

// Walk loads a store, and gives all of its sound records to a function, in order
// and a few at a time. Their payloads are valid only during that call.
func Walk(r Reader, each func([]Put) error) (Contents, error) {
	var headers []Header
	contents, err := r.Load(func(h Header) { headers = append(headers, h) })
	if err != nil {
		return contents, err
	}
	snapshot := r.Snapshot()
	defer snapshot.Release()
	var space []byte
	for len(headers) > 0 {
		n, bytes := 0, 0
		for ; n < len(headers) && bytes < MaxBatchBytes; n++ {
			bytes += recordOverhead + headers[n].Size
		}
		some := headers[:n]
		headers = headers[n:]
		records, err := snapshot.Read(some, &space)
		if lost, ok := errors.AsType[*DamageError](err); ok {
			contents.Damage = append(contents.Damage, Damage{File: format1Folder, What: "records fail their checksums", Records: len(lost.Positions)})
			some = slices.DeleteFunc(some, func(h Header) bool { return slices.Contains(lost.Positions, h.Position) })
			records, err = snapshot.Read(some, &space)
		}
		if err == nil && len(some) > 0 {
			err = each(puts(some, records))
		}
		if err != nil {
			return contents, advise(err)
		}
	}
	return contents, nil
}

func puts(headers []Header, records []wire.Record) []Put {
	all := make([]Put, len(headers))
	for i, r := range records {
		all[i] = Put{headers[i], r.Payload, r.Signature}
	}
	return all
}

// Record returns the record, which shares p's payload.
func (p *Put) Record() wire.Record {
	return wire.Record{Author: p.Author, Timestamp: p.Timestamp, Payload: p.Payload, Signature: p.Signature}
}

// advise says what to do about a file that this user may not use, as after a
// restore by root.
func advise(err error) error {
	if _, advised := errors.AsType[permissionError](err); advised || !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return permissionError{err}
}

type permissionError struct{ error }

func (e permissionError) Unwrap() error { return e.error }

func (e permissionError) Error() string {
	return e.error.Error() + "; the user that runs signeddir needs permission to read and write the folder and every file in it, which chown -R gives"
}
