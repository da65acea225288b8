use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use clap::Subcommand;

use super::{ConfigFile, output};
use crate::profile::{Options, Shelf};
use crate::scheduler::Clusters;

#[derive(Subcommand)]
pub enum Command {
    /// Look for mistakes in the profile files; needs no running service
    Check {
        #[command(flatten)]
        config: ConfigFile,
        /// [default: all]
        name: Option<String>,
    },
    /// Print the job that a profile makes; needs no running service
    Render {
        #[command(flatten)]
        config: ConfigFile,
        /// [default: the default profile]
        name: Option<String>,
        /// A choice, like gpus=2
        #[arg(long = "option", short, value_name = "KEY=VALUE", value_parser = key_and_value)]
        options: Vec<(String, String)>,
        #[arg(long, default_value = "user")]
        user: String,
    },
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.into(), value.into()))
        .ok_or("write it as KEY=VALUE")
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Check { config, name } => check(&load(&config, name)?.1),
        Command::Render { config, name, options, user } => {
            let (clusters, shelf) = load(&config, name)?;
            let options = options.into_iter().map(|(key, value)| (key, value.into())).collect();
            render(&clusters, &shelf, &options, &user)
        }
    }
}

/// With a name, the shelf holds only that profile.
fn load(config: &ConfigFile, name: Option<String>) -> anyhow::Result<(Arc<Clusters>, Shelf)> {
    let config = config.load()?;
    let clusters = Arc::new(Clusters::new(&config.clusters));
    let mut shelf = Shelf::clone(&config.catalog(&clusters)?.shelf());
    if let Some(name) = name {
        shelf.profiles.retain(|known, _| *known == name);
        shelf.broken.retain(|known, _| *known == name);
        if shelf.profiles.is_empty() && shelf.broken.is_empty() {
            bail!("there is no profile called {name}");
        }
    }
    Ok((clusters, shelf))
}

fn check(shelf: &Shelf) -> anyhow::Result<()> {
    for name in shelf.profiles.keys() {
        output::line(&format!("{name}: ok"))?;
    }
    if !shelf.broken.is_empty() {
        bail!(shelf.broken.values().map(ToString::to_string).collect::<Vec<_>>().join("\nerror: "));
    }
    anyhow::ensure!(!shelf.profiles.is_empty(), "the profiles folder has no .toml file");
    Ok(())
}

fn render(clusters: &Clusters, shelf: &Shelf, options: &Options, user: &str) -> anyhow::Result<()> {
    let Some((_, profile)) = shelf.ordered().first().copied() else {
        return check(shelf).context("there is nothing to render");
    };
    let job = crate::job::Job::new(profile, &profile.select(options)?, user)?;
    output::text(&clusters.of(profile)?.preview(job).map_err(|why| anyhow!(why))?)
}
