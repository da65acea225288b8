//! A `[clusters.NAME]` table of the configuration.

use std::path::PathBuf;

use minijinja::context;
use serde::Deserialize;

use super::{gridengine, htcondor, slurm};
use crate::http;
use crate::job::template;
use crate::profile::is_plain_name;
use crate::toml_file::Mistake;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Slurm,
    Slurmrestd,
    Htcondor,
    Gridengine,
    #[default]
    Local,
}

/// A scheduler that is driven by commands.
pub struct Commands {
    pub kind: Kind,
    /// As the configuration spells `kind`.
    pub name: &'static str,
    /// Those that the service cannot do without.
    pub programs: &'static [&'static str],
    /// What they get from the service's environment, to find their cluster.
    pub variables: &'static [&'static str],
}

impl Kind {
    pub const BY_COMMANDS: &[Commands] =
        &[slurm::COMMANDS, htcondor::COMMANDS, gridengine::COMMANDS];

    pub fn commands(self) -> Option<&'static Commands> {
        Self::BY_COMMANDS.iter().find(|commands| commands.kind == self)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Connect {
    #[default]
    Direct,
    Tunnel,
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
    /// What follows `ssh` on a command line, to reach a login node.
    pub ssh: Option<String>,
    pub slurm_cluster: Option<String>,
    pub url: Option<String>,
    pub jwt_key_file: Option<PathBuf>,
    pub gpu_resource: Option<String>,
    pub shared_file_system: Option<bool>,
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
        let by_commands = &Vec::from_iter(Kind::BY_COMMANDS.iter().map(|commands| commands.kind));
        let owners: &[(&str, bool, &[Kind])] = &[
            ("bin_dir", self.bin_dir.is_some(), by_commands),
            ("ssh", self.ssh.is_some(), by_commands),
            ("slurm_cluster", self.slurm_cluster.is_some(), &[Kind::Slurm]),
            ("url", self.url.is_some(), &[Kind::Slurmrestd]),
            ("jwt_key_file", self.jwt_key_file.is_some(), &[Kind::Slurmrestd]),
            ("gpu_resource", self.gpu_resource.is_some(), &[Kind::Gridengine]),
            ("shared_file_system", self.shared_file_system.is_some(), &[Kind::Htcondor]),
            ("allow_own_account", self.allow_own_account, &[Kind::Local]),
        ];
        let misplaced =
            owners.iter().filter(|(_, set, kinds)| *set && !kinds.contains(&self.scheduler));
        let mut mistakes: Vec<_> = misplaced
            .map(|(key, ..)| Mistake::new(*key, "does not apply to this scheduler"))
            .collect();
        let mut require = |key: &str, holds: bool, rule: &str| {
            mistakes.extend((!holds).then(|| Mistake::new(key, rule)))
        };
        for (key, path) in [("bin_dir", &self.bin_dir), ("launcher", &self.launcher)] {
            require(
                key,
                path.as_ref().is_none_or(|path| path.is_absolute()),
                "must be an absolute path",
            );
        }
        for (key, name) in
            [("slurm_cluster", &self.slurm_cluster), ("gpu_resource", &self.gpu_resource)]
        {
            require(key, name.as_deref().is_none_or(is_plain_name), "must be one plain name");
        }
        require(
            "node_address",
            self.node_address.is_none() || self.connect == Connect::Direct,
            "a tunnel needs no address for the node",
        );
        let has_words = |text: &str| shlex::split(text).is_some_and(|words| !words.is_empty());
        require(
            "ssh",
            self.ssh.as_deref().is_none_or(has_words),
            "must be like `account@login.example.org`",
        );
        if self.scheduler == Kind::Slurmrestd {
            require(
                "url",
                self.url.as_deref().is_some_and(|url| http::parse_url(url).is_ok()),
                "slurmrestd needs one, like `https://slurm.example.org:6820`",
            );
            require(
                "jwt_key_file",
                self.jwt_key_file.is_some(),
                "slurmrestd needs Slurm's JWT key",
            );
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
