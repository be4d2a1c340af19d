package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/gofrs/flock"
)

const lockFile = "LOCK"

// A folder works through a handle, so it never touches another folder that has
// taken its path. Since a restart would go by the path, it also watches that the
// path still leads to its own files.
type folder struct {
	path string
	root *os.Root
	lock *flock.Flock

	mu        sync.Mutex
	watched   map[string]fs.FileInfo // the lock, and what Rename has put in place
	disturbed bool
}

// Claim opens the folder at path for this process alone.
func Claim(path string) (Folder, error) {
	return open(path, (*flock.Flock).TryLock)
}

// Visit opens a folder that is to be only read, and keeps out any Claim.
func Visit(path string) (Folder, error) {
	return open(path, func(lock *flock.Flock) (bool, error) {
		ok, err := lock.TryRLock()
		if errors.Is(err, fs.ErrNotExist) { // Nothing has it open, then.
			return true, nil
		}
		return ok, err
	}, flock.SetFlag(os.O_RDONLY))
}

func open(path string, try func(*flock.Flock) (bool, error), opts ...flock.Option) (Folder, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	f := &folder{path: path, lock: flock.New(filepath.Join(path, lockFile), opts...), watched: map[string]fs.FileInfo{}}
	if ok, err := try(f.lock); err != nil {
		return nil, err
	} else if !ok {
		return nil, ErrLocked
	}
	if f.root, err = os.OpenRoot(path); err != nil {
		return nil, errors.Join(err, f.lock.Close())
	}
	if info, err := f.root.Stat(lockFile); err == nil {
		f.watched[lockFile] = info
	}
	return f, nil
}

// Make creates the folder at path if there is none, so that it outlasts a power cut.
func Make(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(path))
	if parent != path {
		if err := Make(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return explain(err)
	}
	return SyncFolder(parent)
}

// SyncFolder makes the names in a folder outlast a power cut, unless it is one
// that this user may write to and not read.
func SyncFolder(path string) error {
	if err := syncFolder(os.Open(path)); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

func syncFolder(dir *os.File, err error) error {
	if err != nil {
		return err
	}
	defer dir.Close()
	if runtime.GOOS == "windows" { // It has no call to sync a folder.
		return nil
	}
	return explain(dir.Sync())
}

// explain marks the errors that mean a full disk.
func explain(err error) error {
	if isFull(err) {
		return fmt.Errorf("%w: %w", ErrNoSpace, err)
	}
	return err
}

func (f *folder) Check() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.check()
}

func (f *folder) check() error {
	for name, was := range f.watched {
		err := f.expect(name, was, func(is fs.FileInfo) bool { return name == lockFile || is.ModTime().Equal(was.ModTime()) })
		if err != nil {
			return err
		}
	}
	return nil
}

// expect checks that the path of name leads to the file, and that it is
// unchanged. The caller holds f.mu.
func (f *folder) expect(name string, file fs.FileInfo, unchanged func(fs.FileInfo) bool) error {
	is, err := os.Stat(filepath.Join(f.path, name))
	if errors.Is(err, fs.ErrNotExist) || err == nil && (!os.SameFile(is, file) || !unchanged(is)) {
		f.disturbed = true
	}
	if f.disturbed {
		return ErrDisturbed
	}
	return err
}

func (f *folder) Open(name string) (File, error) {
	opened, err := f.root.Open(name)
	if err != nil {
		return nil, err
	}
	return &file{File: opened}, nil
}

func (f *folder) Create(name string) (File, error) {
	if err := f.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	made, err := f.root.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, explain(err)
	}
	info, err := made.Stat()
	if err != nil {
		return nil, errors.Join(err, made.Close())
	}
	return &file{File: made, folder: f, name: name, info: info}, nil
}

func (f *folder) Rename(from, to string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.check(); err != nil {
		return err
	}
	info, err := f.root.Stat(from)
	if err != nil {
		return err
	}
	delete(f.watched, to) // After an error, either file may have the name.
	if err := f.root.Rename(from, to); err != nil {
		return explain(err)
	}
	f.watched[to] = info
	return nil
}

func (f *folder) Remove(name string) error {
	if err := f.Check(); err != nil {
		return err
	}
	return f.root.Remove(name)
}

func (f *folder) List() ([]string, error) {
	dir, err := f.root.Open(".")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

func (f *folder) Sync() error { return syncFolder(f.root.Open(".")) }

func (f *folder) Free() (bytes, files int64, err error) { return freeSpace(f.path) }

func (f *folder) Close() error { return errors.Join(f.root.Close(), f.lock.Close()) }

// A file has the fields after File only if it was created.
type file struct {
	*os.File
	folder  *folder
	name    string
	info    fs.FileInfo
	written int64
}

func (f *file) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f *file) Append(data []byte) error {
	if err := errors.Join(f.folder.Check(), f.inPlace()); errors.Is(err, ErrDisturbed) {
		return ErrDisturbed
	}
	n, err := f.WriteAt(data, f.written)
	f.written += int64(n)
	return explain(err)
}

// Sync also fails if a restart would not find the file.
func (f *file) Sync() error {
	if err := f.File.Sync(); err != nil || f.folder == nil {
		return explain(err)
	}
	return f.inPlace()
}

func (f *file) inPlace() error {
	f.folder.mu.Lock()
	defer f.folder.mu.Unlock()
	return f.folder.expect(f.name, f.info, func(is fs.FileInfo) bool { return is.Size() == f.written })
}
