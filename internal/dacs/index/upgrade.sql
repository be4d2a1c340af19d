-- Turns format 1 into format 2, whose tables index.sql explains.

ALTER TABLE state ADD tip_since INTEGER NOT NULL DEFAULT 0;
ALTER TABLE state ADD other_chain INTEGER NOT NULL DEFAULT 0;
ALTER TABLE state ADD paused_until INTEGER NOT NULL DEFAULT 0;
ALTER TABLE state ADD witness TEXT NOT NULL DEFAULT '';
ALTER TABLE dead_letters ADD died_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE scan_runs ADD cause TEXT NOT NULL DEFAULT '';
ALTER TABLE bindings ADD origin TEXT NOT NULL DEFAULT 'unknown';
ALTER TABLE binding_overflow ADD origin TEXT NOT NULL DEFAULT 'unknown';
CREATE INDEX dead_letters_newest ON dead_letters (died_at DESC, locator);
CREATE INDEX dead_letters_by_turn ON dead_letters (last_seen_at, locator);
CREATE INDEX dead_letters_by_code ON dead_letters (error_code);
CREATE INDEX bindings_registered ON bindings (origin) WHERE origin = 'registration';
CREATE INDEX overflow_registered ON binding_overflow (origin) WHERE origin = 'registration';

CREATE TABLE transactions (id INTEGER PRIMARY KEY, fingerprint INTEGER NOT NULL);

CREATE TABLE owed (position INTEGER PRIMARY KEY, locator TEXT NOT NULL);

CREATE TABLE held (
	locator TEXT PRIMARY KEY, code TEXT NOT NULL, doubted INTEGER NOT NULL DEFAULT 0,
	owner TEXT NOT NULL, name TEXT NOT NULL, content_hash TEXT NOT NULL, data BLOB
);
CREATE INDEX held_unanswered ON held (locator) WHERE code IN ('STORAGE_RPC_UNAVAILABLE', 'STORAGE_INVALID_RESPONSE', 'STORAGE_RATE_LIMITED');

CREATE TABLE cited (locator TEXT PRIMARY KEY, turn INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX cited_by_turn ON cited (turn, locator);

ALTER TABLE programs RENAME TO old_programs;
CREATE TABLE programs (
	owner TEXT NOT NULL, name TEXT NOT NULL, locator TEXT NOT NULL,
	PRIMARY KEY (owner, name, locator)
) WITHOUT ROWID;
INSERT INTO programs SELECT owner, name, coalesce(locator, '') FROM old_programs
	UNION SELECT owner, name, locator FROM artifacts WHERE owner IS NOT NULL AND name IS NOT NULL;
DROP TABLE old_programs;

CREATE INDEX artifacts_by_content ON artifacts (owner, content_hash, locator) WHERE kind = 'other';
CREATE TABLE marker_notes (marker_hash TEXT PRIMARY KEY, revoked_at REAL, reason TEXT NOT NULL) WITHOUT ROWID;
ALTER TABLE listing_rejections ADD COLUMN detail TEXT NOT NULL DEFAULT '';
CREATE INDEX rejections_by_claim ON listing_rejections (registration_claim, locator);

DELETE FROM dead_letters WHERE locator NOT IN (SELECT locator FROM artifacts WHERE status = 'dead-letter');

-- Format 1 kept errors that may hold a key from the node's URL, and deals that
-- anyone had declared in a seller's name.
UPDATE scan_runs SET error = NULL;
DELETE FROM catalog_deals WHERE json ->> 'sellerFromAgreement' IS NULL AND record IN (SELECT claim FROM catalog_sellers WHERE NOT owner_registered);

-- A faulty node may have made format 1 skip transactions, or mix two chains. So
-- what the catalog rests on is read again, and the chain from its start, while
-- the old catalog is served.
INSERT INTO owed (locator) SELECT locator FROM artifacts WHERE kind IN ('listing', 'bundle') OR name LIKE 'dacs%' ORDER BY seen;
UPDATE state SET replay_cursor = 0 WHERE generation > 0;
