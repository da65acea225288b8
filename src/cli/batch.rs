//! The three commands through which stock batchspawner uses the service.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::Subcommand;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Client, Connection};
use super::output;
use crate::api::Problem;
use crate::profile::check_variable_name;
use crate::spawn::{SpawnView, State};
use crate::text::one_line;

const REQUEST_VARIABLE: &str = "GPUSPAWNER_REQUEST";
/// Ours, and those of the hub's shell, which say nothing true of the node.
const NOT_FOR_THE_JOB: [&str; 7] =
    [REQUEST_VARIABLE, "GPUSPAWNER_URL", "GPUSPAWNER_TOKEN_FILE", "PWD", "OLDPWD", "SHLVL", "_"];
const STATUS_PATIENCE: Duration = Duration::from_secs(10);
/// Enough for a restart of the service. batchspawner cannot tell a user what it is waiting for.
const OUTAGE_PATIENCE: Duration = Duration::from_secs(30);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Ask for a notebook for $JUPYTERHUB_USER, and print its id
    ///
    /// Standard input has a line of KEY=VALUE for each choice, like profile=a30.
    Submit,
    /// Print `pending`, `running HOST PORT`, `ended` or `unknown`, and never fail
    Status { id: String },
    /// Stop a notebook; it succeeds for one that is gone
    Cancel { id: String },
}

/// What only the hub may say. It cannot be in the script, any part of which a user can replace.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct FromHub {
    command: Vec<String>,
    groups: Vec<String>,
    options: BTreeMap<String, Value>,
}

pub async fn run(Arguments { connection, command }: Arguments) -> anyhow::Result<()> {
    match command {
        Command::Submit => {
            let script =
                std::io::read_to_string(std::io::stdin()).context("cannot read choices")?;
            let body = request(&script, environment())?;
            let client = connection.open()?;
            let post = || client.request(Method::POST, &["spawns"]).json(&body);
            output::line(&persist(&client, post).await?.id)
        }
        Command::Status { id } => output::line(&one_line(&match read(connection, &id).await {
            Ok(spawn) => status(spawn),
            Err(error) if problem_status(&error) == Some(404) => {
                format!("unknown missing: {error}")
            }
            Err(error) => format!("unknown {error:#}"),
        })),
        Command::Cancel { id } => {
            let client = connection.open()?;
            let delete = || client.request(Method::DELETE, &["spawns", &id]).query(&[("wait", 8)]);
            match persist(&client, delete).await {
                Err(error) if problem_status(&error) != Some(404) => Err(error),
                _ => Ok(()),
            }
        }
    }
}

fn environment() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

fn request(script: &str, mut env: BTreeMap<String, String>) -> anyhow::Result<Value> {
    let user = env.get("JUPYTERHUB_USER").cloned().context("JUPYTERHUB_USER is not set")?;
    let from_hub = env.get(REQUEST_VARIABLE).map(|text| serde_json::from_str(text)).transpose();
    let FromHub { command, groups, mut options } =
        from_hub.with_context(|| format!("cannot read {REQUEST_VARIABLE}"))?.unwrap_or_default();
    for line in script.lines().filter(|line| !line.trim().is_empty()) {
        let (key, value) = line.split_once('=').with_context(|| {
            format!("`{}` in batch_script is not a choice, like profile=a30", one_line(line))
        })?;
        if !value.trim().is_empty() {
            options.insert(key.trim().to_owned(), value.trim().into());
        }
    }
    env.retain(|name, _| {
        !NOT_FOR_THE_JOB.contains(&name.as_str()) && check_variable_name(name).is_ok()
    });
    Ok(json!({
        "user": user,
        "server": env.get("JUPYTERHUB_SERVER_NAME").map_or("", String::as_str),
        "groups": groups,
        "profile": options.remove("profile"),
        "options": options,
        "command": command,
        "env": env,
        // The hub starts only a server that it believes is not running.
        "takeover": true,
    }))
}

async fn read(connection: Connection, id: &str) -> anyhow::Result<SpawnView> {
    let client = connection.open()?;
    client.json(client.get(&["spawns", id]).timeout(STATUS_PATIENCE)).await
}

fn status(spawn: SpawnView) -> String {
    match spawn.endpoint {
        Some(endpoint) => format!("running {} {}", endpoint.host, endpoint.port),
        None if spawn.state == State::Ended => format!("ended {}", spawn.message),
        // Once told "running", batchspawner stops asking, and would miss a failed start.
        None => format!("pending {}", spawn.message),
    }
}

fn problem_status(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Problem>().map(|problem| problem.status)
}

/// Repeats a request until the service gives it a definite answer.
async fn persist(
    client: &Client,
    request: impl Fn() -> RequestBuilder,
) -> anyhow::Result<SpawnView> {
    let start = Instant::now();
    loop {
        let error = match client.json(request()).await {
            Ok(spawn) => return Ok(spawn),
            Err(error) => error,
        };
        if problem_status(&error).is_some_and(|status| status < 500)
            || start.elapsed() > OUTAGE_PATIENCE
        {
            return Err(error);
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}
