//! The SQL for spawns and their events.

use std::collections::HashMap;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Statement, ToSql, params};

use super::tunnels::Owner;
use super::{Launch, Spawn, State};
use crate::store::StoreError;

type Result<T> = std::result::Result<T, StoreError>;

/// Commits `spawn`, with an event if clients can see a difference from `before`.
pub fn save(
    db: &mut Connection,
    before: Option<&Spawn>,
    spawn: &mut Spawn,
    launch: Option<&Launch>,
) -> Result<()> {
    let now = Timestamp::now();
    if spawn.node.is_some() || spawn.launcher.is_some() {
        spawn.started_at.get_or_insert(now);
    }
    let transaction = db.transaction()?;
    let run = |sql: &str, values: &[&dyn ToSql]| transaction.prepare_cached(sql)?.execute(values);
    if before.is_none_or(|old| (old.state, &old.message) != (spawn.state, &spawn.message)) {
        run(
            "INSERT INTO events (spawn, at, state, message) VALUES (?, ?, ?, ?)",
            params![spawn.id, now.as_millisecond(), spawn.state.as_str(), spawn.message],
        )?;
        spawn.revision = transaction.last_insert_rowid();
        // Days in the queue can reword its message without end.
        run(
            "DELETE FROM events WHERE revision IN (
                 SELECT revision FROM events WHERE spawn = ? AND state = ? ORDER BY revision DESC LIMIT 1 OFFSET 20)",
            params![spawn.id, spawn.state.as_str()],
        )?;
    }
    if spawn.state == State::Ended {
        spawn.ended_at.get_or_insert(now);
        run("DELETE FROM launches WHERE spawn = ?", params![spawn.id])?;
    }
    let (plan, record) = (&spawn.plan, serde_json::to_string(spawn)?);
    let (state, settled) = (spawn.state.as_str(), spawn.is_settled());
    match before {
        None => run(
            "INSERT INTO spawns VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            params![spawn.id, plan.client, spawn.user(), plan.profile, state, settled, record],
        ),
        Some(_) => run(
            "UPDATE spawns SET state = ?, settled = ?, record = ? WHERE id = ?",
            params![state, settled, record, spawn.id],
        ),
    }?;
    if let Some(launch) = launch {
        run(
            "REPLACE INTO launches VALUES (?, ?)",
            params![spawn.id, serde_json::to_string(launch)?],
        )?;
    }
    Ok(transaction.commit()?)
}

/// Deleted secrets stay in the write-ahead log until it is emptied. Returns whether it was.
pub fn flush_deleted(db: &Connection) -> bool {
    db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)) == Ok(0)
}

fn json_where<T: serde::de::DeserializeOwned>(
    db: &Connection,
    sql: &str,
    values: impl rusqlite::Params,
) -> Result<Option<T>> {
    let json: Option<String> =
        db.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional()?;
    Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
}

pub fn get(db: &Connection, id: &str) -> Result<Option<Spawn>> {
    json_where(db, "SELECT record FROM spawns WHERE id = ?", [id])
}

pub fn launch(db: &Connection, id: &str) -> Result<Option<Launch>> {
    json_where(db, "SELECT launch FROM launches WHERE spawn = ?", [id])
}

pub fn latest_of(db: &Connection, client: &str, user: &str, server: &str) -> Result<Option<Spawn>> {
    json_where(db,
        "SELECT record FROM (
             SELECT client, record FROM spawns INDEXED BY spawns_by_user WHERE user = ? ORDER BY number DESC LIMIT 100
         ) WHERE client = ? AND record ->> '$.plan.server' = ?",
[user, client, server])
}

pub fn has_had_job(db: &Connection, user: &str) -> Result<bool> {
    Ok(db.prepare_cached("SELECT 1 FROM spawns WHERE user = ?")?.exists([user])?)
}

/// Who last had each port that a tunnel has been offered on.
pub fn tunnel_owners(db: &Connection) -> Result<HashMap<u16, Owner>> {
    let mut query = db.prepare(
        "SELECT record ->> 'port', client, user FROM spawns
         WHERE instr(record, '\"tunnel\":true') AND record ->> '$.plan.tunnel' AND record ->> 'port' NOTNULL ORDER BY number",
    )?;
    let rows = query
        .query_map([], |row| Ok((row.get(0)?, Owner { client: row.get(1)?, user: row.get(2)? })))?;
    Ok(rows.collect::<rusqlite::Result<_>>()?)
}

pub fn unsettled(db: &Connection) -> Result<Vec<Spawn>> {
    let mut query = db.prepare("SELECT record FROM spawns WHERE NOT settled ORDER BY number")?;
    let records = query.query_map([], |row| row.get::<_, String>(0))?;
    records.map(|record| Ok(serde_json::from_str(&record?)?)).collect()
}

#[derive(Debug, Default)]
pub struct Filter {
    pub client: Option<String>,
    pub user: Option<String>,
    pub profile: Option<String>,
    pub state: Option<State>,
    pub live_only: bool,
    /// The `next` of the page before.
    pub cursor: Option<i64>,
    pub limit: u32,
}

impl Filter {
    /// The index to use, and the condition to add.
    fn liveness(&self) -> (&'static str, &'static str) {
        match self.live_only {
            true => ("INDEXED BY spawns_unsettled", " AND NOT settled AND state != 'ended'"),
            false => ("", ""),
        }
    }
}

pub struct Page {
    pub spawns: Vec<Spawn>,
    pub next: Option<i64>,
}

/// Newest first.
pub fn list(db: &Connection, filter: &Filter) -> Result<Page> {
    let state = filter.state.map(State::as_str);
    let wanted = [
        ("client", filter.client.as_deref()),
        ("user", filter.user.as_deref()),
        ("profile", filter.profile.as_deref()),
        ("state", state),
    ];
    let wanted: Vec<_> = wanted.into_iter().filter_map(|(name, v)| Some((name, v?))).collect();
    let conditions: String = wanted.iter().map(|(name, _)| format!(" AND {name} = ?")).collect();
    let (index, live) = filter.liveness();
    let mut query = db.prepare_cached(&format!(
        "SELECT number, record FROM spawns {index} WHERE number < ?{conditions}{live}
         ORDER BY number DESC LIMIT ?"
    ))?;
    let (cursor, one_more) = (filter.cursor.unwrap_or(i64::MAX), filter.limit + 1);
    let mut values: Vec<&dyn ToSql> = vec![&cursor];
    values.extend(wanted.iter().map(|(_, value)| value as &dyn ToSql));
    values.push(&one_more);
    page(&mut query, &values, filter.limit)
}

/// The spawns whose id, user, profile, job or node starts with `text`. Of the filter, only
/// `live_only` and the paging apply.
pub fn search(db: &Connection, text: &str, filter: &Filter) -> Result<Page> {
    let (index, live) = filter.liveness();
    // One query for each index; `+` keeps SQLite from walking the whole table in order instead.
    let each =
        ["id", "user", "profile", "record ->> 'job_id'", "record ->> 'node'"].map(|column| {
            format!(
                "SELECT * FROM (SELECT number FROM spawns {index} WHERE {column} BETWEEN ?1 AND ?2
             AND +number < ?3{live} ORDER BY +number DESC LIMIT ?4)"
            )
        });
    let mut query = db.prepare_cached(&format!(
        "SELECT number, record FROM spawns WHERE number IN ({}) ORDER BY number DESC LIMIT ?4",
        each.join(" UNION ALL ")
    ))?;
    let (last, cursor) = (format!("{text}{}", char::MAX), filter.cursor.unwrap_or(i64::MAX));
    page(&mut query, params![text, last, cursor, filter.limit + 1], filter.limit)
}

/// `query` asks for one row more than `limit`, which tells whether there is a next page.
fn page(query: &mut Statement, values: &[&dyn ToSql], limit: u32) -> Result<Page> {
    let rows = query.query_map(values, |row| Ok((row.get(0)?, row.get(1)?)))?;
    let mut rows: Vec<(i64, String)> = rows.collect::<rusqlite::Result<_>>()?;
    let more = rows.len() > limit as usize;
    rows.truncate(limit as usize);
    let spawns = rows.iter().map(|(_, record)| Ok(serde_json::from_str(record)?));
    let next = rows.last().filter(|_| more).map(|(number, _)| *number);
    Ok(Page { spawns: spawns.collect::<Result<_>>()?, next })
}

/// One change in a spawn's life.
#[derive(serde::Serialize)]
pub struct Step {
    pub at: Timestamp,
    pub state: String,
    pub message: String,
}

pub fn timeline(db: &Connection, id: &str) -> Result<Vec<Step>> {
    let mut query = db.prepare_cached(
        "SELECT at, state, message FROM events WHERE spawn = ? ORDER BY revision",
    )?;
    let steps = query.query_map([id], |row| {
        let at = Timestamp::from_millisecond(row.get(0)?).unwrap_or_default();
        Ok(Step { at, state: row.get(1)?, message: row.get(2)? })
    })?;
    Ok(steps.collect::<rusqlite::Result<_>>()?)
}

pub fn latest_revision(db: &Connection) -> Result<i64> {
    Ok(db.query_row("SELECT ifnull(max(revision), 0) FROM events", [], |row| row.get(0))?)
}

/// Each event's spawn, with the state and message that it had then.
pub fn events_after(db: &Connection, revision: i64) -> Result<Vec<Spawn>> {
    let mut query = db.prepare_cached(
        "SELECT json_set(record, '$.revision', revision, '$.state', events.state, '$.message', message)
         FROM events JOIN spawns ON spawns.id = events.spawn
         WHERE revision > ? ORDER BY revision LIMIT 200",
    )?;
    let records = query.query_map([revision], |row| row.get::<_, String>(0))?;
    records.map(|record| Ok(serde_json::from_str(&record?)?)).collect()
}
