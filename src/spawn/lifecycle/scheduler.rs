//! Transitions on what the scheduler says.

use std::time::{Duration, Instant};

use super::{Site, Submit, Tracked, messages};
use crate::scheduler::{JobStatus, Listed, Reason, SubmitError, Verdict};
use crate::spawn::{Outcome, State};

/// How long good queries must show no job before a lost submit counts as not having happened.
const DOUBT: Duration = Duration::from_secs(20);
const CANCEL_AGAIN_AFTER: Duration = Duration::from_secs(5);
const FINISHING_PATIENCE: Duration = Duration::from_secs(5);
/// A job that outlasts this many cancels is left to the regular queries.
const HURRIED_CANCELS: u32 = 2;

/// What a good answer from the scheduler says of one spawn.
#[derive(Clone, Debug)]
pub struct Listing {
    pub jobs: Vec<Listed>,
    /// There were no other such jobs.
    pub complete: bool,
    /// When the query began. The answer may be as old as that.
    pub asked_at: Instant,
}

fn is_active(job: &Listed) -> bool {
    !matches!(job.status, JobStatus::Ended(_))
}

impl Tracked {
    pub(super) fn submitted(&mut self, result: Result<String, SubmitError>, now: Instant) {
        self.memory.submit = Submit::Done;
        self.memory.conclusive_from = now;
        let error = match result {
            // A listing or a launcher was quicker than the reply.
            _ if self.spawn.job_id.is_some() => return,
            Ok(id) => {
                self.spawn.job_id = Some(id);
                return self.queued(None);
            }
            Err(error) => error,
        };
        let refusal = match &error {
            SubmitError::Rejected(words) => return self.rejected(words, now),
            SubmitError::Unavailable(_) if !self.spawn.is_wanted() => return self.release(),
            SubmitError::Unrecognised(words) => Some(words.clone()),
            _ => None,
        };
        if let SubmitError::Unavailable(_) = error {
            self.memory.submit = Submit::Deferred { since: now };
        } else {
            self.memory.submit = Submit::InDoubt { absent_since: None, refusal };
            self.memory.hurry_since = Some(now);
        }
        if self.spawn.is_wanted() {
            self.spawn.message = format!("Waiting for the scheduler to take the job ({error})");
        }
    }

    fn rejected(&mut self, words: &str, now: Instant) {
        self.stop(Outcome::new(Reason::Rejected, format!("The job was rejected: {words}")), now);
        self.release();
    }

    fn queued(&mut self, why: Option<&str>) {
        if self.spawn.state <= State::Queued {
            self.enter(State::Queued, messages::queued(&self.spawn, why));
        }
    }

    pub(super) fn cancel_answered(&mut self, now: Instant) {
        self.memory.cancelling = false;
        if !self.spawn.is_wanted() && self.memory.cancels_answered < HURRIED_CANCELS {
            self.memory.cancels_answered += 1;
            self.memory.hurry_since = Some(now);
        }
    }

    pub(super) fn listed(&mut self, listing: &Listing, site: &Site, now: Instant) {
        let jobs = &listing.jobs;
        let conclusive = listing.asked_at >= self.memory.conclusive_from;
        self.memory.listed_at = Some(now);
        let Some(job) = self.own_job(jobs) else {
            if listing.complete && conclusive && !jobs.iter().any(is_active) {
                self.absent(listing.asked_at, now);
            }
            return;
        };
        self.spawn.job_id = Some(job.id.clone());
        if self.memory.submit != Submit::InFlight {
            self.memory.submit = Submit::Done;
        }
        let mut others =
            jobs.iter().filter(|other| other.id != job.id && is_active(other)).peekable();
        let alone = others.peek().is_none();
        if self.spawn.launcher.is_some() {
            let staying = others.filter(|other| other.status != JobStatus::Finishing);
            self.memory.surplus = staying.map(|other| other.id.clone()).collect();
        }
        match &job.status {
            JobStatus::Pending(why) => {
                self.pending(why.as_ref().map(|why| why.words.as_str()), conclusive, now)
            }
            JobStatus::Running => self.running(job, site, now),
            JobStatus::Finishing => self.finishing(site, now),
            JobStatus::Stuck(verdict) => self.judged(verdict, site, now),
            JobStatus::Ended(verdict) => {
                self.spawn.node = self.spawn.node.take().or(job.node.clone());
                self.judged(verdict, site, now);
                self.end();
                if alone && conclusive && self.memory.submit == Submit::Done {
                    self.release();
                }
            }
        }
        if let Some(last) = self.memory.cancelled_at.filter(|_| job.status != JobStatus::Finishing)
        {
            self.memory.cancel_at = self.memory.cancel_at.min(last + CANCEL_AGAIN_AFTER);
        }
    }

    /// The launcher's job; without one, whichever has got furthest.
    fn own_job<'a>(&self, jobs: &'a [Listed]) -> Option<&'a Listed> {
        let known = |job: &Listed| self.spawn.job_id.as_ref() == Some(&job.id);
        if self.spawn.launcher.is_some() && self.spawn.is_wanted() {
            return jobs.iter().find(|job| known(job));
        }
        let eligible =
            jobs.iter().filter(|job| is_active(job) || known(job) || self.spawn.job_id.is_none());
        eligible.max_by_key(|job| match self.spawn.launcher {
            Some(_) => (known(job), is_active(job), false),
            None => (is_active(job), job.status == JobStatus::Running, known(job)),
        })
    }

    fn pending(&mut self, why: Option<&str>, conclusive: bool, now: Instant) {
        self.memory.running_since = None;
        if conclusive && self.spawn.host.is_some() && self.memory.links == 0 {
            let requeued =
                Outcome::new(Reason::Preempted, "The scheduler took the job off its node.");
            return self.stop(requeued, now);
        }
        if self.spawn.launcher.is_none() && self.spawn.is_wanted() {
            self.enter(State::Queued, messages::queued(&self.spawn, why));
            (self.spawn.node, self.spawn.started_at) = (None, None);
        }
    }

    fn running(&mut self, job: &Listed, site: &Site, now: Instant) {
        let since = *self.memory.running_since.get_or_insert(now);
        let is_nowhere = job.node.is_none() && self.spawn.host.is_none() && !self.spawn.plan.tunnel;
        if is_nowhere && self.spawn.launcher.is_some() && now - since >= super::LAUNCHER_PATIENCE {
            let message = "The job runs on a machine whose address the scheduler does not give. \
                           An admin should set `connect = \"tunnel\"` for this cluster.";
            self.stop(Outcome::new(Reason::Failed, message), now);
        }
        self.spawn.time_limit = job.time_limit.unwrap_or(self.spawn.time_limit);
        // Until a launcher has claimed the job, another job of this spawn may yet win.
        if self.spawn.host.is_none() {
            self.spawn.node.clone_from(&job.node);
            let address =
                if self.spawn.plan.tunnel { Some(&site.tunnel_host) } else { job.address.as_ref() };
            self.spawn.host = address.cloned().filter(|_| self.spawn.launcher.is_some());
        }
        if self.spawn.state <= State::Starting {
            self.enter(State::Starting, messages::starting(&self.spawn));
        }
        if self.spawn.is_wanted() && self.spawn.host.is_some() && self.memory.links > 0 {
            self.memory.hurry_since = None;
        }
    }

    fn finishing(&mut self, site: &Site, now: Instant) {
        if self.spawn.launcher.is_none() {
            // Slurm puts a job that it failed to launch back in the queue, by way of this state.
            self.memory.running_since.get_or_insert(now);
            self.memory.hurry_since.get_or_insert(now);
        } else if self.memory.links == 0 {
            let guess = messages::outcome(&Verdict::new(Reason::Failed), &self.spawn, site);
            self.stop_on_a_guess(guess, now + FINISHING_PATIENCE, now);
            self.memory.hurry_since.get_or_insert(now);
        }
        // It is on its way out: cancelling would only hide why.
        self.memory.cancel_at = self.memory.cancel_at.max(now + CANCEL_AGAIN_AFTER * 3);
    }

    fn judged(&mut self, verdict: &Verdict, site: &Site, now: Instant) {
        let mut outcome = messages::outcome(verdict, &self.spawn, site);
        // The launcher knows more than an exit code, and our own cancel explains nothing.
        let tells_more = match verdict.reason {
            Reason::Exited | Reason::Failed => self.spawn.launcher.is_none(),
            Reason::Cancelled => self.memory.cancelled_at.is_none(),
            _ => true,
        };
        if self.spawn.is_wanted() {
            self.stop(outcome, now);
        } else if let Some(guess) =
            self.spawn.outcome.as_mut().filter(|_| self.spawn.awaits_verdict)
        {
            outcome.exit_code = guess.exit_code.or(outcome.exit_code);
            if tells_more {
                *guess = outcome;
            }
            self.memory.cancel_at = now;
        }
        self.spawn.awaits_verdict = false;
    }

    fn absent(&mut self, asked_at: Instant, now: Instant) {
        if self.memory.links > 0 {
            // Staying connected cannot hold up a stop, but it keeps the cancels coming.
            if self.memory.cancelled_at.is_some() {
                self.end();
            }
            return;
        }
        match &mut self.memory.submit {
            Submit::InDoubt { refusal: Some(words), .. } => {
                let words = words.clone();
                self.rejected(&words, now);
            }
            Submit::InDoubt { absent_since, .. } => {
                if asked_at - *absent_since.get_or_insert(now) < DOUBT {
                } else if self.spawn.is_wanted() {
                    self.memory.submit = Submit::Wanted;
                } else {
                    self.release();
                }
            }
            Submit::Done => {
                self.stop(messages::vanished(&self.spawn), now);
                self.release();
            }
            Submit::Wanted | Submit::Deferred { .. } | Submit::InFlight => {}
        }
    }
}
