//! Carries out the reconciler's tasks. Each runs by itself, so a hung cluster delays no other.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::reconciler::{Done, Task};
use super::waiting::Explainer;
use super::{Event, Spawns};
use crate::scheduler::{JobStatus, Listed, Submission, SubmitError, Unavailable};

const REACH_PATIENCE: Duration = Duration::from_secs(10);
/// Well above the time limits of a task's commands. The user directory has none.
const TASK_PATIENCE: Duration = Duration::from_secs(10 * 60);

/// A task that never answered would hold its cluster's turn for good.
pub(super) async fn surely<T, E>(
    work: impl Future<Output = Result<T, E>>,
    error: fn(String) -> E,
) -> Result<T, E> {
    match timeout(TASK_PATIENCE, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(result)) => result,
        Ok(Err(_)) => Err(error("gpuspawner has a bug; its log says where".into())),
        Err(_) => Err(error("no answer within 10 minutes".into())),
    }
}

pub async fn perform(task: Task, spawns: &Spawns) -> Done {
    let context = &spawns.context;
    let cluster_named = |name: &str| {
        let found = context.clusters.get(name);
        found.ok_or_else(|| Unavailable(format!("the cluster {name} is no longer configured")))
    };
    match task {
        Task::Submit { spawn, plan } => {
            let submission =
                Submission { spawn: &spawn, job: &plan.job, ticket: &context.ticket(&spawn) };
            let result = match cluster_named(&plan.cluster) {
                Ok(cluster) => {
                    surely(cluster.submit(&submission), SubmitError::OutcomeUnknown).await
                }
                Err(Unavailable(why)) => Err(SubmitError::Rejected(why)),
            };
            Done::Submit { cluster: plan.cluster.clone(), spawn, result }
        }
        Task::Query { cluster, expected } => {
            let work = async { cluster_named(&cluster)?.query(expected).await };
            let mut result = surely(work, Unavailable).await;
            if let Ok(findings) = &mut result {
                explain_waits(&mut findings.jobs, spawns).await;
            }
            Done::Query { cluster, result }
        }
        Task::Cancel { cluster, job } => {
            let work = async { cluster_named(&cluster)?.cancel(&job).await };
            if let Err(error) = surely(work, Unavailable).await {
                tracing::warn!(spawn = job.spawn, %error, "cannot cancel the job yet");
            }
            Done::Cancel { cluster, spawn: job.spawn }
        }
        Task::Reach { spawn, plan, run, port, .. } if plan.tunnel => {
            let range =
                cluster_named(&plan.cluster).ok().and_then(|cluster| cluster.settings.ports);
            let offered = match spawns.watch(spawn.clone()).await {
                Ok(Some(changes)) => {
                    spawns.tunnels.offer(changes, range.map(|ports| ports.0..=ports.1)).await
                }
                _ => Err("the spawn has ended".into()),
            };
            let port = offered.clone().unwrap_or(port);
            Done::Reach { spawn, event: Event::Reached { run, port, result: offered.map(drop) } }
        }
        Task::Reach { spawn, run, host, port, .. } => Done::Reach {
            spawn,
            event: Event::Reached { run, port, result: reach(&host, port).await },
        },
    }
}

async fn explain_waits(jobs: &mut [Listed], spawns: &Spawns) {
    if !jobs.iter().any(|job| matches!(job.status, JobStatus::Pending(_))) {
        return;
    }
    let (live, shelf) = (spawns.live().await.unwrap_or_default(), spawns.context.catalog.shelf());
    let plans: HashMap<_, _> = live.iter().map(|spawn| (&spawn.id, &spawn.plan)).collect();
    let mut explainer = Explainer::new(&spawns.context, &shelf);
    for job in jobs {
        if let (JobStatus::Pending(wait), Some(plan)) = (&mut job.status, plans.get(&job.spawn)) {
            *wait = explainer.explain(plan, wait.take());
        }
    }
}

/// The hub should not be given an address that does not answer.
async fn reach(host: &str, port: u16) -> Result<(), String> {
    let deadline = Instant::now() + REACH_PATIENCE;
    let mut why = "no answer".to_owned();
    while Instant::now() < deadline {
        match timeout_at(deadline, TcpStream::connect((host, port))).await {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(error)) => why = error.to_string(),
            Err(_) => break,
        }
        sleep(Duration::from_millis(500)).await;
    }
    Err(why)
}
