mod remote;

use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use clap::Subcommand;

use super::{ConfigFile, output};
use crate::job::toolkit::toolkit_mistake;
use crate::profile::{Options, Shelf, default_among, json_schema};
use crate::scheduler::Clusters;
use crate::toml_file::BadFile;

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Remote(remote::Command),
    /// Print the JSON Schema of a profile file, for completion in editors
    Schema,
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
        Command::Remote(command) => remote::run(command).await,
        Command::Schema => output::json(&json_schema()),
        Command::Check { config, name } => {
            let (clusters, shelf) = load(&config, name)?;
            check(&clusters, &shelf)
        }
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

fn check(clusters: &Clusters, shelf: &Shelf) -> anyhow::Result<()> {
    let mut bad: Vec<_> = shelf.broken.values().map(ToString::to_string).collect();
    for (name, profile) in &shelf.profiles {
        let text = shelf.files.get(name).map_or("", |text| text);
        let found = [
            shelf.second_default(name, profile),
            toolkit_mistake(profile),
            clusters.preview(profile).err(),
        ];
        let mistakes: Vec<_> = found.into_iter().flatten().map(|m| m.placed(text)).collect();
        match mistakes.is_empty() {
            true => output::line(&format!("{name}: ok"))?,
            false => bad.push(BadFile { file: format!("{name}.toml"), mistakes }.to_string()),
        }
    }
    if !bad.is_empty() {
        bail!(bad.join("\nerror: "));
    }
    anyhow::ensure!(!shelf.profiles.is_empty(), "the profiles folder has no .toml file");
    Ok(())
}

fn render(clusters: &Clusters, shelf: &Shelf, options: &Options, user: &str) -> anyhow::Result<()> {
    let Some((_, profile)) = default_among(&shelf.ordered()) else {
        return check(clusters, shelf).context("there is nothing to render");
    };
    let job = crate::job::Job::new(profile, &profile.select(options)?, user)?;
    output::text(&clusters.of(profile)?.preview(job).map_err(|why| anyhow!(why))?)
}
