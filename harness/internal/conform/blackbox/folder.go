package blackbox

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"
)

// What a check does to a relay's data folder.

// sizes returns the size of each regular file in a folder, by its path.
func sizes(folder string) map[string]int64 {
	all := map[string]int64{}
	_ = filepath.WalkDir(folder, func(path string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			if info, err := e.Info(); err == nil { // A running relay may have removed it.
				all[path] = info.Size()
			}
		}
		return nil
	})
	return all
}

// backup copies the folder. If the relay is running, the copy is a snapshot, as
// a file system would take it: the same as if the relay had been killed then.
func (r *relay) backup() (copied string) {
	r.t.note("copy the data folder")
	parent, err := os.MkdirTemp(filepath.Dir(r.data), "backup")
	r.t.must(err)
	copied = filepath.Join(parent, "data")
	snapshot := func() {
		// A signal takes a moment to stop a process, and none does on Windows.
		for range 5 {
			before := sizes(r.data)
			err = errors.Join(os.RemoveAll(copied), copyFolder(copied, r.data))
			if err == nil && maps.Equal(before, sizes(r.data)) {
				return
			}
			err = errors.Join(errors.New("the folder changed while it was copied"), err)
		}
	}
	if r.process == nil {
		snapshot()
	} else {
		r.process.Frozen(func() {
			time.Sleep(100 * time.Millisecond)
			snapshot()
		})
	}
	r.t.must(err)
	return copied
}

// restore puts a copy in the place of a stopped relay's folder.
func (r *relay) restore(copied string) {
	r.t.note("put the copy in the folder's place")
	r.t.must(errors.Join(os.RemoveAll(r.data), copyFolder(r.data, copied)))
}

func (r *relay) wipe() {
	r.t.note("empty the data folder")
	r.t.must(errors.Join(os.RemoveAll(r.data), os.Mkdir(r.data, 0o700)))
}

// copyFolder, unlike [os.CopyFS], keeps holes and passes over sockets.
func copyFolder(to, from string) error {
	return filepath.WalkDir(from, func(path string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, _ := filepath.Rel(from, path) // It lies below.
		switch target := filepath.Join(to, name); {
		case e.IsDir():
			return os.Mkdir(target, 0o700)
		case e.Type().IsRegular():
			return copyFile(target, path)
		case e.Type() == fs.ModeSymlink:
			link, err := os.Readlink(path)
			return errors.Join(err, os.Symlink(link, target))
		}
		return nil
	})
}

func copyFile(to, from string) error {
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	size, err := eachBlock(from, 0, func(offset int64, block []byte) error {
		_, err := out.WriteAt(block, offset)
		return err
	})
	return errors.Join(err, out.Truncate(size), out.Close())
}

var zeros [1 << 20]byte

// eachBlock gives use the parts of a file that are not all zeros, each with
// overlap bytes of the next, and returns the file's size.
func eachBlock(path string, overlap int, use func(offset int64, block []byte) error) (size int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	block := make([]byte, len(zeros))
	for offset := int64(0); ; offset += int64(len(block) - overlap) {
		n, err := f.ReadAt(block, offset)
		if !bytes.Equal(block[:n], zeros[:n]) {
			if err := use(offset, block[:n]); err != nil {
				return 0, err
			}
		}
		if err == io.EOF {
			return offset + int64(n), nil
		} else if err != nil {
			return 0, err
		}
	}
}
