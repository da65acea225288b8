//! Holds the unsettled spawns, commits each transition, and says what work is due.
//!
//! It does no I/O but the store's and reads no clock, so tests can step it.

mod pace;
mod plan;
mod requests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tokio::sync::watch;

pub use plan::{Done, Task};
pub use requests::LinkRefusal;

use super::lifecycle::{Event, Memory, Site, Tracked};
use super::{Launch, Spawn, State, table};
use crate::metrics::METRICS;
use crate::store::StoreError;
use pace::Pace;

/// How long the store is left alone after it has failed, or after secrets were deleted from it.
const STORE_PAUSE: Duration = Duration::from_secs(1);
/// How long emptying the write-ahead log waits for readers. Every spawn waits meanwhile.
const FLUSH_PATIENCE_MS: u32 = 50;

struct Entry {
    tracked: Tracked,
    changes: watch::Sender<Arc<Spawn>>,
}

pub struct Reconciler {
    db: Connection,
    site: Site,
    entries: BTreeMap<String, Entry>,
    paces: HashMap<String, Pace>,
    /// The latest event's revision.
    revisions: watch::Sender<i64>,
    /// Since when the write-ahead log has held secrets that were deleted.
    unflushed_since: Option<Instant>,
    /// No timer fires before this.
    timers_from: Instant,
}

impl Reconciler {
    pub fn open(db: Connection, site: Site, now: Instant) -> Result<Self, StoreError> {
        let (spawns, revision) = (table::unsettled(&db)?, table::latest_revision(&db)?);
        let mut reconciler = Self {
            db,
            site,
            entries: BTreeMap::new(),
            paces: HashMap::new(),
            revisions: watch::Sender::new(revision),
            unflushed_since: Some(now),
            timers_from: now,
        };
        for spawn in spawns {
            reconciler.track(Memory::recovered(&spawn, now), spawn, now);
        }
        Ok(reconciler)
    }

    pub fn revisions(&self) -> watch::Receiver<i64> {
        self.revisions.subscribe()
    }

    /// `None` once the spawn is settled.
    pub fn watch(&self, id: &str) -> Option<watch::Receiver<Arc<Spawn>>> {
        Some(self.entries.get(id)?.changes.subscribe())
    }

    pub fn watch_all(&self) -> impl Iterator<Item = watch::Receiver<Arc<Spawn>>> {
        self.entries.values().map(|entry| entry.changes.subscribe())
    }

    pub fn unsettled(&self) -> usize {
        self.entries.len()
    }

    pub fn is_submitting(&self) -> bool {
        self.paces.values().any(|pace| pace.submits > 0)
    }

    fn track(&mut self, memory: Memory, spawn: Spawn, now: Instant) {
        self.paces.entry(spawn.plan.cluster.clone()).or_insert_with(|| Pace::new(now));
        let changes = watch::Sender::new(Arc::new(spawn.clone()));
        self.entries
            .insert(spawn.id.clone(), Entry { tracked: Tracked { spawn, memory }, changes });
    }

    /// Nothing changes, in memory either, unless the change could be stored.
    pub fn apply(&mut self, id: &str, event: Event, now: Instant) -> Result<(), StoreError> {
        self.apply_with(id, event, None, now)
    }

    fn apply_with(
        &mut self,
        id: &str,
        event: Event,
        launch: Option<&Launch>,
        now: Instant,
    ) -> Result<(), StoreError> {
        let Some(entry) = self.entries.get_mut(id) else { return Ok(()) };
        let mut next = entry.tracked.clone();
        next.apply(event, &self.site, now);
        let (before, spawn) = (&entry.tracked.spawn, &mut next.spawn);
        if spawn != before {
            if let Err(error) = table::save(&mut self.db, Some(before), spawn, launch) {
                // A launcher that could not be recorded has not been silent.
                entry.tracked.memory.running_since = None;
                return Err(error);
            }
            entry.changes.send_replace(Arc::new(spawn.clone()));
            count(before, spawn);
            if spawn.revision != before.revision {
                announce(&self.revisions, spawn);
            }
            if spawn.state == State::Ended || launch.is_some() {
                self.unflushed_since.get_or_insert(now);
            }
        }
        if next.spawn.is_settled() {
            self.entries.remove(id);
        } else {
            entry.tracked = next;
        }
        Ok(())
    }

    fn fire_timers(&mut self, now: Instant) {
        if now < self.timers_from {
            return;
        }
        let overdue = self
            .entries
            .iter()
            .filter_map(|(id, entry)| Some((id.clone(), entry.tracked.overdue(&self.site, now)?)));
        for (id, event) in overdue.collect::<Vec<_>>() {
            if !self.try_apply(&id, event, now) {
                self.timers_from = now + STORE_PAUSE;
            }
        }
        if self.unflushed_since.is_some_and(|since| now - since >= STORE_PAUSE) {
            self.unflushed_since = (self.flush_briefly() != Ok(true)).then_some(now);
        }
    }

    /// A backup can read for minutes.
    fn flush_briefly(&self) -> rusqlite::Result<bool> {
        let usual: u32 = self.db.pragma_query_value(None, "busy_timeout", |row| row.get(0))?;
        self.db.pragma_update(None, "busy_timeout", FLUSH_PATIENCE_MS)?;
        let flushed = table::flush_deleted(&self.db);
        self.db.pragma_update(None, "busy_timeout", usual).map(|()| flushed)
    }

    /// For events that will come again if they cannot be stored now.
    fn try_apply(&mut self, id: &str, event: Event, now: Instant) -> bool {
        let applied = self.apply(id, event, now);
        applied
            .map_err(|error| tracing::error!(spawn = id, %error, "cannot record a change"))
            .is_ok()
    }
}

fn announce(revisions: &watch::Sender<i64>, spawn: &Spawn) {
    revisions.send_replace(spawn.revision);
    tracing::info!(
        spawn = spawn.id,
        user = spawn.user(),
        profile = spawn.plan.profile,
        job = spawn.job_id,
        state = spawn.state.as_str(),
        detail = spawn.message,
        "spawn changed"
    );
}

fn count(before: &Spawn, spawn: &Spawn) {
    let labels = || vec![("cluster", spawn.plan.cluster.clone())];
    let since = |time: jiff::Timestamp| jiff::Timestamp::now().duration_since(time).as_secs_f64();
    if before.launcher.is_none() && spawn.launcher.is_some() {
        METRICS.queue_wait.get_or_create(&labels()).observe(since(spawn.created_at));
    }
    match (spawn.state, &spawn.outcome, spawn.started_at) {
        (state, ..) if state == before.state => {}
        (State::Ready, _, Some(started)) if spawn.run == 0 => {
            METRICS.start.get_or_create(&labels()).observe(since(started))
        }
        (State::Ended, Some(outcome), _) => {
            let reason = serde_json::json!(outcome.reason).as_str().unwrap_or_default().to_owned();
            METRICS.ended.get_or_create(&[labels(), vec![("reason", reason)]].concat()).inc();
        }
        _ => {}
    }
}
