PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE students (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    sort_name TEXT NOT NULL,
    email TEXT NOT NULL,
    token TEXT UNIQUE,
    enrolled INTEGER NOT NULL
) STRICT;
INSERT INTO students VALUES('1','Zoë Li','Li Zoë','zoe@example.edu','d855e4a032b47909dc81dd7cdac64cc2',1);
INSERT INTO students VALUES('2','Wei Zhang','Zhang Wei','','659c8e0b87ec4a5beeb7d501bba2a8b7',1);
INSERT INTO students VALUES('3','Wei Zhang','Zhang Wei','','48cbc8bcc0453965c4e744efbb727a1f',1);
INSERT INTO students VALUES('4','Ada Lovelace','Lovelace Ada','',NULL,1);
COMMIT;
PRAGMA user_version = 1;
