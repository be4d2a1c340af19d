// Package simdisk is a folder in memory that fails when it is told to, and that
// a power cut treats as badly as a real file system may:
//
//   - Each change of a name since the folder's last sync is kept or not, by itself.
//   - What was appended since a file's last sync may be cut short, with any of its
//     sectors blank.
//   - What a failed sync covered can still be read, but no later sync writes it,
//     as on Linux.
package simdisk

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/signeddir/signeddir/internal/directory/disk"
)

// A Fault is what becomes of one operation.
type Fault int

const (
	None    Fault = iota
	Refused       // It fails. An append does half of its work, and the rest do none.
	Done          // It does its work, and is reported as failed.
)

// ErrInjected is the error of every fault.
var ErrInjected = errors.New("injected input/output error")

// A Disk outlives the folders that are opened on it.
type Disk struct {
	// Before, if not nil, is called before each operation, one at a time. It may
	// call PowerCut.
	Before func(operation, name string) Fault

	turn    sync.Mutex // held for each operation; taken before mu
	mu      sync.Mutex
	names   map[string]*inode
	synced  map[string]*inode
	changes []func(map[string]*inode) // from synced to names
	open    int
	process int // Kill ends one, and what it has open
}

type inode struct {
	cached  []byte
	written []byte // on the medium
	clean   int    // how much of cached no sync will write
}

// New returns an empty disk.
func New() *Disk { return &Disk{names: map[string]*inode{}, synced: map[string]*inode{}} }

// Of returns a disk that has these files, synced.
func Of(files map[string][]byte) *Disk {
	d := New()
	for name, data := range files {
		d.names[name] = &inode{bytes.Clone(data), bytes.Clone(data), len(data)}
	}
	d.synced = maps.Clone(d.names)
	return d
}

// Files returns a copy of what a program would read now.
func (d *Disk) Files() map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string][]byte{}
	for name, n := range d.names {
		files[name] = bytes.Clone(n.cached)
	}
	return files
}

// OpenFiles returns how many files are open.
func (d *Disk) OpenFiles() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.open
}

// Kill ends the process: whatever it still does through its folder fails, and
// changes nothing. The kernel's cache stays.
func (d *Disk) Kill() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.process, d.open = d.process+1, 0
}

// PowerCut returns a disk that a power cut now could leave. With no dice, that
// has only what was synced.
func (d *Disk) PowerCut(dice *rand.Rand) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	names := maps.Clone(d.synced)
	for _, change := range d.changes {
		if dice != nil && dice.IntN(2) == 0 {
			change(names)
		}
	}
	files := map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		files[name] = names[name].afterCut(dice)
	}
	return Of(files)
}

func (n *inode) afterCut(dice *rand.Rand) []byte {
	const sector = 512
	if dice == nil || n.clean == len(n.cached) {
		return n.written
	}
	data := n.flushed()
	switch dice.IntN(4) {
	case 0:
		data = data[:n.clean+dice.IntN(len(data)-n.clean)]
	case 1, 2:
		for at := n.clean &^ (sector - 1); at < len(data); at += sector {
			if dice.IntN(3) == 0 {
				clear(data[max(at, n.clean):min(at+sector, len(data))])
			}
		}
	}
	return data
}

// flushed returns what the medium would have after a sync.
func (n *inode) flushed() []byte {
	return slices.Concat(n.written, make([]byte, n.clean-len(n.written)), n.cached[n.clean:])
}

// Folder opens the disk, for one process.
func (d *Disk) Folder() disk.Folder {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &folder{d, d.process}
}

type folder struct {
	d       *Disk
	process int
}

// do runs one operation. work is told if it is to do only what a refused one does.
func (f *folder) do(operation, name string, work func(refused bool) error) error {
	d := f.d
	d.turn.Lock()
	defer d.turn.Unlock()
	d.mu.Lock()
	killed := d.process != f.process
	d.mu.Unlock()
	if killed {
		return ErrInjected
	}
	fault := None
	if d.Before != nil {
		fault = d.Before(operation, name)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	err := work(fault == Refused)
	if fault == None {
		return err
	}
	return ErrInjected
}

// whole is do for an operation that does nothing when it is refused.
func (f *folder) whole(operation, name string, work func() error) error {
	return f.do(operation, name, func(refused bool) error {
		if refused {
			return nil
		}
		return work()
	})
}

func (d *Disk) change(change func(map[string]*inode)) {
	change(d.names)
	d.changes = append(d.changes, change)
}

// opened counts a file as open, unless there is an error.
func (f *folder) opened(name string, n *inode, err error) (disk.File, error) {
	if err != nil {
		return nil, err
	}
	f.d.mu.Lock()
	defer f.d.mu.Unlock()
	f.d.open++
	return &file{folder: f, name: name, inode: n}, nil
}

func (f *folder) Open(name string) (disk.File, error) {
	var n *inode
	err := f.whole("open", name, func() error {
		if n = f.d.names[name]; n == nil {
			return fs.ErrNotExist
		}
		return nil
	})
	return f.opened(name, n, err)
}

func (f *folder) Create(name string) (disk.File, error) {
	n := new(inode)
	err := f.whole("create", name, func() error {
		f.d.change(func(names map[string]*inode) { names[name] = n })
		return nil
	})
	return f.opened(name, n, err)
}

func (f *folder) Rename(from, to string) error {
	return f.whole("rename", to, func() error {
		n := f.d.names[from]
		if n == nil {
			return fs.ErrNotExist
		}
		f.d.change(func(names map[string]*inode) {
			delete(names, from)
			names[to] = n
		})
		return nil
	})
}

func (f *folder) Remove(name string) error {
	return f.whole("remove", name, func() error {
		if f.d.names[name] == nil {
			return fs.ErrNotExist
		}
		f.d.change(func(names map[string]*inode) { delete(names, name) })
		return nil
	})
}

func (f *folder) List() (names []string, err error) {
	err = f.whole("list", ".", func() error {
		names = slices.Sorted(maps.Keys(f.d.names))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return names, nil
}

func (f *folder) Sync() error {
	return f.whole("sync", ".", func() error {
		f.d.synced, f.d.changes = maps.Clone(f.d.names), nil
		return nil
	})
}

func (f *folder) Free() (bytes, files int64, err error) { return 1 << 40, 1 << 20, nil }

func (f *folder) Check() error { return nil }

func (f *folder) Close() error { return nil }

type file struct {
	folder *folder
	name   string
	*inode
	closed bool
}

func (f *file) ReadAt(b []byte, at int64) (n int, err error) {
	err = f.folder.whole("read", f.name, func() error {
		if f.closed {
			return fs.ErrClosed
		}
		if n = copy(b, f.cached[min(int(at), len(f.cached)):]); n < len(b) {
			return io.EOF
		}
		return nil
	})
	if errors.Is(err, ErrInjected) {
		n = 0
	}
	return n, err
}

func (f *file) Append(data []byte) error {
	return f.folder.do("append", f.name, func(refused bool) error {
		if refused {
			data = data[:len(data)/2]
		}
		f.cached = append(f.cached, data...)
		return nil
	})
}

func (f *file) Sync() error {
	return f.folder.do("sync", f.name, func(refused bool) error {
		if !refused {
			f.written = f.flushed()
		}
		f.clean = len(f.cached)
		return nil
	})
}

func (f *file) Size() (int64, error) {
	f.folder.d.mu.Lock()
	defer f.folder.d.mu.Unlock()
	return int64(len(f.cached)), nil
}

func (f *file) Close() error {
	d := f.folder.d
	d.mu.Lock()
	defer d.mu.Unlock()
	if !f.closed && d.process == f.folder.process {
		d.open--
	}
	f.closed = true
	return nil
}
