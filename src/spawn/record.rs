//! A spawn as it is stored. Later releases must read this JSON: new fields need defaults.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::job::Job;
use crate::profile::{Options, Span};
use crate::scheduler::Reason;
use crate::wire::Hardware;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Submitting,
    Queued,
    Starting,
    Ready,
    Stopping,
    Ended,
}

impl State {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Submitting => "submitting",
            Self::Queued => "queued",
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Stopping => "stopping",
            Self::Ended => "ended",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
pub struct Outcome {
    pub reason: Reason,
    /// What happened, for the researcher.
    pub message: String,
    pub exit_code: Option<i32>,
}

impl Outcome {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), exit_code: None }
    }
}

/// What was asked for. It never changes.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Plan {
    /// The name of the token that asked.
    pub client: String,
    pub server: String,
    /// `JUPYTERHUB_USER`, so that two hub users mapped to one account cannot share a spawn.
    pub hub_user: Option<String>,
    pub profile: String,
    pub options: Options,
    pub cluster: String,
    pub job: Job,
    /// Something about this job that its user should know.
    pub note: Option<String>,
    /// The endpoint is on the service's host, and leads through the launcher.
    #[serde(default)]
    pub tunnel: bool,
    #[serde(default)]
    pub https: bool,
    /// The user's groups on the hub, which say what else may be suggested.
    #[serde(default)]
    pub groups: Vec<String>,
}

/// What the launcher runs. It holds the hub's secrets, so it has no `Debug`.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Launch {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Spawn {
    pub id: String,
    pub plan: Arc<Plan>,
    pub state: State,
    pub message: String,
    /// That of its latest event.
    pub revision: i64,
    /// Set from `stopping` on.
    pub outcome: Option<Outcome>,
    /// The outcome is a guess, which the scheduler may correct.
    pub awaits_verdict: bool,
    pub job_id: Option<String>,
    pub node: Option<String>,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub time_limit: Span,
    #[serde(default)]
    pub hardware: Hardware,
    /// The instance of the first launcher to connect.
    pub launcher: Option<String>,
    /// How often a later request has taken the job over.
    pub run: u32,
    /// The endpoint has reached its client.
    pub collected: bool,
    /// The scheduler has confirmed that no job is left.
    pub released: bool,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
}

impl Spawn {
    pub fn new(id: String, plan: Plan) -> Self {
        Self {
            id,
            state: State::Submitting,
            message: "Submitting the job".into(),
            revision: 0,
            outcome: None,
            awaits_verdict: false,
            job_id: None,
            node: None,
            host: None,
            port: None,
            time_limit: plan.job.time,
            hardware: Hardware::default(),
            launcher: None,
            run: 0,
            collected: false,
            released: false,
            created_at: Timestamp::now(),
            started_at: None,
            ended_at: None,
            plan: Arc::new(plan),
        }
    }

    pub fn user(&self) -> &str {
        &self.plan.job.user
    }

    pub fn warnings(&self) -> Vec<String> {
        super::hardware::warnings(&self.hardware, self.plan.job.gpus)
    }

    /// When the time limit will have been reached.
    pub fn ends_at(&self) -> Option<Timestamp> {
        self.started_at?.checked_add(self.time_limit.duration()).ok()
    }

    /// Nothing has asked it to end, and nothing has ended it.
    pub fn is_wanted(&self) -> bool {
        self.state < State::Stopping
    }

    /// Nothing more will happen to it.
    pub fn is_settled(&self) -> bool {
        self.state == State::Ended && self.released
    }
}
