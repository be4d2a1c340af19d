// Package disk is all that the store asks of a file system: one flat folder of
// files that are appended to. [Claim] gives a real folder, and tests give the
// store a simulated one that fails, and forgets what was not synced.
package disk

import (
	"errors"
	"io"
)

// A Folder is safe for concurrent use. A new, renamed or removed name is sure to
// outlast a power cut only after Sync.
type Folder interface {
	// Open opens a file for reading.
	Open(name string) (File, error)
	// Create makes an empty file, in place of any that has the name.
	Create(name string) (File, error)
	Rename(from, to string) error
	Remove(name string) error
	List() ([]string, error)
	Sync() error
	// Free returns how many more bytes, and files, the volume can take.
	Free() (bytes, files int64, err error)
	// Check returns [ErrDisturbed] if another program has removed or replaced
	// the folder or its files. From then on, so does all that would change it.
	Check() error
	Close() error
}

// A File stays readable after its name is removed. What was appended is sure to
// outlast a power cut only after Sync, and if any Sync has failed, not even then.
type File interface {
	io.ReaderAt
	Append([]byte) error
	Sync() error
	Size() (int64, error)
	Close() error
}

// Errors to test for with [errors.Is].
var (
	ErrNoSpace   = errors.New("the disk is nearly full")
	ErrLocked    = errors.New("another process is using it")
	ErrDisturbed = errors.New("the data folder was removed, replaced or changed while in use; restart to use what is there now")
)

// ReadFile returns the whole of a small file.
func ReadFile(folder Folder, name string) ([]byte, error) {
	f, err := folder.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(f, 0, size))
}

// Replace gives a small file new contents. A crash leaves the old or the new,
// and after an error it may be either.
func Replace(folder Folder, name string, data []byte) error {
	draft := name + ".new"
	f, err := folder.Create(draft)
	if err != nil {
		return err
	}
	if err := errors.Join(Write(f, data), f.Close()); err != nil {
		_ = folder.Remove(draft) // It may have taken the last free byte.
		return err
	}
	if err := folder.Rename(draft, name); err != nil {
		return err
	}
	return folder.Sync()
}

// Write appends to a file, and syncs it.
func Write(f File, data []byte) error {
	if err := f.Append(data); err != nil {
		return err
	}
	return f.Sync()
}
