//! The model hub, and what it knows of each notebook that it asked for.

use super::*;

pub struct Notebook {
    /// The spawn, as the service last told it.
    pub news: watch::Receiver<Arc<Spawn>>,
    pub id: String,
    /// Something has happened that may end it.
    pub has_cause: bool,
    pub is_stopped: bool,
    pub is_forgotten: bool,
    pub was_ready: bool,
    /// When the hub last showed interest in it, until it has collected it.
    pub awaited_at: Option<Instant>,
    /// The job whose launcher was let in.
    pub winner: Option<usize>,
    /// An earlier submit may have made a job.
    pub may_have_job: bool,
    /// When the service was first shown, since that submit, that there is none.
    pub absent_since: Option<Instant>,
}

impl World<'_> {
    pub fn spawn(&mut self, notebook: usize) -> Arc<Spawn> {
        let notebook = &mut self.notebooks[notebook];
        if let Some(news) = self.service.watch(&notebook.id) {
            notebook.news = news;
        }
        notebook.news.borrow().clone()
    }

    pub fn number_of(&self, spawn: &str) -> usize {
        self.notebooks.iter().position(|notebook| notebook.id == spawn).unwrap()
    }

    /// For one of two servers, so that it often takes a job over or replaces it.
    pub fn ask_for_notebook(&mut self) {
        let server = self.dice.below(2).to_string();
        let profile = self.dice.one_in(5).to_string();
        for number in 0..self.notebooks.len() {
            let plan = self.spawn(number).plan.clone();
            self.notebooks[number].has_cause |=
                plan.server == server && plan.profile != profile && !self.disk_is_full;
        }
        let launch = Launch { command: vec![format!("{:?}", self.now)], env: Default::default() };
        let plan = Plan { server, profile, ..self.plan.clone() };
        let Ok(admitted) = self.service.admit(plan, &launch, true, self.now) else { return };
        let id = admitted.spawn.id;
        if admitted.is_new {
            self.notebooks.push(Notebook {
                news: self.service.watch(&id).unwrap(),
                id: id.clone(),
                has_cause: false,
                is_stopped: false,
                is_forgotten: false,
                was_ready: false,
                awaited_at: None,
                winner: None,
                may_have_job: false,
                absent_since: None,
            });
        }
        let number = self.number_of(&id);
        self.notebooks[number].awaited_at = Some(self.now);
        self.note(if admitted.is_new { "a notebook is asked for" } else { "a takeover" }, number);
    }

    pub fn stop_notebook(&mut self, number: usize) {
        let stop = Event::Stop(Outcome::new(Reason::Stopped, "Stopped."));
        let notebook = &mut self.notebooks[number];
        if self.service.apply(&notebook.id, stop, self.now).is_ok() {
            (notebook.is_stopped, notebook.has_cause) = (true, true);
            self.note("a stop is accepted", number);
        }
    }

    pub fn forget_notebook(&mut self, number: usize) {
        let notebook = &mut self.notebooks[number];
        (notebook.is_forgotten, notebook.has_cause) = (true, true);
        self.note("the hub forgets a notebook", number);
    }

    pub fn report_holdings(&mut self) {
        let mut held = std::collections::HashMap::new();
        for number in 0..self.notebooks.len() {
            let (spawn, notebook) = (self.spawn(number), &mut self.notebooks[number]);
            if notebook.is_forgotten {
                continue;
            }
            held.insert(spawn.id.clone(), spawn.revision);
            let collect = Event::Collected { run: spawn.run };
            let collected = spawn.state == State::Ready
                && self.service.apply(&spawn.id, collect, self.now).is_ok();
            notebook.awaited_at = notebook.awaited_at.filter(|_| !collected).and(Some(self.now));
        }
        self.service.hub_reports("hub", held, self.now);
    }
}
