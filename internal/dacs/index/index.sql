-- The index, format 2. Times are Unix milliseconds; owners and program names
-- are in canonical form.

CREATE TABLE state (
	cursor             INTEGER NOT NULL DEFAULT 0,  -- the highest transaction scanned
	chain_tip          INTEGER,                     -- as the last completed pass saw it
	cursor_advanced_at INTEGER,
	behind             INTEGER NOT NULL DEFAULT 0,  -- the last pass stopped at its limit
	scan_version       INTEGER NOT NULL DEFAULT 10, -- upstream's numbering
	replay_cursor      INTEGER,                     -- null unless a replay is under way
	seen               INTEGER NOT NULL DEFAULT 0,  -- the last value of artifacts.seen
	generation         INTEGER NOT NULL DEFAULT 0,  -- of the catalog
	generated_at       INTEGER NOT NULL DEFAULT 0,
	imported           TEXT NOT NULL DEFAULT '',    -- the digest of the imported file
	migrating          INTEGER NOT NULL DEFAULT 0,
	tip_since          INTEGER NOT NULL DEFAULT 0,  -- when a pass first saw chain_tip
	other_chain        INTEGER NOT NULL DEFAULT 0,  -- the last walk that could tell met another chain
	paused_until       INTEGER NOT NULL DEFAULT 0,  -- by the node's quota
	witness            TEXT NOT NULL DEFAULT ''     -- the locator that tells a program's outage from the node's
);
INSERT INTO state DEFAULT VALUES;

-- The fingerprint of each transaction that the cursor has passed.
CREATE TABLE transactions (id INTEGER PRIMARY KEY, fingerprint INTEGER NOT NULL);

-- Mentioned locators that a pass had to leave unread, in the order of reading.
CREATE TABLE owed (position INTEGER PRIMARY KEY, locator TEXT NOT NULL);

-- The node's last word on each program that the catalog needs or may need. The
-- code is empty if the read succeeded, and an outage if there has been no word.
CREATE TABLE held (
	locator TEXT PRIMARY KEY, code TEXT NOT NULL, doubted INTEGER NOT NULL DEFAULT 0,
	owner TEXT NOT NULL, name TEXT NOT NULL, content_hash TEXT NOT NULL, data BLOB
);
CREATE INDEX held_unanswered ON held (locator) WHERE code IN ('STORAGE_RPC_UNAVAILABLE', 'STORAGE_INVALID_RESPONSE', 'STORAGE_RATE_LIMITED');

-- The programs from which the catalog was built, each with the generation at
-- which it was last audited or first needed.
CREATE TABLE cited (locator TEXT PRIMARY KEY, turn INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX cited_by_turn ON cited (turn, locator);

-- One row for each locator that the chain has mentioned. The columns up to
-- "seen" describe the program, while the node serves one, and the rest its retries.
CREATE TABLE artifacts (
	locator         TEXT PRIMARY KEY,
	kind            TEXT NOT NULL DEFAULT 'unknown',
	profile         TEXT NOT NULL DEFAULT 'unknown',
	owner           TEXT,
	name            TEXT,
	content_hash    TEXT,
	job_id          TEXT,    -- of a bundle
	role            TEXT,    -- of a bundle: buyer or seller
	seen            INTEGER, -- the order of discovery
	observed_at     INTEGER NOT NULL,
	status          TEXT NOT NULL, -- observed, retry or dead-letter
	error_code      TEXT,
	retry_count     INTEGER NOT NULL DEFAULT 0,
	rejection_count INTEGER NOT NULL DEFAULT 0,
	next_retry_at   INTEGER,
	deferred_at     INTEGER
) WITHOUT ROWID;
CREATE INDEX artifacts_listings ON artifacts (seen, locator, owner) WHERE kind = 'listing';
CREATE INDEX artifacts_copies ON artifacts (role, owner, job_id, locator) WHERE role IS NOT NULL;
CREATE INDEX artifacts_by_content ON artifacts (owner, content_hash, locator) WHERE kind = 'other';
CREATE INDEX artifacts_transient ON artifacts (next_retry_at, locator) WHERE status = 'retry' AND rejection_count = 0;
CREATE INDEX artifacts_scheduled ON artifacts (next_retry_at, locator) WHERE rejection_count > 0 AND deferred_at IS NULL;
CREATE INDEX artifacts_waiting ON artifacts (deferred_at, locator) WHERE deferred_at IS NOT NULL;

-- Where each name is. An empty locator is a duplicate that an older index knew
-- of, and stands until the replay has found what is there.
CREATE TABLE programs (
	owner TEXT NOT NULL, name TEXT NOT NULL, locator TEXT NOT NULL,
	PRIMARY KEY (owner, name, locator)
) WITHOUT ROWID;

CREATE TABLE revocation_candidates (
	listing_hash TEXT NOT NULL,
	locator      TEXT NOT NULL,
	owner        TEXT NOT NULL,
	value_hash   TEXT NOT NULL, -- of the whole value, signature included
	seq          INTEGER NOT NULL,
	state        TEXT NOT NULL, -- pending, rejected or verified
	PRIMARY KEY (listing_hash, locator)
) WITHOUT ROWID;
CREATE INDEX candidates_seq ON revocation_candidates (seq);
CREATE INDEX candidates_pending ON revocation_candidates (listing_hash, seq) WHERE state = 'pending';
CREATE INDEX candidates_pending_by_owner ON revocation_candidates (listing_hash, owner, seq) WHERE state = 'pending';

-- Verified revocations. No row is ever deleted.
CREATE TABLE revocations (
	listing_hash TEXT PRIMARY KEY, locator TEXT NOT NULL, marker_hash TEXT NOT NULL
) WITHOUT ROWID;

-- What verified markers said, for buyers to read.
CREATE TABLE marker_notes (marker_hash TEXT PRIMARY KEY, revoked_at REAL, reason TEXT NOT NULL) WITHOUT ROWID;

-- An imported queue, until the migration moves it into revocation_candidates.
CREATE TABLE imported_candidates (position INTEGER PRIMARY KEY, listing_hash TEXT NOT NULL, locator TEXT NOT NULL);

-- The origin of a binding or a mark is 'chain', 'registration', or 'unknown' for
-- one from an older index. Each build takes those of registrations anew.
CREATE TABLE bindings (
	job_id TEXT NOT NULL, role TEXT NOT NULL, signer TEXT NOT NULL,
	bundle_hash TEXT NOT NULL, locator TEXT NOT NULL, content_hash TEXT NOT NULL,
	json TEXT NOT NULL, origin TEXT NOT NULL DEFAULT 'unknown',
	PRIMARY KEY (job_id, role, signer, bundle_hash, locator, content_hash)
);
CREATE TABLE binding_overflow (
	job_id TEXT NOT NULL, role TEXT NOT NULL, signer TEXT NOT NULL, origin TEXT NOT NULL DEFAULT 'unknown',
	PRIMARY KEY (job_id, role, signer)
) WITHOUT ROWID;
CREATE INDEX bindings_registered ON bindings (origin) WHERE origin = 'registration';
CREATE INDEX overflow_registered ON binding_overflow (origin) WHERE origin = 'registration';

-- Scanned deals, as the last pass derived them. An empty seller is unknown.
CREATE TABLE deals (
	job_id TEXT NOT NULL, buyer TEXT NOT NULL, seller TEXT NOT NULL, rail TEXT NOT NULL,
	buyer_ref TEXT NOT NULL, seller_ref TEXT NOT NULL,
	PRIMARY KEY (job_id, buyer)
);
CREATE INDEX deals_by_buyer_ref ON deals (buyer_ref);
CREATE INDEX deals_by_seller_ref ON deals (seller_ref);

-- The catalog. A pass writes the next generation beside the last, which it
-- consults for a program that the node has yet to serve, and deletes the last before it commits.
CREATE TABLE catalog_sellers (
	position INTEGER PRIMARY KEY, claim TEXT NOT NULL UNIQUE, display_name TEXT NOT NULL,
	discovered INTEGER NOT NULL, owner_registered INTEGER NOT NULL
);
CREATE TABLE catalog_listings (
	generation INTEGER NOT NULL, position INTEGER NOT NULL, record TEXT NOT NULL, locator TEXT NOT NULL,
	signer TEXT NOT NULL, not_after REAL, json TEXT NOT NULL, identity TEXT NOT NULL,
	PRIMARY KEY (generation, locator)
);
CREATE TABLE catalog_deals (
	generation INTEGER NOT NULL, position INTEGER NOT NULL, record TEXT NOT NULL,
	job_id TEXT NOT NULL, buyer TEXT NOT NULL, json TEXT NOT NULL, evidence TEXT NOT NULL,
	buyer_ref TEXT NOT NULL, seller_ref TEXT NOT NULL,
	trusted INTEGER NOT NULL, -- to name its parties; anyone can declare a deal that is not
	PRIMARY KEY (generation, position)
);
CREATE INDEX catalog_deals_by_job ON catalog_deals (job_id, buyer, record);
CREATE INDEX trusted_deals_by_job ON catalog_deals (job_id, buyer, trusted) WHERE trusted = 1;
CREATE INDEX trusted_deals_by_buyer_ref ON catalog_deals (buyer_ref) WHERE trusted = 1;
CREATE INDEX trusted_deals_by_seller_ref ON catalog_deals (seller_ref) WHERE trusted = 1;

CREATE TABLE dead_letters (
	locator TEXT PRIMARY KEY, kind TEXT NOT NULL, error_code TEXT NOT NULL,
	attempts INTEGER NOT NULL, first_seen_at INTEGER NOT NULL, last_seen_at INTEGER NOT NULL,
	died_at INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX dead_letters_recent ON dead_letters (last_seen_at DESC, locator);
CREATE INDEX dead_letters_newest ON dead_letters (died_at DESC, locator);
CREATE INDEX dead_letters_by_turn ON dead_letters (last_seen_at, locator);
CREATE INDEX dead_letters_by_code ON dead_letters (error_code);

CREATE TABLE artifact_failure_history (
	locator TEXT PRIMARY KEY,
	first_seen_at INTEGER NOT NULL, last_seen_at INTEGER NOT NULL, observations INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX failure_history_recent ON artifact_failure_history (last_seen_at, locator);

CREATE TABLE listing_rejections (
	locator TEXT NOT NULL, registration_claim TEXT NOT NULL, reason_code TEXT NOT NULL,
	occurrences INTEGER NOT NULL, first_seen_at INTEGER NOT NULL, last_seen_at INTEGER NOT NULL,
	detail TEXT NOT NULL DEFAULT '', -- the rule that an invalid listing breaks
	PRIMARY KEY (locator, registration_claim)
) WITHOUT ROWID;
CREATE INDEX rejections_by_claim ON listing_rejections (registration_claim, locator);

CREATE TABLE scan_runs (
	id INTEGER PRIMARY KEY, started_at INTEGER NOT NULL, finished_at INTEGER,
	from_tx INTEGER NOT NULL, to_tx INTEGER, chain_tip INTEGER,
	txs_scanned INTEGER NOT NULL DEFAULT 0, artifacts_observed INTEGER NOT NULL DEFAULT 0, rejected INTEGER NOT NULL DEFAULT 0,
	omitted_sellers INTEGER NOT NULL DEFAULT 0, omitted_bindings INTEGER NOT NULL DEFAULT 0, omitted_deals INTEGER NOT NULL DEFAULT 0,
	status TEXT NOT NULL, -- running, complete or failed
	error TEXT,
	cause TEXT NOT NULL DEFAULT '' -- of a failure, as visitors may see it
);
