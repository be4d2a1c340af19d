package conform

import (
	"errors"
	"os"

	"github.com/signeddir/signeddir/internal/directory/store"
)

// A backup is a copy of an [Adapter]'s store: a folder, or one in memory.
type backup struct {
	folder string
	store  store.Store
}

// takeBackup copies the store between two requests, when nothing writes to it.
func (a *Adapter) takeBackup() (err error) {
	if err = a.dropBackup(); err != nil {
		return err
	}
	if a.NewStore != nil {
		a.backup.store = a.NewStore(a.store)
		return nil
	}
	if a.backup.folder, err = os.MkdirTemp("", "signeddir-backup"); err != nil {
		return err
	}
	return os.CopyFS(a.backup.folder, os.DirFS(a.folder))
}

func (a *Adapter) dropBackup() error {
	folder := a.backup.folder
	a.backup = backup{}
	return os.RemoveAll(folder)
}

// restore puts the copy in the place of a stopped directory's store.
func (a *Adapter) restore() error {
	switch {
	case a.backup == backup{}:
		return errors.New("restore comes before any backup")
	case a.NewStore != nil:
		a.store = a.NewStore(a.backup.store)
		return nil
	}
	return errors.Join(os.RemoveAll(a.folder), os.CopyFS(a.folder, os.DirFS(a.backup.folder)))
}
