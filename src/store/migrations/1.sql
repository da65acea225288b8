CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER,
    revoked_at INTEGER
) STRICT;

-- `record` is the spawn as JSON; the columns before it are copies to search by.
CREATE TABLE spawns (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    client TEXT NOT NULL,
    user TEXT NOT NULL,
    profile TEXT NOT NULL,
    state TEXT NOT NULL,
    settled INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX spawns_by_client ON spawns (client);
CREATE INDEX spawns_by_user ON spawns (user);
CREATE INDEX spawns_by_profile ON spawns (profile);
CREATE INDEX spawns_by_state ON spawns (state);
CREATE INDEX spawns_unsettled ON spawns (number) WHERE NOT settled;

-- The command and environment, which hold the hub's secrets. Deleted when the spawn ends.
CREATE TABLE launches (
    spawn TEXT PRIMARY KEY REFERENCES spawns (id) ON DELETE CASCADE,
    launch TEXT NOT NULL
) STRICT;

CREATE TABLE events (
    revision INTEGER PRIMARY KEY AUTOINCREMENT,
    spawn TEXT NOT NULL REFERENCES spawns (id) ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
    at INTEGER NOT NULL,
    state TEXT NOT NULL,
    message TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_spawn ON events (spawn);
