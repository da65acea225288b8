-- Points for a spawn's plot: means over its cards, and over the time since the point before.
CREATE TABLE usage_points (
    spawn TEXT NOT NULL REFERENCES spawns (id) ON DELETE CASCADE,
    at INTEGER NOT NULL,
    percent REAL,
    memory_mb REAL,
    PRIMARY KEY (spawn, at)
) STRICT, WITHOUT ROWID;

-- GPU-seconds. `measure` is held, measured, used, or idle-N for what a limit of N seconds would free.
CREATE TABLE usage_totals (
    day TEXT NOT NULL,
    profile TEXT NOT NULL,
    measure TEXT NOT NULL,
    seconds REAL NOT NULL,
    PRIMARY KEY (day, profile, measure)
) STRICT, WITHOUT ROWID;
