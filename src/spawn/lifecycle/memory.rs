//! What is known of a spawn but not stored. After a restart each part starts from its safe side.
//!
//! Times are monotonic, so a jump of the clock ends nothing.

use std::time::{Duration, Instant};

use crate::spawn::Spawn;

/// How long a launcher has to find a restarted service. It tries every 3 s.
const RECONNECT_GRACE: Duration = Duration::from_secs(8);

#[derive(Clone, Debug, PartialEq)]
pub enum Submit {
    Wanted,
    /// The scheduler could not take it just now.
    Deferred {
        since: Instant,
    },
    InFlight,
    /// There may be a job. With a `refusal`, finding none means that it was rejected.
    InDoubt {
        absent_since: Option<Instant>,
        refusal: Option<String>,
    },
    Done,
}

#[derive(Clone, Debug)]
pub struct Memory {
    pub submit: Submit,
    /// Its submit is a retry, whose success tells that others may go too.
    pub retrying: bool,
    /// Open connections from its launcher: a new one can arrive before the old one is seen to die.
    pub links: u32,
    pub waited_at: Instant,
    pub missed_reports: u8,
    /// Jupyter gave up on the hub, and the launcher is keeping the job for a takeover.
    pub missed_hub: bool,
    pub running_since: Option<Instant>,
    /// When the scheduler last had something to say about it.
    pub listed_at: Option<Instant>,
    /// A query begun before this may lack a job that exists, or precede its launcher's return.
    pub conclusive_from: Instant,
    /// Since when the scheduler's next word on it has been awaited.
    pub hurry_since: Option<Instant>,
    pub verdict_by: Option<Instant>,
    pub cancel_at: Instant,
    pub cancelled_at: Option<Instant>,
    pub cancelling: bool,
    pub cancels_answered: u32,
    /// Ids of jobs that lost to another job of the same spawn.
    pub surplus: Vec<String>,
    pub port_to_reach: Option<u16>,
}

impl Memory {
    pub fn new(now: Instant) -> Self {
        Self {
            submit: Submit::Wanted,
            retrying: false,
            links: 0,
            waited_at: now,
            missed_reports: 0,
            missed_hub: false,
            running_since: None,
            listed_at: None,
            conclusive_from: now,
            hurry_since: None,
            verdict_by: None,
            cancel_at: now,
            cancelled_at: None,
            cancelling: false,
            cancels_answered: 0,
            surplus: Vec::new(),
            port_to_reach: None,
        }
    }

    pub fn recovered(spawn: &Spawn, now: Instant) -> Self {
        let verdict_by = spawn.awaits_verdict.then(|| now + super::LAUNCHER_GRACE);
        let reconnects = spawn.is_wanted() && spawn.launcher.is_some();
        Self {
            submit: Submit::after_lost_reply(spawn),
            conclusive_from: if reconnects { now + RECONNECT_GRACE } else { now },
            hurry_since: spawn.job_id.is_none().then_some(now),
            verdict_by,
            cancel_at: verdict_by.unwrap_or(now),
            ..Self::new(now)
        }
    }
}

impl Submit {
    pub fn after_lost_reply(spawn: &Spawn) -> Self {
        match spawn.job_id {
            Some(_) => Self::Done,
            None => Self::InDoubt { absent_since: None, refusal: None },
        }
    }

    /// Whether a query begun now would show its job, if it has one.
    pub fn has_returned(&self) -> bool {
        matches!(self, Self::InDoubt { .. } | Self::Done)
    }
}
