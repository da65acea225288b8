//! The configured clusters: each a scheduler with its settings and what is known of its nodes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;

use super::{
    Availability, Kind, Node, Scheduler, Settings, Unavailable, gridengine, htcondor, local, slurm,
};
use crate::job::Job;
use crate::metrics::METRICS;
use crate::processes::own_binary;
use crate::profile::{Options, Profile};
use crate::toml_file::Mistake;

const SURVEY_INTERVAL: Duration = Duration::from_secs(15);
const SURVEY_STALE_AFTER: Duration = Duration::from_secs(50);

/// How the scheduler has been answering queries.
#[derive(Clone, Debug, Default)]
pub struct Health {
    pub answered_at: Option<jiff::Timestamp>,
    /// Why the latest query failed, if it did.
    pub error: Option<String>,
}

pub struct Cluster {
    pub name: String,
    pub settings: Settings,
    /// This program, as compute nodes see it.
    pub launcher: String,
    pub scheduler: Box<dyn Scheduler>,
    survey: RwLock<Option<(Instant, Arc<[Node]>)>>,
    health: RwLock<Health>,
}

impl Cluster {
    fn new(name: &str, settings: &Settings) -> Self {
        let launcher = settings.launcher.as_deref().unwrap_or(own_binary()).display().to_string();
        let scheduler: Box<dyn Scheduler> = match settings.scheduler {
            Kind::Slurm => Box::new(slurm::Slurm::new(settings, &launcher)),
            Kind::Slurmrestd => Box::new(slurm::rest::Slurmrestd::new(settings, &launcher)),
            Kind::Htcondor => Box::new(htcondor::HtCondor::new(settings, &launcher)),
            Kind::Gridengine => Box::new(gridengine::GridEngine::new(settings, &launcher)),
            Kind::Local => Box::new(local::Local::new(settings, &launcher)),
        };
        let settings = settings.clone();
        Self {
            name: name.to_owned(),
            settings,
            launcher,
            scheduler,
            survey: RwLock::default(),
            health: RwLock::default(),
        }
    }

    pub fn has_nodes(&self) -> bool {
        self.settings.scheduler != Kind::Local
    }

    pub fn health(&self) -> Health {
        self.health.read().clone()
    }

    /// Passes a query's result through, keeping count of it in the cluster's health.
    pub fn noted<T>(&self, result: Result<T, Unavailable>) -> Result<T, Unavailable> {
        let mut health = self.health.write();
        health.error = result.as_ref().err().map(ToString::to_string);
        if result.is_ok() {
            health.answered_at = Some(jiff::Timestamp::now());
        }
        result
    }

    /// Asks what is free, for ever. Pages read the last answer and never wait for the next.
    pub async fn keep_surveying(self: Arc<Self>) {
        loop {
            match self.noted(METRICS.timed(&self.name, "nodes", self.scheduler.nodes()).await) {
                Ok(Some(nodes)) => {
                    let with_gpus = nodes.into_iter().filter(|node| !node.cards.is_empty());
                    *self.survey.write() = Some((Instant::now(), with_gpus.collect()));
                }
                Ok(None) => return,
                Err(error) => tracing::warn!(cluster = self.name, %error, "cannot list nodes"),
            }
            tokio::time::sleep(SURVEY_INTERVAL).await;
        }
    }

    /// `None` if unknown or stale.
    pub fn availability(&self, job: &Job) -> Option<Availability> {
        let survey = self.survey.read().clone();
        let (_, nodes) = survey.filter(|(taken, _)| taken.elapsed() < SURVEY_STALE_AFTER)?;
        Availability::count(&nodes, |node, cards| self.scheduler.fits(job, node, cards))
    }
}

pub struct Clusters(BTreeMap<String, Arc<Cluster>>);

impl Clusters {
    pub fn new(settings: &BTreeMap<String, Settings>) -> Self {
        Self(settings.iter().map(|(n, s)| (n.clone(), Arc::new(Cluster::new(n, s)))).collect())
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Cluster>> {
        self.0.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.0.values()
    }

    pub fn of(&self, profile: &Profile) -> Result<&Arc<Cluster>, Mistake> {
        let found = match &profile.cluster {
            Some(name) => self.get(name),
            None => self.iter().next().filter(|_| self.0.len() == 1),
        };
        found.ok_or_else(|| {
            let names: Vec<_> = self.0.keys().map(String::as_str).collect();
            Mistake::new("cluster", format!("must name a configured cluster: {}", names.join(", ")))
        })
    }

    /// What is free for the profile's default choices.
    pub fn availability(&self, profile: &Profile) -> Option<Availability> {
        self.of(profile).ok()?.availability(&Job::example(profile, &Options::new()).ok()?)
    }

    /// Builds the job for each value that the form offers, so that no user meets the mistake.
    pub fn check(&self, profile: &Profile) -> Vec<Mistake> {
        let cluster = match self.of(profile) {
            Ok(cluster) => cluster,
            Err(mistake) => return vec![mistake],
        };
        let variations = profile.fields(&Options::new()).into_iter().flat_map(|field| {
            let values = field.values.into_iter();
            values.map(move |(value, _)| Options::from([(field.key.clone(), value.into())]))
        });
        let mistakes = variations.map(|options| match Job::example(profile, &options) {
            Ok(job) => cluster.scheduler.check(&job),
            Err(mistake) => vec![mistake],
        });
        mistakes.into_iter().find(|mistakes| !mistakes.is_empty()).unwrap_or_default()
    }
}
