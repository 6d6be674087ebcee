BEGIN TRANSACTION;
CREATE TABLE digests (key TEXT PRIMARY KEY, digest TEXT NOT NULL);
INSERT INTO "digests" VALUES('place','digest');
CREATE TABLE vectors (
    key BLOB PRIMARY KEY, model TEXT NOT NULL, used REAL NOT NULL, checksum INTEGER NOT NULL,
    dtype TEXT NOT NULL, notes TEXT NOT NULL, device TEXT NOT NULL,
    model_seconds REAL NOT NULL, feed_seconds REAL NOT NULL, data BLOB NOT NULL
);
INSERT INTO "vectors" VALUES(X'6B6579','toy/hashes',1.798721777703192234e+09,3185761884,'<f4','no_audio content_0','cpu',0.25,0.5,X'0000C03F000000C0');
CREATE INDEX vectors_by_use ON vectors (used);
COMMIT;
PRAGMA user_version = 1;
