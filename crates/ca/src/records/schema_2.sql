-- Version 2 adds what an issuer needs.

CREATE TABLE invitations (
    id       BLOB PRIMARY KEY,   -- the SHA-256 of the token's secret
    terms    TEXT NOT NULL,      -- what the host is granted, in JSON
    expires  INTEGER NOT NULL,   -- in Unix seconds
    used_by  TEXT                -- the fingerprint of the key that redeemed it, in hex
) STRICT, WITHOUT ROWID;

-- The hosts that renew by themselves.
CREATE TABLE check_ins (
    key     TEXT PRIMARY KEY,
    at      INTEGER NOT NULL,    -- the last contact, in Unix seconds
    policy  TEXT                 -- the number of the site policy that the host had then
) STRICT, WITHOUT ROWID;
