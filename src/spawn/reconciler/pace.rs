//! How often one cluster is asked anything, however many spawns it has.

use std::time::{Duration, Instant};

const QUERY_INTERVAL: Duration = Duration::from_secs(10);
/// Queries that are brought forward come at most one a second, after a burst of this many.
const QUERY_BURST: u32 = 6;
const QUERY_COST: Duration = Duration::from_secs(1);
const LEAST_QUERY_GAP: Duration = Duration::from_millis(50);
/// One query follows a run of submits, to catch jobs that can never start.
const AFTER_SUBMITS: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);
const MAX_COMMANDS: usize = 8;

pub struct Pace {
    querying: bool,
    queried_at: Option<Instant>,
    /// When the queries so far would have ended, had they been spaced at `QUERY_COST`.
    spent_until: Instant,
    submitted_at: Option<Instant>,
    retried_at: Instant,
    /// Counted apart, so that hung submits do not hold up stops.
    pub submits: usize,
    pub cancels: usize,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self {
            querying: false,
            queried_at: None,
            spent_until: now,
            submitted_at: None,
            retried_at: now,
            submits: 0,
            cancels: 0,
        }
    }

    /// `hurry_since` is the latest time at which some spawn began to await an answer.
    pub fn start_query(&mut self, hurry_since: Option<Instant>, now: Instant) -> bool {
        let due = self.queried_at.is_none_or(|last| {
            // Each gap is as long as the wait so far, so an answer that is slow to change costs little.
            let hurried = hurry_since.is_some_and(|since| {
                since > last || now - last >= (last - since).max(LEAST_QUERY_GAP)
            });
            let submitted =
                self.submitted_at.is_some_and(|at| at > last && now - at >= AFTER_SUBMITS);
            now - last >= QUERY_INTERVAL || hurried || submitted
        });
        if self.querying || !due || self.spent_until > now + QUERY_COST * (QUERY_BURST - 1) {
            return false;
        }
        self.spent_until = self.spent_until.max(now) + QUERY_COST;
        self.queried_at = Some(now);
        self.querying = true;
        true
    }

    /// Returns when it began.
    pub fn end_query(&mut self) -> Option<Instant> {
        self.querying = false;
        self.queried_at
    }

    pub fn free_submits(&self) -> usize {
        MAX_COMMANDS - self.submits
    }

    pub fn may_cancel(&self) -> bool {
        self.cancels < MAX_COMMANDS
    }

    /// While the scheduler puts jobs off, one at a time tries again.
    pub fn start_retry(&mut self, deferred_since: Instant, now: Instant) -> bool {
        let due = now - self.retried_at.max(deferred_since) >= RETRY_INTERVAL;
        if due {
            self.retried_at = now;
        }
        due
    }

    pub fn end_submit(&mut self, now: Instant) {
        self.submits -= 1;
        self.submitted_at = Some(now);
    }
}
