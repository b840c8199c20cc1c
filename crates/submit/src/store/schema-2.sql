-- From version 1 to version 2. `student` is an id of the roster, or empty for someone who is known
-- by name alone.
CREATE TABLE new_submissions (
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
INSERT INTO new_submissions
    SELECT id, '', author, sha256, file, size, file_received, id, iif(size = 0, 1, NULL)
    FROM submissions;
DROP TABLE submissions;
ALTER TABLE new_submissions RENAME TO submissions;
CREATE INDEX submissions_by_order ON submissions (sent);

ALTER TABLE stamps RENAME TO arrivals;

-- Changes to the puzzle's terms. An empty student and author stand for everyone.
CREATE TABLE adjustments (
    student TEXT NOT NULL,
    author TEXT NOT NULL,
    deadline TEXT,
    max_late_seconds INTEGER,
    rate INTEGER
) STRICT;
INSERT INTO adjustments SELECT '', author, deadline, NULL, NULL FROM deadlines;
DROP TABLE deadlines;

ALTER TABLE tokens ADD COLUMN revoked INTEGER NOT NULL DEFAULT 0;

CREATE TABLE members (student TEXT NOT NULL, author TEXT NOT NULL, team TEXT NOT NULL) STRICT;

-- The periods in which the server ran. Nothing is known of the time before `uptime_since`.
CREATE TABLE uptime (id INTEGER PRIMARY KEY, since INTEGER NOT NULL, until INTEGER NOT NULL) STRICT;
ALTER TABLE course ADD COLUMN uptime_since INTEGER NOT NULL DEFAULT 0;
