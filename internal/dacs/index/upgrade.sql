-- Turns format 1 into format 2, whose tables index.sql explains.

ALTER TABLE programs RENAME TO old_programs;
CREATE TABLE programs (
	owner TEXT NOT NULL, name TEXT NOT NULL, locator TEXT NOT NULL,
	PRIMARY KEY (owner, name, locator)
) WITHOUT ROWID;
INSERT INTO programs SELECT owner, name, coalesce(locator, '') FROM old_programs
	UNION SELECT owner, name, locator FROM artifacts WHERE owner IS NOT NULL AND name IS NOT NULL;
DROP TABLE old_programs;

-- The chain is read again from its start, while the old catalog is served.
UPDATE state SET replay_cursor = 0 WHERE generation > 0;
