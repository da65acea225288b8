//! The SQLite database: opening, migrating, and using it from async code.

use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use rusqlite::Connection;
use rusqlite_migration::{M, Migrations};
use tokio::sync::Mutex;

pub const DATABASE: &str = "gpuspawner.db";
/// The folder of the jobs' logs, beside it.
pub const LOGS: &str = "logs";

/// Released migrations never change: add a new one.
const MIGRATIONS: &[M] = &[
    M::up(include_str!("migrations/1.sql")),
    M::up(include_str!("migrations/2.sql")),
    M::up(include_str!("migrations/3.sql")),
];

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}")]
    Database(#[from] rusqlite::Error),
    #[error("a stored record cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error("the service is shutting down")]
    Closed,
}

/// Keeps a second service, or a restore, out of the state folder. `None` if one is there.
pub fn lock(state_dir: &Path) -> anyhow::Result<Option<File>> {
    let opened = crate::keys::private_folder(state_dir).and_then(|()| File::open(state_dir));
    let folder = opened.with_context(|| format!("cannot use {} for state", state_dir.display()))?;
    match folder.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        locked => locked.map(|()| Some(folder)).context("cannot lock the state folder"),
    }
}

pub fn open(state_dir: &Path) -> anyhow::Result<Connection> {
    let path = state_dir.join(DATABASE);
    let opened = || {
        crate::keys::private_folder(state_dir)?;
        // SQLite gives its other files the mode of this one. Closing a file drops this process's
        // locks on it, so one that exists is left alone.
        let _ = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
        prepare(Connection::open(&path)?)
    };
    opened().with_context(|| format!("cannot open {}", path.display()))
}

pub fn prepare(mut connection: Connection) -> anyhow::Result<Connection> {
    connection.execute_batch(
        "PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON;",
    )?;
    connection.set_transaction_behavior(rusqlite::TransactionBehavior::Immediate);
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version as usize > MIGRATIONS.len() {
        bail!("a newer gpuspawner wrote it (format {version}); upgrade this one");
    }
    let migrations = Migrations::from_slice(MIGRATIONS);
    // Another process may have got there first, between the check and the change.
    migrations.to_latest(&mut connection).or_else(|_| migrations.to_latest(&mut connection))?;
    Ok(connection)
}

/// A connection that is used off the async threads.
#[derive(Clone)]
pub struct Database(Arc<Mutex<Connection>>);

impl Database {
    pub fn open(state_dir: &Path) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(Mutex::new(open(state_dir)?))))
    }

    pub async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        // Taken first, or a burst of callers would each hold a thread while they wait.
        let connection = self.0.clone().lock_owned().await;
        let done = tokio::task::spawn_blocking(move || work(&connection));
        done.await.map_err(|_| StoreError::Closed)?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_database_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        open(folder.path()).unwrap().pragma_update(None, "user_version", 99).unwrap();
        assert!(format!("{:#}", open(folder.path()).unwrap_err()).contains("a newer gpuspawner"));
    }
}
