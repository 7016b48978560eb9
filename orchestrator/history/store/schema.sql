-- Version 1 of the history store. It is released: change it only with a new version and a migration.

-- A matrix file in a repository. Shallow clones and plain folders know no first commit, and go by their marks.
CREATE TABLE projects (id INTEGER PRIMARY KEY, file TEXT NOT NULL, first_commit TEXT);
CREATE TABLE marks (
    mark TEXT NOT NULL,
    project INTEGER NOT NULL REFERENCES projects,
    -- 1 if it names only a folder, in which a repository lay that has better marks.
    weak INTEGER NOT NULL,
    PRIMARY KEY (mark, project)
) WITHOUT ROWID;

CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    project INTEGER NOT NULL REFERENCES projects,
    name TEXT NOT NULL,
    started REAL NOT NULL,
    commit_hash TEXT,
    branch TEXT,
    dirty INTEGER NOT NULL,
    -- As JSON, the arguments that may change which tests run, or how.
    args TEXT NOT NULL
);
CREATE INDEX runs_by_commit ON runs (commit_hash);

-- What many results share is kept once.
CREATE TABLE cells (id INTEGER PRIMARY KEY, name TEXT NOT NULL, suite TEXT NOT NULL, hardware TEXT NOT NULL,
    UNIQUE (name, suite, hardware));
-- `twin` counts the tests before it in its cell that have the same name.
CREATE TABLE tests (id INTEGER PRIMARY KEY, name TEXT NOT NULL, twin INTEGER NOT NULL, UNIQUE (name, twin));
-- zlib of a little-endian number, in which bit N stands for the test with id N.
CREATE TABLE test_sets (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, bits BLOB NOT NULL);
-- A JSON object of names and versions.
CREATE TABLE package_sets (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, versions TEXT NOT NULL);
-- Where an attempt ran. `gpus` is a JSON array of ids.
CREATE TABLE places (id INTEGER PRIMARY KEY, host TEXT NOT NULL, gpus TEXT NOT NULL, UNIQUE (host, gpus));
-- `statement` is the line of code that failed.
CREATE TABLE errors (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, message TEXT NOT NULL, file TEXT NOT NULL,
    statement TEXT NOT NULL);

-- One run's result for a cell, or for a chunk of it. A test in `ran` that has no row in `outcomes` passed.
CREATE TABLE results (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs,
    cell INTEGER NOT NULL REFERENCES cells,
    -- Such as '2/8', or empty.
    chunk TEXT NOT NULL,
    -- As JSON, what limited it to some of its tests, beside the run's `args`.
    narrowed_to TEXT NOT NULL,
    -- The run's, repeated here for the index.
    started REAL NOT NULL,
    status TEXT NOT NULL,
    cause TEXT,
    reason TEXT,
    -- Equal for results that were given the same files.
    source TEXT NOT NULL,
    packages INTEGER NOT NULL REFERENCES package_sets,
    -- How often the cell ran: more than 1 under --repeat, and 0 for a cached pass.
    repeats INTEGER NOT NULL,
    -- How long the cell takes, if this result tells.
    seconds REAL,
    gpu_seconds REAL NOT NULL,
    -- Of the last attempt.
    place INTEGER REFERENCES places,
    ran INTEGER NOT NULL REFERENCES test_sets,
    skipped INTEGER NOT NULL REFERENCES test_sets,
    UNIQUE (run, cell, chunk, narrowed_to)
);
CREATE INDEX results_by_cell ON results (cell, started);

CREATE TABLE attempts (
    result INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    number INTEGER NOT NULL,
    started REAL NOT NULL,
    place INTEGER NOT NULL REFERENCES places,
    exit_code INTEGER,
    cause TEXT,
    evidence TEXT,
    PRIMARY KEY (result, number)
) WITHOUT ROWID;
CREATE INDEX device_faults ON attempts (started) WHERE cause = 'device';

-- For a test that failed at least once in a result: each of its tries, with a row for each error, or one for a pass.
CREATE TABLE outcomes (
    result INTEGER NOT NULL REFERENCES results ON DELETE CASCADE,
    test INTEGER NOT NULL REFERENCES tests,
    -- The test's, in the end: the same in each of its rows.
    status TEXT NOT NULL,
    try INTEGER NOT NULL,
    place INTEGER REFERENCES places,
    error INTEGER REFERENCES errors
);
CREATE INDEX outcomes_by_result ON outcomes (result, test);

-- zlib of the seconds of the tests in `ran`, in the order of their ids, as little-endian 16-bit floats.
CREATE TABLE test_times (result INTEGER PRIMARY KEY REFERENCES results ON DELETE CASCADE, seconds BLOB NOT NULL);

-- What stays with one checkout, by the path of its matrix file. Imports never touch it.
CREATE TABLE checkouts (
    path BLOB PRIMARY KEY,
    last_results BLOB,
    -- A JSON array of cell ids.
    failed TEXT NOT NULL,
    -- A JSON object of seconds by cell id, taken over from a release that had no store.
    durations TEXT NOT NULL
) WITHOUT ROWID;
