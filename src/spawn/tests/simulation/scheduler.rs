//! The model scheduler. Each call takes effect and is answered in separate steps.

use super::launchers::ModelLauncher;
use super::*;
use crate::scheduler::JobRef;

pub struct ModelJob {
    pub notebook: usize,
    pub id: String,
    /// `None` once the scheduler has forgotten it.
    pub status: Option<JobStatus>,
    /// What follows `Finishing`.
    pub fate: JobStatus,
    pub started_at: Option<Instant>,
    /// It landed after its submit was given up on, so the service may never be shown it.
    pub is_late: bool,
    /// Even a look-up denies it, while the storm lasts.
    pub is_denied: bool,
    pub launcher: ModelLauncher,
}

impl ModelJob {
    pub fn is_active(&self) -> bool {
        !matches!(self.status, None | Some(JobStatus::Ended(_)))
    }

    pub fn finish(&mut self, fate: Reason) {
        match self.status {
            Some(JobStatus::Pending(_)) => self.status = Some(ended(fate)),
            Some(JobStatus::Running) => {
                (self.status, self.fate) = (Some(JobStatus::Finishing), ended(fate))
            }
            _ => {}
        }
    }
}

pub enum Call {
    Sent(Task, Instant),
    Answered(Done, Instant),
    /// A submit whose caller is no longer listening, and when it can land.
    LateSubmit(usize, Instant),
    LateCancel(JobRef),
}

impl World<'_> {
    pub fn take_tasks(&mut self) -> Checked {
        let mut tasks = self.service.plan(self.now);
        // Spawn ids are random, and a history must depend on its seed alone.
        tasks.sort_by_key(|task| match task {
            Task::Submit { spawn, .. } => (0, self.number_of(spawn)),
            Task::Cancel { job, .. } => (1, self.number_of(&job.spawn)),
            Task::Reach { spawn, .. } => (2, self.number_of(spawn)),
            Task::Query { .. } => (3, 0),
        });
        for task in tasks {
            self.check_task(&task)?;
            self.calls.push(Call::Sent(task, self.now));
        }
        self.check_endings()
    }

    pub fn orphan_calls(&mut self) {
        for call in std::mem::take(&mut self.calls) {
            let orphan = match call {
                Call::Sent(Task::Submit { spawn, .. }, _) => {
                    self.late_submit(self.number_of(&spawn))
                }
                Call::Sent(Task::Cancel { job, .. }, _) => Call::LateCancel(job),
                Call::Sent(..) | Call::Answered(..) => continue,
                late => late,
            };
            if !self.dice.one_in(3) {
                self.calls.push(orphan);
            }
        }
    }

    fn late_submit(&mut self, notebook: usize) -> Call {
        Call::LateSubmit(notebook, self.now + Duration::from_secs(self.dice.below(60) as u64))
    }

    pub fn advance_call(&mut self, index: usize) {
        match self.calls.remove(index) {
            Call::Sent(task, at) => {
                let done = self.carry_out(task);
                self.calls.push(Call::Answered(done, at));
            }
            Call::Answered(done, asked_at) => {
                self.witness(&done, asked_at);
                self.service.finish(done, self.now);
            }
            late @ Call::LateSubmit(_, due) if self.now < due => self.calls.push(late),
            Call::LateSubmit(notebook, _) => drop(self.land(notebook, true)),
            Call::LateCancel(job) => self.cancel(&job),
        }
    }

    fn carry_out(&mut self, task: Task) -> Done {
        match task {
            Task::Submit { spawn, plan } => {
                let result = self.submit(self.number_of(&spawn));
                Done::Submit { cluster: plan.cluster.clone(), spawn, result }
            }
            Task::Query { cluster, expected } => {
                Done::Query { cluster, result: self.list(&expected) }
            }
            Task::Cancel { cluster, job } => {
                self.cancel(&job);
                Done::Cancel { cluster, spawn: job.spawn }
            }
            Task::Reach { spawn, run, port, .. } => {
                Done::Reach { spawn, event: Event::Reached { run, port, result: Ok(()) } }
            }
        }
    }

    fn submit(&mut self, notebook: usize) -> Result<String, SubmitError> {
        self.note("a submit arrives", notebook);
        match if self.stormy { self.dice.below(20) } else { 19 } {
            _ if self.scheduler_is_down => Err(SubmitError::Unavailable("down".into())),
            0 => Err(SubmitError::Rejected("no such account".into())),
            1 => Err(SubmitError::Unrecognised("no budget left".into())),
            2 => lost_reply(),
            3..8 => {
                let late = self.late_submit(notebook);
                self.calls.push(late);
                lost_reply()
            }
            roll => match (roll, self.land(notebook, false)) {
                (8..10, _) => lost_reply(),
                (10, _) => Err(SubmitError::Unrecognised("the wrapper failed".into())),
                (_, id) => Ok(id),
            },
        }
    }

    /// The job takes the lowest id that is free, so ids are soon reused by other spawns.
    fn land(&mut self, notebook: usize, is_late: bool) -> String {
        let is_second = self.jobs.iter().any(|job| job.notebook == notebook && job.is_active());
        self.note(if is_second { "a second job lands" } else { "a job lands" }, notebook);
        let in_use =
            || self.jobs.iter().filter(|job| job.status.is_some() || job.notebook == notebook);
        let id = (1..).map(|id: u32| id.to_string()).find(|id| in_use().all(|job| job.id != *id));
        let id = id.unwrap();
        self.jobs.push(ModelJob {
            notebook,
            id: id.clone(),
            status: Some(JobStatus::Pending(None)),
            fate: ended(Reason::Exited),
            started_at: None,
            is_late,
            is_denied: false,
            launcher: ModelLauncher::new(&mut self.dice),
        });
        id
    }

    fn cancel(&mut self, target: &JobRef) {
        if self.scheduler_is_down || self.mishap(3) {
            return;
        }
        let notebook = self.number_of(&target.spawn);
        self.note("a cancel arrives", notebook);
        let theirs = self.jobs.iter_mut().filter(|job| job.notebook == notebook);
        for job in theirs.filter(|job| target.id.as_ref().is_none_or(|id| *id == job.id)) {
            job.finish(Reason::Cancelled);
        }
    }

    fn list(&mut self, expected: &[JobRef]) -> Result<Findings, Unavailable> {
        if self.scheduler_is_down || self.mishap(8) {
            return Err(Unavailable("down".into()));
        }
        let mut findings = Findings::default();
        for number in 0..self.notebooks.len() {
            let spawn = self.notebooks[number].id.clone();
            let wanted = expected.iter().find(|job| job.spawn == spawn).filter(|_| !self.mishap(6));
            let theirs = self.jobs.iter().filter(|job| job.notebook == number);
            let shown = theirs.filter(|job| !(job.is_denied && self.stormy));
            let mut jobs: Vec<_> = shown.filter_map(|job| listed(job, &spawn)).collect();
            let is_listed = |id: &Option<String>| {
                jobs.iter().any(|job| id.as_ref().is_none_or(|id| *id == job.id))
            };
            match wanted {
                Some(job) if self.jobs_are_private || !is_listed(&job.id) => {
                    findings.searched.push(spawn.clone())
                }
                None if self.jobs_are_private => jobs.clear(),
                _ => {}
            }
            if self.mishap(10) {
                jobs.push(Listed {
                    spawn,
                    owner: "stranger".into(),
                    id: "1".into(),
                    status: JobStatus::Running,
                    node: Some("elsewhere".into()),
                    address: Some("elsewhere".into()),
                    time_limit: None,
                });
            }
            findings.jobs.extend(jobs);
        }
        Ok(findings)
    }

    /// In the calm the queue moves only where it must: the other jobs are the service's to remove.
    pub fn move_job(&mut self, index: usize) {
        let number = self.jobs[index].notebook;
        let (is_wanted, job) = (self.spawn(number).is_wanted(), &mut self.jobs[index]);
        let is_due = if is_wanted { self.notebooks[number].winner.is_none() } else { job.is_late };
        match job.status {
            Some(JobStatus::Pending(_)) if self.stormy || is_due => {
                job.status = Some(JobStatus::Running);
                job.started_at.get_or_insert(self.now);
                self.note("a job starts", index);
            }
            Some(JobStatus::Finishing) => job.status = Some(job.fate.clone()),
            Some(JobStatus::Ended(_)) if self.dice.one_in(3) => job.status = None,
            _ => {}
        }
    }

    pub fn harm_job(&mut self, index: usize) {
        let job = &mut self.jobs[index];
        match self.dice.below(6) {
            0 => {
                let fates = [Reason::Cancelled, Reason::Preempted, Reason::NodeFailure];
                job.finish(fates[self.dice.below(fates.len())]);
                job.launcher.end(Cause::Signalled("SIGTERM".into()));
                self.give_cause(index, "the scheduler ends a job");
            }
            1 if job.status == Some(JobStatus::Running) && self.dice.one_in(2) => {
                job.launcher.end(Cause::Exited { exit_code: 1 });
                self.give_cause(index, "Jupyter exits");
            }
            2 | 3 if job.launcher.is_linked && !job.launcher.is_stubborn => job.is_denied = true,
            4 if job.status == Some(JobStatus::Pending(None)) => {
                (job.status, job.fate) = (Some(JobStatus::Finishing), JobStatus::Pending(None));
                job.started_at = Some(self.now);
                self.note("a launch fails, and the job is queued again", index);
            }
            _ => self.cut_link(index),
        }
    }

    /// What befalls a job that lost to another is no cause to end the notebook.
    pub fn give_cause(&mut self, job: usize, what: &'static str) {
        let notebook = &mut self.notebooks[self.jobs[job].notebook];
        notebook.has_cause |= notebook.winner.is_none_or(|winner| winner == job);
        self.note(what, job);
    }
}

fn listed(job: &ModelJob, spawn: &str) -> Option<Listed> {
    let node = job.started_at.map(|_| format!("node{}", job.id));
    Some(Listed {
        spawn: spawn.into(),
        owner: "user".into(),
        id: job.id.clone(),
        status: job.status.clone()?,
        address: node.clone(),
        node,
        time_limit: None,
    })
}
