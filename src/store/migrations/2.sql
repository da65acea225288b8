-- Every version that a profile file has had. `text` is null where the file was deleted.
CREATE TABLE profile_revisions (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    profile TEXT NOT NULL,
    at INTEGER NOT NULL,
    author TEXT NOT NULL,
    action TEXT NOT NULL,
    broken INTEGER NOT NULL,
    text TEXT
) STRICT;
CREATE INDEX profile_revisions_by_profile ON profile_revisions (profile);

CREATE INDEX spawns_by_job ON spawns (record ->> 'job_id');
CREATE INDEX spawns_by_node ON spawns (record ->> 'node');
