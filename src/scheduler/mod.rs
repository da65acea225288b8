//! One small trait for every scheduler, and the clusters that use it.

pub mod account;
mod capacity;
mod cluster;
mod clusters;
mod errors;
mod gridengine;
mod htcondor;
mod local;
mod rehearsal;
pub mod run;
mod script;
mod settings;
mod slurm;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use capacity::{Availability, Cards, Node};
pub use cluster::{Cluster, Health};
pub use clusters::Clusters;
pub use errors::{SubmitError, Unavailable};
pub use rehearsal::Rehearsal;
pub use settings::{Commands, Connect, Kind, Settings};

use crate::job::Job;
use crate::profile::Span;
use crate::toml_file::Mistake;
use crate::wire::Ticket;
use account::AccountError;

#[async_trait]
pub trait Scheduler: Send + Sync {
    /// Names each setting that this scheduler cannot honour.
    fn check(&self, job: &Job) -> Vec<Mistake>;

    /// Whether jobs may run as this user. May block on the user directory.
    fn admit(&self, user: &str) -> Result<(), AccountError>;

    /// Exactly what `submit` hands over.
    fn render(&self, submission: &Submission) -> Result<String, String>;

    /// Returns the job's id.
    async fn submit(&self, submission: &Submission) -> Result<String, SubmitError>;

    /// The scheduler's own check of a job, which submits nothing. It is made as the job's user if
    /// `as_user`, and as the service otherwise.
    async fn dry_run(&self, _submission: &Submission, _as_user: bool) -> Result<(), SubmitError> {
        Ok(())
    }

    /// Whether a dry run was refused for whose it was. The service's account often may not submit.
    fn blames_account(&self, _refusal: &str) -> bool {
        false
    }

    /// The longest that the job's queue lets it run, where the scheduler tells.
    async fn longest_time(&self, _job: &Job) -> Result<Option<Span>, Unavailable> {
        Ok(None)
    }

    /// Every tagged job that the service can see, in one query.
    async fn list(&self) -> Result<Vec<Listed>, Unavailable>;

    /// A closer look at jobs that `list` left out, most pressing first. It may skip some.
    async fn look_up(&self, missing: &[JobRef]) -> Result<Findings, Unavailable>;

    /// What keeps `list` from showing every user's jobs, and the remedy.
    async fn blind_spot(&self) -> Result<Option<(&'static str, &'static str)>, Unavailable> {
        Ok(None)
    }

    /// Must leave alone a job that has the id but not the tag.
    async fn cancel(&self, job: &JobRef) -> Result<(), Unavailable>;

    /// `None` where the scheduler has no nodes to tell of.
    async fn nodes(&self) -> Result<Option<Vec<Node>>, Unavailable>;

    /// Whether the job could be given these cards; `None` if that cannot be told.
    fn fits(&self, job: &Job, node: &Node, cards: &Cards) -> Option<bool>;

    /// Fits a new job to this scheduler, and returns what its user should be told of that.
    fn adapt(&self, _job: &mut Job) -> Option<&'static str> {
        None
    }
}

pub struct Submission<'a> {
    pub spawn: &'a str,
    pub job: &'a Job,
    pub ticket: &'a Ticket,
}

impl Submission<'_> {
    fn ticket_json(&self) -> String {
        serde_json::json!(self.ticket).to_string()
    }
}

const TAG_PREFIX: &str = "gpuspawner-";
pub const SPAWN_ID_LENGTH: usize = 16;
const TAG_LENGTH: usize = TAG_PREFIX.len() + SPAWN_ID_LENGTH;

/// The job's name, by which it is found when its id is lost or reused.
pub fn tag(spawn: &str) -> String {
    format!("{TAG_PREFIX}{spawn}")
}

fn spawn_of(tag: &str) -> Option<&str> {
    let spawn = tag.strip_prefix(TAG_PREFIX)?;
    (tag.len() == TAG_LENGTH && spawn.bytes().all(|b| b.is_ascii_hexdigit())).then_some(spawn)
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobRef {
    pub spawn: String,
    pub owner: String,
    pub id: Option<String>,
    /// Someone is waiting for the answer.
    pub urgent: bool,
}

/// What the scheduler says about a job, as opposed to what we believe about its spawn.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub spawn: String,
    /// Empty where the scheduler has a uid but no name for it, as while the directory is down.
    pub owner: String,
    pub id: String,
    pub status: JobStatus,
    pub node: Option<String>,
    /// How to reach `node`.
    pub address: Option<String>,
    pub time_limit: Option<Span>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JobStatus {
    Pending(Option<Wait>),
    Running,
    /// On its way out, for a reason that the scheduler has not given yet.
    Finishing,
    /// Still in the queue, but it will never run, or never again.
    Stuck(Verdict),
    Ended(Verdict),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wait {
    /// The reason in plain words, if the scheduler gives one.
    pub words: String,
    /// Other jobs are all that is in the way.
    pub is_for_room: bool,
    pub starts_at: Option<jiff::Timestamp>,
}

impl From<&str> for Wait {
    fn from(words: &str) -> Self {
        Self { words: words.to_owned(), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub reason: Reason,
    /// The scheduler's own words.
    pub detail: Option<String>,
    pub exit_code: Option<i32>,
}

impl Verdict {
    pub fn new(reason: Reason) -> Self {
        Self { reason, detail: None, exit_code: None }
    }

    pub fn of_exit(exit_code: Option<i32>) -> Self {
        let reason = if exit_code == Some(0) { Reason::Exited } else { Reason::Failed };
        Self { exit_code, ..Self::new(reason) }
    }

    pub fn because(reason: Reason, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..Self::new(reason) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Stopped,
    Exited,
    Failed,
    Rejected,
    Cancelled,
    TimeLimit,
    OutOfMemory,
    Preempted,
    NodeFailure,
    Idle,
    Abandoned,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub jobs: Vec<Listed>,
    /// The spawns for which `jobs` is complete: one without a job there has none.
    pub searched: Vec<String>,
}

impl Findings {
    pub fn complete(missing: &[JobRef], jobs: Vec<Listed>) -> Self {
        Self { jobs, searched: missing.iter().map(|job| job.spawn.clone()).collect() }
    }
}

/// A mistake for each of the given keys that is set.
fn unsupported(scheduler: &str, keys: &[(&str, bool)]) -> Vec<Mistake> {
    let set = keys.iter().filter(|(_, is_set)| *is_set);
    set.map(|(key, _)| Mistake::new(*key, format!("{scheduler} cannot honour this key"))).collect()
}
