PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE course (puzzle BLOB NOT NULL, uptime_since INTEGER NOT NULL DEFAULT 0) STRICT;
INSERT INTO course VALUES(X'a46e4404d7a8dfbf7547b4d87486afba9b88ae35a067d286f43b6ce2b11c56b2',0);
CREATE TABLE IF NOT EXISTS "arrivals" (
    id INTEGER PRIMARY KEY,
    submission INTEGER NOT NULL REFERENCES submissions,
    received INTEGER NOT NULL,
    squarings INTEGER NOT NULL,
    proof TEXT
) STRICT;
INSERT INTO arrivals VALUES(1,1,1798377952013,0,NULL);
INSERT INTO arrivals VALUES(2,2,1798377952312,0,NULL);
INSERT INTO arrivals VALUES(3,3,1798377960069,0,NULL);
CREATE TABLE tokens (author TEXT PRIMARY KEY, sha256 BLOB NOT NULL UNIQUE, revoked INTEGER NOT NULL DEFAULT 0) STRICT;
CREATE TABLE IF NOT EXISTS "submissions" (
    id INTEGER PRIMARY KEY,
    student TEXT NOT NULL,
    author TEXT NOT NULL,
    sha256 BLOB NOT NULL,
    file TEXT NOT NULL,
    -- Both are null until the document has arrived.
    size INTEGER,
    file_received INTEGER,
    -- Grows with each upload, and so says which version was sent last.
    sent INTEGER NOT NULL,
    -- 1 for an empty file, 2 for a proof, 3 for a receipt and 4 for a puzzle.
    wrong_file INTEGER,
    UNIQUE (student, author, sha256)
) STRICT;
INSERT INTO submissions VALUES(1,'1','Zoë Li',X'560bcd6d090fda5c36122c46ea05830ec117c7bd2dfb999ffc725df68cbf1f80','b.txt',7,1798377952013,3,NULL);
INSERT INTO submissions VALUES(2,'1','Zoë Li',X'0abbdf01bf26e333bcbcf368e842295a220084f363cb3d7dbbae278b71a6788d','a.txt',7,1798377952312,2,NULL);
INSERT INTO submissions VALUES(3,'3','Wei Zhang',X'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855','e.txt',0,1798377960069,4,1);
CREATE TABLE adjustments (
    student TEXT NOT NULL,
    author TEXT NOT NULL,
    deadline TEXT,
    max_late_seconds INTEGER,
    rate INTEGER
) STRICT;
INSERT INTO adjustments VALUES('3','Wei Zhang',NULL,345600,500);
CREATE TABLE members (student TEXT NOT NULL, author TEXT NOT NULL, team TEXT NOT NULL) STRICT;
INSERT INTO members VALUES('2','Wei Zhang','Team A');
INSERT INTO members VALUES('1','Zoë Li','Team A');
CREATE TABLE uptime (id INTEGER PRIMARY KEY, since INTEGER NOT NULL, until INTEGER NOT NULL) STRICT;
INSERT INTO uptime VALUES(1,1798377951806,1798377960069);
CREATE INDEX stamps_by_submission ON "arrivals" (submission);
CREATE INDEX submissions_by_order ON submissions (sent);
COMMIT;
PRAGMA user_version = 2;
