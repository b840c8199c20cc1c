-- Only facts are stored, never verdicts. Times of arrival are milliseconds since 1970.
CREATE TABLE course (puzzle BLOB NOT NULL) STRICT;

CREATE TABLE submissions (
    id INTEGER PRIMARY KEY,
    author TEXT NOT NULL,
    sha256 BLOB NOT NULL,
    file TEXT NOT NULL,
    -- Both are null until the document has arrived.
    size INTEGER,
    file_received INTEGER,
    UNIQUE (author, sha256)
) STRICT;

-- Each arrival that proved an earlier time than those before it.
CREATE TABLE stamps (
    id INTEGER PRIMARY KEY,
    submission INTEGER NOT NULL REFERENCES submissions,
    received INTEGER NOT NULL,
    squarings INTEGER NOT NULL,
    proof TEXT
) STRICT;
CREATE INDEX stamps_by_submission ON stamps (submission);

-- The empty name stands for everyone.
CREATE TABLE deadlines (author TEXT PRIMARY KEY, deadline TEXT NOT NULL) STRICT;

CREATE TABLE tokens (author TEXT PRIMARY KEY, sha256 BLOB NOT NULL UNIQUE) STRICT;

PRAGMA user_version = 1;
