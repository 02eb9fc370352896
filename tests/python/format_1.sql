-- A database as format 1 left it. Never change the schema here. The test fills in the names in braces.
CREATE TABLE files (
  sequence INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, id TEXT NOT NULL, bytes INTEGER NOT NULL,
  created_at INTEGER NOT NULL, UNIQUE (kind, id));
CREATE INDEX files_by_kind ON files (kind, sequence);
CREATE TABLE names (name TEXT PRIMARY KEY, last_version INTEGER NOT NULL);
CREATE TABLE versions (
  name TEXT NOT NULL REFERENCES names, version INTEGER NOT NULL, model TEXT NOT NULL, created_at INTEGER NOT NULL,
  PRIMARY KEY (name, version));
CREATE INDEX versions_by_model ON versions (model);
CREATE TABLE jobs (
  sequence INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, model TEXT NOT NULL, calibration TEXT NOT NULL,
  validation TEXT NOT NULL, config TEXT NOT NULL, name TEXT, idempotency_key TEXT UNIQUE, fingerprint TEXT,
  state TEXT NOT NULL DEFAULT 'queued', stage TEXT, progress REAL NOT NULL DEFAULT 0,
  attempts INTEGER NOT NULL DEFAULT 0, claims INTEGER NOT NULL DEFAULT 0, result TEXT, version INTEGER,
  error_code TEXT, error_detail TEXT, created_at INTEGER NOT NULL, started_at INTEGER, finished_at INTEGER);
CREATE INDEX jobs_by_state ON jobs (state, sequence);
CREATE TABLE tags (tag TEXT NOT NULL, job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE, PRIMARY KEY (tag, job));
CREATE INDEX tags_by_job ON tags (job);
CREATE TABLE reports (job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE, report TEXT NOT NULL);
PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;

INSERT INTO files VALUES
  (1, 'model', '{source}', {model_bytes}, 1000),
  (2, 'dataset', '{data}', {data_bytes}, 1000),
  (3, 'model', '{result}', {model_bytes}, 3000);
INSERT INTO names VALUES ('net', 2);
INSERT INTO versions VALUES ('net', 2, '{result}', 3000);
INSERT INTO jobs VALUES
  (1, '{done}', '{source}', '{data}', '', '{{}}', 'net', NULL, NULL, 'succeeded', 'verify', 1, 1, 1, '{result}', 2,
   NULL, NULL, 1000, 2000, 3000),
  (2, '{running}', '{source}', '', '', '{{}}', NULL, NULL, NULL, 'running', 'emit', 0.5, 1, 1, NULL, NULL,
   NULL, NULL, 1000, 3000, NULL),
  (3, '{queued}', '{source}', '', '', '{{}}', NULL, NULL, NULL, 'queued', NULL, 0, 0, 0, NULL, NULL,
   NULL, NULL, 1000, NULL, NULL);
INSERT INTO tags VALUES ('nightly', 1), ('nightly', 3);
INSERT INTO reports VALUES (1, '{{"warnings":["kept"]}}');
