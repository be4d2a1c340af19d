package store

import (
	"os"
	"time"
)

// openLogs follows the journal and the value log that badger is writing, since
// it does not tell when it starts new ones.
type openLogs struct {
	ids      logIDs
	listedAt time.Time // the folder's modification time when ids were last checked
}

// logIDs only rise.
type logIDs struct{ journal, values uint64 }

// adoptNew syncs the folder if there is a new log in it, which badger does not.
func (l *openLogs) adoptNew(dir string) error {
	info, err := os.Stat(dir)
	if err != nil || info.ModTime().Equal(l.listedAt) {
		return err
	}
	// File times are coarse, so one this fresh could yet cover another change.
	settled := time.Since(info.ModTime()).Abs() > 20*time.Millisecond
	newest, err := newestLogs(dir)
	if err == nil && newest != l.ids {
		err = syncFolder(dir)
	}
	if err != nil {
		return err
	}
	if newest.journal != l.ids.journal {
		cacheInSmallPages(journalPath(dir, newest.journal), memtableBytes)
	}
	if newest.values != l.ids.values {
		cacheInSmallPages(valueLogPath(dir, newest.values), valueLogBytes)
	}
	if l.ids = newest; settled {
		l.listedAt = info.ModTime()
	}
	return nil
}

func newestLogs(dir string) (newest logIDs, err error) {
	f, err := os.Open(dir)
	if err != nil {
		return newest, err
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	for _, name := range names {
		switch id, kind, ok := parseLogName(name); {
		case ok && kind == "mem":
			newest.journal = max(newest.journal, id)
		case ok:
			newest.values = max(newest.values, id)
		}
	}
	return newest, err
}
