package index

import (
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"path/filepath"
)

// applicationID, "DACS" in ASCII, tells our files from other SQLite files.
const applicationID = 0x44414353

// A format describes one of our files, whose user_version holds its version.
type format struct {
	file, schema, synchronous string
	// upgrades[i] turns version i+1 into the next.
	upgrades []func(*txn)
}

var (
	//go:embed index.sql
	indexSchema string
	//go:embed upgrade.sql
	upgradeScript string

	// A power cut may cost the index its last pass, which is then repeated. An
	// acknowledged registration must survive one.
	indexFormat    = format{"index.sqlite", indexSchema, "NORMAL", []func(*txn){upgrade}}
	registryFormat = format{"registrations.sqlite", registrySchema, "FULL", nil}
)

// upgrade turns an index of format 1 into format 2.
func upgrade(t *txn) {
	t.script(upgradeScript)
}

// open gives a new file its schema, and upgrades an old one in one transaction.
func (f format) open(dir string) (*sql.DB, error) {
	path := filepath.Join(dir, f.file)
	// Large pages make a long scan quicker and smaller. An existing file keeps its own.
	db, err := openSQLite(path, "page_size(16384)", "busy_timeout(30000)", "synchronous("+f.synchronous+")", "journal_size_limit(16777216)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(4)
	current := len(f.upgrades) + 1
	stamp := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, current)
	var version, application, objects int
	err = db.QueryRow(`SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id`).
		Scan(&version, &application, &objects)
	switch {
	case err != nil:
	case objects == 0:
		_, err = db.Exec(fmt.Sprintf("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; %s; %s; COMMIT", f.schema, stamp))
	case application != applicationID || version < 1:
		err = errors.New("not a database of this indexer")
	case version > current:
		err = fmt.Errorf("its format is %d, and this release reads format %d: use a later release", version, current)
	case version < current:
		err = write(uninterrupted, db, func(t *txn) {
			for _, step := range f.upgrades[version-1:] {
				step(t)
			}
			t.script(stamp)
		})
	}
	if err != nil {
		db.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return db, nil
}
