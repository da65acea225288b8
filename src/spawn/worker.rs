//! Carries out the reconciler's tasks. Each runs by itself, so a hung cluster delays no other.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::reconciler::{Done, Task};
use super::waiting::Explainer;
use super::{Event, Spawns};
use crate::metrics::METRICS;
use crate::scheduler::{
    Cluster, Findings, JobRef, JobStatus, Listed, Submission, SubmitError, Unavailable,
};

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
                    surely(
                        METRICS.timed(
                            &cluster.name,
                            "submit",
                            cluster.scheduler.submit(&submission),
                        ),
                        SubmitError::OutcomeUnknown,
                    )
                    .await
                }
                Err(Unavailable(why)) => Err(SubmitError::Rejected(why)),
            };
            Done::Submit { cluster: plan.cluster.clone(), spawn, result }
        }
        Task::Query { cluster, expected } => {
            let work = async { query(cluster_named(&cluster)?, expected).await };
            let mut result = surely(work, Unavailable).await;
            if let Ok(findings) = &mut result {
                explain_waits(&mut findings.jobs, spawns).await;
            }
            Done::Query { cluster, result }
        }
        Task::Cancel { cluster, job } => {
            let work = async {
                METRICS
                    .timed(&cluster, "cancel", cluster_named(&cluster)?.scheduler.cancel(&job))
                    .await
            };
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

async fn query(cluster: &Arc<Cluster>, mut missing: Vec<JobRef>) -> Result<Findings, Unavailable> {
    let mut findings = Findings {
        jobs: cluster
            .noted(METRICS.timed(&cluster.name, "list", cluster.scheduler.list()).await)?,
        searched: Vec::new(),
    };
    let mut listed: HashMap<_, HashSet<_>> = HashMap::new();
    for job in &findings.jobs {
        listed.entry((job.spawn.clone(), job.owner.clone())).or_default().insert(job.id.clone());
    }
    let is_listed = |spawn: &str, owner: &str, id: Option<&String>| {
        let ids = listed.get(&(spawn.to_owned(), owner.to_owned()));
        ids.is_some_and(|ids| id.is_none_or(|id| ids.contains(id)))
    };
    missing.retain(|job| !is_listed(&job.spawn, &job.owner, job.id.as_ref()));
    if !missing.is_empty() {
        match METRICS.timed(&cluster.name, "look_up", cluster.scheduler.look_up(&missing)).await {
            Ok(Findings { jobs, searched }) => {
                findings.jobs.extend(
                    jobs.into_iter().filter(|j| !is_listed(&j.spawn, &j.owner, Some(&j.id))),
                );
                findings.searched = searched;
            }
            Err(error) => {
                tracing::warn!(cluster = cluster.name, %error, "cannot look up missing jobs")
            }
        }
    }
    for job in &mut findings.jobs {
        if let Some(address) = job.node.as_ref().and_then(|node| cluster.settings.address_of(node))
        {
            job.address = address.ok();
        }
    }
    Ok(findings)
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
