//! What must hold, judged by what the models did and not by what the service believes.

use super::*;

const DOUBT: Duration = Duration::from_secs(20);
const LAUNCHER_PATIENCE: Duration = Duration::from_secs(120);

fn require(holds: bool, broken: &str, notebook: usize) -> Checked {
    if holds { Ok(()) } else { Err(format!("{broken} (notebook {notebook})")) }
}

impl World<'_> {
    pub fn check_task(&mut self, task: &Task) -> Checked {
        match task {
            Task::Submit { spawn, .. } => {
                let (number, stored) = (self.number_of(spawn), table::get(&self.disk.db, spawn));
                let is_recorded = stored.unwrap().is_some_and(|spawn| spawn.is_wanted());
                require(is_recorded, "a job was submitted for no recorded wish", number)?;
                let notebook = &mut self.notebooks[number];
                let is_absent =
                    notebook.absent_since.take().is_some_and(|at| self.now - at >= DOUBT);
                let is_first = !std::mem::replace(&mut notebook.may_have_job, true);
                require(is_first || is_absent, "a submit was repeated while in doubt", number)
            }
            Task::Reach { spawn, host, .. } => {
                let number = self.number_of(spawn);
                let node =
                    self.notebooks[number].winner.map(|job| format!("node{}", self.jobs[job].id));
                require(node.as_ref() == Some(host), "the host is not the launcher's node", number)
            }
            Task::Query { .. } | Task::Cancel { .. } => Ok(()),
        }
    }

    /// Keeps account of what an answer entitles the service to.
    pub fn witness(&mut self, done: &Done, asked_at: Instant) {
        match done {
            Done::Submit { spawn, result: Err(error), .. } => {
                let number = self.number_of(spawn);
                let notebook = &mut self.notebooks[number];
                match error {
                    SubmitError::Unavailable(_) => notebook.may_have_job = false,
                    SubmitError::OutcomeUnknown(_) => {}
                    _ => notebook.has_cause |= notebook.winner.is_none(),
                }
            }
            Done::Query { result: Ok(findings), .. } => {
                for spawn in &findings.searched {
                    if !findings.jobs.iter().any(|job| job.spawn == *spawn && job.owner == "user") {
                        self.notebook_is_absent(self.number_of(spawn), asked_at);
                    }
                }
            }
            _ => {}
        }
    }

    fn notebook_is_absent(&mut self, number: usize, asked_at: Instant) {
        self.notebooks[number].absent_since.get_or_insert(self.now);
        let winner = self.notebooks[number].winner;
        let Some(index) = winner.filter(|index| self.jobs[*index].is_denied) else { return };
        self.note("a listing lacks a running job", index);
        let launcher = &self.jobs[index].launcher;
        let is_overdue = launcher.back_by.is_some_and(|by| by <= asked_at);
        self.notebooks[number].has_cause |= is_overdue && !launcher.is_linked;
    }

    /// After every step.
    pub fn check_endings(&mut self) -> Checked {
        for number in 0..self.notebooks.len() {
            let (spawn, now) = (self.spawn(number), self.now);
            let notebook = &mut self.notebooks[number];
            if spawn.is_wanted() {
                require(!notebook.is_stopped, "a stop was forgotten", number)?;
                if spawn.state == State::Ready && !std::mem::replace(&mut notebook.was_ready, true)
                {
                    self.note(if self.stormy { "ready in the storm" } else { "ready" }, number);
                }
            } else if !notebook.has_cause {
                let theirs = self.jobs.iter().filter(|job| job.notebook == number);
                let mut starts = theirs.filter_map(|job| job.started_at);
                let silent =
                    notebook.winner.is_none() && starts.any(|at| now - at >= LAUNCHER_PATIENCE);
                let unwanted =
                    notebook.awaited_at.is_some_and(|at| (now - at).as_secs() >= ABANDON_AFTER);
                let broken = format!("a notebook was ended without cause: {}", spawn.message);
                require(silent || unwanted, &broken, number)?;
                notebook.has_cause = true;
            }
        }
        Ok(())
    }

    /// Each spawn is ready with one job, or settled with none.
    pub fn check_at_rest(&mut self) -> Checked {
        for number in 0..self.notebooks.len() {
            let (spawn, notebook) = (self.spawn(number), &self.notebooks[number]);
            let jobs =
                self.jobs.iter().filter(|job| job.notebook == number && job.is_active()).count();
            if spawn.is_wanted() {
                require(jobs <= 1, "a spawn is left with two jobs", number)?;
                require(jobs == 1, "a spawn is left without a job", number)?;
                require(spawn.state == State::Ready, "a spawn never became ready", number)?;
                require(!notebook.is_forgotten, "a notebook outlives its hub's interest", number)?;
            } else {
                require(spawn.state == State::Ended, "a stop never completed", number)?;
                require(jobs == 0, "a job outlives its spawn", number)?;
                require(spawn.is_settled(), "an ended spawn is tracked for ever", number)?;
            }
        }
        Ok(())
    }

    /// Once every spawn has ended.
    pub fn check_store(&self) -> Checked {
        for (number, notebook) in self.notebooks.iter().enumerate() {
            let stored = table::get(&self.disk.db, &notebook.id).unwrap().unwrap();
            let is_stated =
                stored.view().outcome.is_some_and(|outcome| !outcome.message.is_empty());
            require(
                is_stated && stored.is_settled(),
                "the store has no reason for an end",
                number,
            )?;
            let launch = table::launch(&self.disk.db, &notebook.id).unwrap();
            require(launch.is_none(), "the hub's secrets outlive their spawn", number)?;
        }
        Ok(())
    }
}
