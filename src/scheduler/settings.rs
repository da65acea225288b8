//! A `[clusters.NAME]` table of the configuration.

use std::path::PathBuf;

use minijinja::context;
use serde::Deserialize;

use crate::job::template;
use crate::toml_file::Mistake;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Slurm,
    #[default]
    Local,
}

impl Kind {
    /// The schedulers that are driven by commands: each one's name in the configuration, and the
    /// commands that the service runs.
    pub const COMMANDS: &[(Self, &str, &[&str])] =
        &[(Self::Slurm, "slurm", &["sbatch", "squeue", "scancel", "sinfo", "scontrol"])];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Connect {
    #[default]
    Direct,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub scheduler: Kind,
    pub bin_dir: Option<PathBuf>,
    pub launcher: Option<PathBuf>,
    pub node_address: Option<String>,
    #[serde(default)]
    pub connect: Connect,
    pub ports: Option<Ports>,
    #[serde(default)]
    pub allow_own_account: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Ports(pub u16, pub u16);

impl TryFrom<String> for Ports {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (first, last) = text.split_once('-').unwrap_or((&text, &text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first @ 1024..), Ok(last)) if first <= last => Ok(Self(first, last)),
            _ => Err(format!("`{text}` is not a range of ports from 1024 up, like `40000-40100`")),
        }
    }
}

impl Settings {
    pub fn mistakes(&self) -> Vec<Mistake> {
        let owners: &[(&str, bool, &[Kind])] = &[
            ("bin_dir", self.bin_dir.is_some(), &[Kind::Slurm]),
            ("allow_own_account", self.allow_own_account, &[Kind::Local]),
        ];
        let misplaced =
            owners.iter().filter(|(_, set, kinds)| *set && !kinds.contains(&self.scheduler));
        let mut mistakes: Vec<_> = misplaced
            .map(|(key, ..)| Mistake::new(*key, "does not apply to this scheduler"))
            .collect();
        for (key, path) in [("bin_dir", &self.bin_dir), ("launcher", &self.launcher)] {
            if path.as_ref().is_some_and(|path| path.is_relative()) {
                mistakes.push(Mistake::new(key, "must be an absolute path"));
            }
        }
        if let Some(Err(why)) = self.address_of("node1") {
            mistakes.push(Mistake::new("node_address", why));
        }
        mistakes
    }

    /// `None` where the scheduler's own address stands.
    pub fn address_of(&self, node: &str) -> Option<Result<String, String>> {
        Some(template::text(self.node_address.as_ref()?, context!(node)))
    }
}
