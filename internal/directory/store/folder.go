package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
)

// A data folder holds FORMAT, LOCK, and badger's own files under records/.
const (
	formatVersion = 1
	formatFile    = "FORMAT"
	formatPrefix  = "signeddir store "
	badgerFolder  = "records"
)

// claimFolder makes or checks the data folder and locks it. It changes nothing
// in a folder of another format.
func claimFolder(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	marked, err := checkFormat(dir)
	if err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "LOCK"))
	if ok, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !ok {
		return nil, ErrLocked
	}
	if !marked {
		err = errors.Join(
			writeSynced(filepath.Join(dir, formatFile), fmt.Appendf(nil, "%s%d\n", formatPrefix, formatVersion)),
			os.MkdirAll(filepath.Join(dir, badgerFolder), 0o700),
			syncFolder(dir),
		)
		// The parent may be unreadable; the folder is then an old one, and synced.
		_ = syncFolder(filepath.Join(dir, ".."))
	}
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	return lock, nil
}

// checkFormat reports whether dir is a store already.
func checkFormat(dir string) (marked bool, err error) {
	text, err := os.ReadFile(filepath.Join(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		if files, _ := os.ReadDir(filepath.Join(dir, badgerFolder)); len(files) > 0 {
			return false, fmt.Errorf("%w: it has a folder %s but no file %s", ErrFormat, badgerFolder, formatFile)
		}
		return false, nil
	} else if err != nil {
		return false, err
	}
	number, ok := strings.CutPrefix(strings.TrimSpace(string(text)), formatPrefix)
	switch version, err := strconv.Atoi(number); {
	case !ok || err != nil || version < 1:
		return false, fmt.Errorf("%w: its file %s is not signeddir's", ErrFormat, formatFile)
	case version > formatVersion:
		return false, fmt.Errorf("%w: a newer signeddir wrote format %d, and this one reads up to %d", ErrFormat, version, formatVersion)
	}
	return true, nil
}

// Exists reports whether dir holds a store, of any format.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, formatFile))
	return !errors.Is(err, fs.ErrNotExist)
}

// writeSynced writes a file that a crash leaves whole or absent.
func writeSynced(path string, data []byte) error {
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

func syncFolder(dir string) error {
	if runtime.GOOS == "windows" { // It cannot, and need not, sync a folder.
		return nil
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
