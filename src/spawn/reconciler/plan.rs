//! What work is due, and what its results mean.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Reconciler;
use crate::scheduler::{Findings, JobRef, JobStatus, Listed, SubmitError, Unavailable};
use crate::spawn::lifecycle::{Event, Listing, Memory, Submit, Tracked};
use crate::spawn::record::Plan;
use crate::spawn::table;

/// A good listing that still shows the job brings the next cancel forward.
const CANCEL_RETRY: Duration = Duration::from_secs(30);
/// How long an awaited answer counts as urgent.
const URGENCY: Duration = Duration::from_secs(30);
/// How long a connected launcher spares a hidden job its look-up, which alone would show a second
/// job or a new time limit.
const VOUCHING: Duration = Duration::from_secs(5 * 60);

#[derive(Debug)]
pub enum Task {
    Submit {
        spawn: String,
        plan: Arc<Plan>,
    },
    /// `expected` are the jobs to look up if the listing lacks them, most pressing first.
    Query {
        cluster: String,
        expected: Vec<JobRef>,
    },
    Cancel {
        cluster: String,
        job: JobRef,
    },
    Reach {
        spawn: String,
        plan: Arc<Plan>,
        run: u32,
        host: String,
        port: u16,
    },
}

#[derive(Debug)]
pub enum Done {
    Submit { cluster: String, spawn: String, result: Result<String, SubmitError> },
    Query { cluster: String, result: Result<Findings, Unavailable> },
    Cancel { cluster: String, spawn: String },
    Reach { spawn: String, event: Event },
}

fn job_ref(tracked: &Tracked, id: Option<String>, now: Instant) -> JobRef {
    JobRef {
        spawn: tracked.spawn.id.clone(),
        owner: tracked.spawn.user().to_owned(),
        id,
        urgent: tracked.memory.hurry_since.is_some_and(|since| now - since < URGENCY),
    }
}

impl Reconciler {
    /// Each task must be answered through `finish`.
    pub fn plan(&mut self, now: Instant) -> Vec<Task> {
        self.fire_timers(now);
        let mut tasks = Vec::new();
        for (cluster, pace) in &mut self.paces {
            let all = self.entries.values_mut().map(|entry| &mut entry.tracked);
            let mut spawns: Vec<_> = all.filter(|t| t.spawn.plan.cluster == *cluster).collect();
            plan_submits(&mut spawns, pace, now, &mut tasks);
            for tracked in &mut spawns {
                tasks.extend(plan_reach(tracked));
                if let Some(job) = pace.may_cancel().then(|| plan_cancel(tracked, now)).flatten() {
                    pace.cancels += 1;
                    tasks.push(Task::Cancel { cluster: cluster.clone(), job });
                }
            }
            spawns.retain(|t| t.memory.submit.has_returned() || t.memory.links > 0);
            let hurry_since = spawns.iter().filter_map(|t| t.memory.hurry_since).max();
            if !spawns.is_empty() && pace.start_query(hurry_since, now) {
                tasks.push(Task::Query {
                    cluster: cluster.clone(),
                    expected: expected(&spawns, now),
                });
            }
        }
        tasks
    }

    pub fn finish(&mut self, done: Done, now: Instant) {
        match done {
            Done::Submit { cluster, spawn, result } => {
                self.submitted(&cluster, &spawn, result, now)
            }
            Done::Query { cluster, result } => {
                let asked_at = self.paces.get_mut(&cluster).and_then(|pace| pace.end_query());
                match result {
                    Ok(findings) => self.found(&cluster, findings, asked_at.unwrap_or(now), now),
                    Err(error) => tracing::warn!(cluster, %error, "cannot list jobs"),
                }
            }
            Done::Cancel { cluster, spawn } => {
                self.paces.entry(cluster).and_modify(|pace| pace.cancels -= 1);
                self.try_apply(&spawn, Event::CancelAnswered, now);
            }
            Done::Reach { spawn, event } => {
                if !self.try_apply(&spawn, event.clone(), now)
                    && let (Event::Reached { port, .. }, Some(entry)) =
                        (event, self.entries.get_mut(&spawn))
                {
                    entry.tracked.memory.port_to_reach = Some(port);
                }
            }
        }
    }

    fn submitted(
        &mut self,
        cluster: &str,
        id: &str,
        result: Result<String, SubmitError>,
        now: Instant,
    ) {
        self.paces.entry(cluster.to_owned()).and_modify(|pace| pace.end_submit(now));
        let was_put_off = self.entries.get(id).is_some_and(|entry| entry.tracked.memory.retrying);
        if result.is_ok() && was_put_off {
            let all = self.entries.values_mut().map(|entry| &mut entry.tracked);
            for tracked in all.filter(|tracked| tracked.spawn.plan.cluster == cluster) {
                if let Submit::Deferred { .. } = tracked.memory.submit {
                    (tracked.memory.submit, tracked.memory.retrying) = (Submit::Wanted, false);
                }
            }
        }
        if !self.try_apply(id, Event::Submitted(result), now)
            && let Some(entry) = self.entries.get_mut(id)
        {
            entry.tracked.memory.submit = Submit::after_lost_reply(&entry.tracked.spawn);
        }
    }

    fn found(&mut self, cluster: &str, findings: Findings, asked_at: Instant, now: Instant) {
        let searched: HashSet<_> = findings.searched.into_iter().collect();
        let mut by_spawn: HashMap<_, Vec<Listed>> =
            searched.iter().map(|id| (id.clone(), Vec::new())).collect();
        for job in findings.jobs {
            by_spawn.entry(job.spawn.clone()).or_default().push(job);
        }
        for (id, mut jobs) in by_spawn {
            if !self.entries.contains_key(&id) {
                self.reclaim(cluster, &id, &jobs, now);
            }
            let Some(spawn) = self.entries.get(&id).map(|entry| &entry.tracked.spawn) else {
                continue;
            };
            let may_be_ours =
                |job: &Listed| job.owner.is_empty() && !matches!(job.status, JobStatus::Ended(_));
            let complete = searched.contains(&id) && !jobs.iter().any(may_be_ours);
            let is_known =
                |job: &Listed| job.owner.is_empty() && spawn.job_id.as_ref() == Some(&job.id);
            // Anyone can give a job this name.
            jobs.retain(|job| job.owner == spawn.user() || is_known(job));
            if spawn.plan.cluster == cluster {
                let listing = Listing { jobs, complete, asked_at };
                self.try_apply(&id, Event::Listed(listing), now);
            }
        }
    }

    /// A submit that was given up on can still land. A tag that is not in our store is another
    /// service's.
    fn reclaim(&mut self, cluster: &str, id: &str, jobs: &[Listed], now: Instant) {
        let mut holding = jobs
            .iter()
            .filter(|job| !matches!(job.status, JobStatus::Ended(_) | JobStatus::Finishing));
        if holding.clone().next().is_some()
            && let Ok(Some(mut spawn)) = table::get(&self.db, id)
            && spawn.plan.cluster == cluster
            && let Some(job) = holding.find(|job| job.owner == spawn.user())
        {
            let before = spawn.clone();
            (spawn.released, spawn.job_id) = (false, Some(job.id.clone()));
            if table::save(&mut self.db, Some(&before), &mut spawn, None).is_ok() {
                self.track(Memory::recovered(&spawn, now), spawn, now);
            }
        }
    }
}

fn plan_submits(
    spawns: &mut [&mut Tracked],
    pace: &mut super::Pace,
    now: Instant,
    tasks: &mut Vec<Task>,
) {
    if pace.free_submits() == 0 {
        return;
    }
    let deferred = spawns.iter_mut().filter_map(|tracked| match tracked.memory.submit {
        Submit::Deferred { since } => Some((since, &mut tracked.memory)),
        _ => None,
    });
    if let Some((since, memory)) = deferred.min_by_key(|(since, _)| *since)
        && pace.start_retry(since, now)
    {
        (memory.submit, memory.retrying) = (Submit::Wanted, true);
    }
    let mut wanted: Vec<_> =
        spawns.iter_mut().filter(|t| t.memory.submit == Submit::Wanted).collect();
    wanted.sort_by_key(|tracked| tracked.spawn.created_at);
    for tracked in wanted.into_iter().take(pace.free_submits()) {
        pace.submits += 1;
        tracked.memory.submit = Submit::InFlight;
        tasks.push(Task::Submit {
            spawn: tracked.spawn.id.clone(),
            plan: tracked.spawn.plan.clone(),
        });
    }
}

fn plan_reach(tracked: &mut Tracked) -> Option<Task> {
    let port = tracked.memory.port_to_reach.take()?;
    let spawn = &tracked.spawn;
    Some(Task::Reach {
        spawn: spawn.id.clone(),
        plan: spawn.plan.clone(),
        run: spawn.run,
        host: spawn.host.clone()?,
        port,
    })
}

fn plan_cancel(tracked: &mut Tracked, now: Instant) -> Option<JobRef> {
    let memory = &mut tracked.memory;
    let id = if memory.cancelling {
        return None;
    } else if !tracked.spawn.is_wanted() && memory.submit.has_returned() && memory.cancel_at <= now
    {
        (memory.cancel_at, memory.cancelled_at) = (now + CANCEL_RETRY, Some(now));
        None
    } else {
        Some(memory.surplus.pop()?)
    };
    memory.cancelling = true;
    Some(job_ref(tracked, id, now))
}

fn expected(spawns: &[&mut Tracked], now: Instant) -> Vec<JobRef> {
    let is_known =
        |t: &Tracked| t.memory.links > 0 && t.spawn.host.is_some() && t.spawn.is_wanted();
    let vouched_for =
        |t: &Tracked| is_known(t) && t.memory.listed_at.is_some_and(|at| now - at < VOUCHING);
    let mut expected: Vec<_> = spawns.iter().filter(|tracked| !vouched_for(tracked)).collect();
    expected.sort_by_key(|tracked| (is_known(tracked), tracked.memory.listed_at));
    let mut jobs: Vec<_> =
        expected.iter().map(|t| job_ref(t, t.spawn.job_id.clone(), now)).collect();
    jobs.sort_by_key(|job| !job.urgent);
    jobs
}
