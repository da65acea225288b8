//! What clients and launchers ask of the reconciler.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use super::{Reconciler, announce};
use crate::keys::random_hex;
use crate::scheduler::{Reason, SPAWN_ID_LENGTH};
use crate::spawn::lifecycle::{Event, Memory};
use crate::spawn::record::Plan;
use crate::spawn::{Admitted, Launch, Limits, Outcome, Refusal, Spawn, State, table};
use crate::store::StoreError;
use crate::wire::Hello;

/// More than one, since a dead connection takes a minute to be noticed.
const MAX_LINKS: u32 = 3;

#[derive(Debug, thiserror::Error)]
pub enum LinkRefusal {
    #[error("This launcher already has as many connections as it may.")]
    Crowded,
    #[error("This spawn has ended, or another job has it.")]
    Over,
    /// As after restoring an older backup. It is no reason to end a notebook.
    #[error("The service has no record of this spawn.")]
    Unknown,
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Reconciler {
    fn spawns_of(&self, client: &str) -> impl Iterator<Item = &Spawn> {
        let all = self.entries.values().map(|entry| &entry.tracked.spawn);
        all.filter(move |spawn| spawn.plan.client == client && spawn.is_wanted())
    }

    /// A job counts until the scheduler confirms that it is gone, whichever client asked for it.
    pub fn check_limits(&self, plan: &Plan, limits: Limits) -> Result<(), Refusal> {
        let live = self.live_for(plan);
        if live.is_some_and(|live| is_same_job(live, plan)) {
            return Ok(());
        }
        let all = self.entries.values().map(|entry| &entry.tracked.spawn);
        let held = all.filter(|spawn| spawn.user() == plan.job.user && !spawn.released);
        let staying = held.filter(|spawn| live.is_none_or(|replaced| replaced.id != spawn.id));
        limits.allow(&staying.collect::<Vec<_>>(), plan).map_err(Refusal::Limit)
    }

    fn live_for(&self, plan: &Plan) -> Option<&Spawn> {
        self.spawns_of(&plan.client)
            .find(|spawn| spawn.user() == plan.job.user && spawn.plan.server == plan.server)
    }

    pub fn admit(
        &mut self,
        plan: Plan,
        launch: &Launch,
        takeover: bool,
        now: Instant,
    ) -> Result<Admitted, Refusal> {
        if let Some(live) = self.live_for(&plan).cloned() {
            let id = &live.id;
            let same_job = is_same_job(&live, &plan);
            if same_job && table::launch(&self.db, id)?.as_ref() == Some(launch) {
                self.apply(id, Event::Waited, now)?;
                return Ok(Admitted { spawn: live, is_new: false });
            }
            refuse_clash(&live, &plan, takeover)?;
            if same_job {
                self.apply_with(id, Event::TakenOver, Some(launch), now)?;
                let spawn =
                    self.entries.get(id).map_or(&live, |entry| &entry.tracked.spawn).clone();
                return Ok(Admitted { spawn, is_new: false });
            }
            let replaced =
                Outcome::new(Reason::Stopped, "Replaced by a request with other choices.");
            self.apply(id, Event::Stop(replaced), now)?;
        }
        let mut spawn = Spawn::new(random_hex(SPAWN_ID_LENGTH / 2), plan);
        table::save(&mut self.db, None, &mut spawn, Some(launch))?;
        announce(&self.revisions, &spawn);
        self.track(Memory::new(now), spawn.clone(), now);
        Ok(Admitted { spawn, is_new: true })
    }

    /// Applies to each of a client's live spawns the event that `event_for` gives.
    fn for_client(&mut self, client: &str, now: Instant, event_for: impl Fn(&Spawn) -> Event) {
        let events: Vec<_> = self.spawns_of(client).map(|s| (s.id.clone(), event_for(s))).collect();
        for (id, event) in events {
            self.try_apply(&id, event, now);
        }
    }

    pub fn client_waits(&mut self, client: &str, now: Instant) {
        self.for_client(client, now, |_| Event::Waited);
    }

    /// Returns the ids for which the hub's revision is not the latest.
    pub fn hub_reports(
        &mut self,
        client: &str,
        mut held: HashMap<String, i64>,
        now: Instant,
    ) -> Vec<String> {
        self.for_client(client, now, |spawn| Event::HubReported {
            held: held.contains_key(&spawn.id),
        });
        for spawn in self.spawns_of(client) {
            if held.get(&spawn.id) == Some(&spawn.revision) {
                held.remove(&spawn.id);
            }
        }
        held.into_keys().collect()
    }

    /// Must be followed by `Event::Unlinked`.
    pub fn link(
        &mut self,
        hello: Hello,
        now: Instant,
    ) -> Result<watch::Receiver<Arc<Spawn>>, LinkRefusal> {
        let Some(entry) = self.entries.get(&hello.spawn) else {
            return Err(table::get(&self.db, &hello.spawn)?
                .map_or(LinkRefusal::Unknown, |_| LinkRefusal::Over));
        };
        let spawn = &entry.tracked.spawn;
        if spawn.state == State::Ended
            || spawn.launcher.as_ref().is_some_and(|first| *first != hello.instance)
        {
            return Err(LinkRefusal::Over);
        }
        if entry.tracked.memory.links >= MAX_LINKS {
            return Err(LinkRefusal::Crowded);
        }
        let changes = entry.changes.subscribe();
        self.apply(&hello.spawn, Event::Linked { instance: hello.instance, job: hello.job }, now)?;
        Ok(changes)
    }
}

fn is_same_job(live: &Spawn, plan: &Plan) -> bool {
    (&live.plan.profile, &live.plan.options) == (&plan.profile, &plan.options)
}

fn refuse_clash(live: &Spawn, plan: &Plan, takeover: bool) -> Result<(), Refusal> {
    let user = live.user();
    match (&live.plan.hub_user, &plan.hub_user) {
        (Some(first), Some(second)) if first != second => Err(Refusal::Conflict(format!(
            "Another hub user has a notebook under the account {user}; an admin should check how names are mapped."
        ))),
        _ if !takeover => Err(Refusal::Conflict(format!(
            "{user} already has spawn {} for this server. Stop it, or set `takeover`.",
            live.id
        ))),
        _ => Ok(()),
    }
}
