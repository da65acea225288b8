//! The SQL for spawns and their events.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, ToSql, params};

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
    id: &str,
) -> Result<Option<T>> {
    let json: Option<String> =
        db.prepare_cached(sql)?.query_row([id], |row| row.get(0)).optional()?;
    Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
}

pub fn get(db: &Connection, id: &str) -> Result<Option<Spawn>> {
    json_where(db, "SELECT record FROM spawns WHERE id = ?", id)
}

pub fn launch(db: &Connection, id: &str) -> Result<Option<Launch>> {
    json_where(db, "SELECT launch FROM launches WHERE spawn = ?", id)
}

pub fn has_had_job(db: &Connection, user: &str) -> Result<bool> {
    Ok(db.prepare_cached("SELECT 1 FROM spawns WHERE user = ?")?.exists([user])?)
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
    let (index, live) = match filter.live_only {
        true => ("INDEXED BY spawns_unsettled", " AND NOT settled AND state != 'ended'"),
        false => ("", ""),
    };
    let mut query = db.prepare_cached(&format!(
        "SELECT number, record FROM spawns {index} WHERE number < ?{conditions}{live}
         ORDER BY number DESC LIMIT ?"
    ))?;
    let (cursor, one_more) = (filter.cursor.unwrap_or(i64::MAX), filter.limit + 1);
    let mut values: Vec<&dyn ToSql> = vec![&cursor];
    values.extend(wanted.iter().map(|(_, value)| value as &dyn ToSql));
    values.push(&one_more);
    let rows = query.query_map(&*values, |row| Ok((row.get(0)?, row.get(1)?)))?;
    let mut rows: Vec<(i64, String)> = rows.collect::<rusqlite::Result<_>>()?;
    let more = rows.len() > filter.limit as usize;
    rows.truncate(filter.limit as usize);
    let spawns = rows.iter().map(|(_, record)| Ok(serde_json::from_str(record)?));
    let next = rows.last().filter(|_| more).map(|(number, _)| *number);
    Ok(Page { spawns: spawns.collect::<Result<_>>()?, next })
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
