package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/signeddir/signeddir/internal/text/printable"
)

// readFile refuses a file of more than most bytes without reading it all.
func readFile(path string, most int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, most+1))
	if err == nil && int64(len(data)) > most {
		err = fmt.Errorf("it is longer than %d bytes; is this the right file?", most)
	}
	return data, err
}

// inFile names the file in an error, once.
func inFile(kind, path string, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return fmt.Errorf("%s %s: %w", kind, printable.String(path), err)
}
