-- Version 1 of a CA's records. Whether a key is revoked is in revoked.crl alone.

CREATE TABLE certificates (
    id         INTEGER PRIMARY KEY,
    key        TEXT NOT NULL,    -- the key's fingerprint, in hex
    serial     TEXT NOT NULL,    -- in hex
    name       TEXT NOT NULL,
    mac        TEXT,             -- NULL for a lease key or an intermediate
    not_after  INTEGER NOT NULL, -- in Unix seconds
    der        BLOB NOT NULL,
    UNIQUE (key, serial)
) STRICT;
CREATE INDEX certificates_by_name ON certificates (name);
CREATE INDEX certificates_by_mac ON certificates (mac);

CREATE TABLE addresses (
    address     TEXT NOT NULL,
    certificate INTEGER NOT NULL REFERENCES certificates,
    is_floating INTEGER,         -- NULL if unknown, as for an imported certificate
    PRIMARY KEY (address, certificate)
) STRICT, WITHOUT ROWID;
