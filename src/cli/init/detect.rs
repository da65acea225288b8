//! Finding the machine's scheduler.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use clap::builder::PossibleValuesParser;

use super::quoted;
use crate::processes::find_program;
use crate::scheduler::{Cluster, Clusters, Kind, Node};
use crate::text::counted;

const LOCAL: &str = "local";

pub struct Found {
    name: &'static str,
    /// The keys of its table in the configuration.
    pub table: String,
    pub cluster: Arc<Cluster>,
    pub nodes: Vec<Node>,
}

pub fn scheduler_names() -> PossibleValuesParser {
    PossibleValuesParser::new(Kind::COMMANDS.iter().map(|(_, name, _)| *name).chain([LOCAL]))
}

impl Found {
    async fn ask(name: &'static str, bin_dir: Option<&Path>) -> anyhow::Result<Self> {
        let mut table = format!("scheduler = {}\n", quoted(name));
        table.extend(bin_dir.map(|folder| format!("bin_dir = {}\n", quoted(folder.display()))));
        let clusters = Clusters::new(&BTreeMap::from([(name.into(), toml::from_str(&table)?)]));
        let cluster = clusters.get(name).context("no cluster was made")?.clone();
        let nodes = cluster.scheduler.nodes().await?.unwrap_or_default();
        Ok(Self { name, table, cluster, nodes })
    }

    pub fn summary(&self) -> String {
        let cards = self.nodes.iter().flat_map(|node| &node.cards);
        let gpus = counted(cards.map(|cards| u64::from(cards.total)).sum(), "GPU");
        match self.name {
            LOCAL => "No scheduler: notebooks will run on this machine. \
                      On a cluster, give --bin-dir."
                .into(),
            name => format!("Found {name}, with {gpus}."),
        }
    }
}

/// Packages leave commands behind for schedulers that do not run, so it must also answer.
pub async fn scheduler(wanted: Option<&str>, bin_dir: Option<PathBuf>) -> anyhow::Result<Found> {
    let may_be_local = wanted.map_or(bin_dir.is_none(), |name| name == LOCAL);
    let folders = match bin_dir {
        Some(folder) => vec![std::path::absolute(folder)?],
        None => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
    };
    let mut untried: Vec<_> =
        Kind::COMMANDS.iter().filter(|(_, name, _)| wanted.is_none_or(|w| w == *name)).collect();
    let mut complaints = Vec::new();
    for folder in &folders {
        let is_here = |command: &&str| find_program(Path::new(command), [folder.clone()]).is_some();
        let here: Vec<_> = untried.extract_if(.., |(.., all)| all.iter().all(is_here)).collect();
        for (_, name, _) in here {
            match Found::ask(name, Some(folder)).await {
                Ok(found) => return Ok(found),
                Err(error) => complaints
                    .push(format!("{name} in {} does not answer: {error}", folder.display())),
            }
        }
    }
    match complaints.is_empty() {
        true if may_be_local => Found::ask(LOCAL, None).await,
        true => bail!("no folder has all of a scheduler's commands; check --bin-dir"),
        false => bail!("{}\nChoose with --bin-dir or --scheduler.", complaints.join("\n")),
    }
}
