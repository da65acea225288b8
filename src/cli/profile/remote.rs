//! The profile commands that talk to a running service.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use clap::Subcommand;
use reqwest::{Method, RequestBuilder, StatusCode, header};
use serde_json::Value;

use crate::api::Problem;
use crate::cli::client::{Client, Connection};
use crate::cli::output;
use crate::editing::{EditError, Review, Revision, diff};
use crate::text::one_line;
use crate::toml_file::{self, BadFile};

#[derive(clap::Args)]
pub struct Service {
    #[command(flatten)]
    connection: Connection,
    /// Print JSON, as the API gives it
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Guard {
    /// Go ahead only if the profile still has this ETag, which `show` prints
    #[arg(long, value_name = "ETAG")]
    if_match: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// List the profiles in service, in the order that users see
    List {
        #[command(flatten)]
        service: Service,
    },
    /// Print a profile's file, and its ETag to standard error
    Show {
        name: String,
        #[command(flatten)]
        service: Service,
    },
    /// Check a file, and make it a profile
    Apply {
        file: PathBuf,
        /// [default: the file's name, without .toml]
        #[arg(long)]
        name: Option<String>,
        /// Only check it and print its job
        #[arg(long)]
        dry_run: bool,
        /// Save it even if its jobs would not work on the cluster as it is now
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        guard: Guard,
        #[command(flatten)]
        service: Service,
    },
    /// Delete a profile; its notebooks run on, and it can be restored
    Delete {
        name: String,
        #[command(flatten)]
        guard: Guard,
        #[command(flatten)]
        connection: Connection,
    },
    /// List who changed a profile and when, newest first
    History {
        name: String,
        /// Print each change too
        #[arg(long)]
        diff: bool,
        #[command(flatten)]
        service: Service,
    },
    /// Put an earlier revision back in service
    Restore {
        name: String,
        revision: i64,
        /// Restore it even if its jobs would not work on the cluster as it is now
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        guard: Guard,
        #[command(flatten)]
        service: Service,
    },
}

impl Guard {
    fn on(self, request: RequestBuilder) -> RequestBuilder {
        match self.if_match {
            Some(any) if any == "*" => request.header(header::IF_MATCH, any),
            Some(tag) => request.header(header::IF_MATCH, format!("\"{}\"", tag.trim_matches('"'))),
            None => request,
        }
    }
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::List { service } => {
            let profiles = service.connection.open()?.list("profiles", &(), usize::MAX).await?;
            if service.json { output::json(&profiles) } else { list(&profiles) }
        }
        Command::Show { name, service: Service { connection, json } } => {
            let path = ["profiles", &name, "file"];
            let (tag, text) =
                read(&connection.open()?, if json { &path[..2] } else { &path }).await?;
            eprintln!("ETag: {}", one_line(&tag));
            if json { output::json(&text.parse::<Value>()?) } else { output::text(&text) }
        }
        Command::Apply { file, name, dry_run, force, guard, service } => {
            let stem = || Some(file.file_stem()?.to_str()?.to_owned());
            let name = name.or_else(stem).context("give the profile a --name")?;
            let applied = match dry_run {
                true => check(service, &name, &file).await,
                false => apply(service, &name, &file, force, guard).await,
            };
            applied.map_err(|error| by_line(error, &file))
        }
        Command::Delete { name, guard, connection } => {
            let client = connection.open()?;
            client.send(guard.on(client.request(Method::DELETE, &["profiles", &name]))).await?;
            output::line(&format!("Deleted {name}."))
        }
        Command::History { name, diff, service } => {
            let path = format!("profiles/{name}/revisions");
            let revisions = service.connection.open()?.list(&path, &(), usize::MAX).await?;
            if service.json { output::json(&revisions) } else { history(revisions, diff) }
        }
        Command::Restore { name, revision, force, guard, service } => {
            let client = service.connection.open()?;
            let path = ["profiles", &name, "revisions", &revision.to_string(), "restore"];
            let request = guard.on(client.request(Method::POST, &path)).query(&[("force", force)]);
            let done = format!("Restored revision {revision} of {name}.");
            report(&client.json(request).await?, service.json, &done)
        }
    }
}

/// The ETag and the body.
async fn read(client: &Client, path: &[&str]) -> anyhow::Result<(String, String)> {
    let response = client.send(client.get(path)).await?;
    let tag = response.headers().get(header::ETAG).and_then(|tag| tag.to_str().ok());
    Ok((tag.unwrap_or_default().trim_matches('"').to_owned(), response.text().await?))
}

fn with_toml(request: RequestBuilder, text: &str) -> RequestBuilder {
    request.header(header::CONTENT_TYPE, "application/toml").body(text.to_owned())
}

async fn check(service: Service, name: &str, file: &Path) -> anyhow::Result<()> {
    let client = service.connection.open()?;
    let request = client.request(Method::POST, &["profiles", name, "check"]);
    let review: Review = client.json(with_toml(request, &toml_file::read(file)?)).await?;
    match service.json {
        true => output::json(&review)?,
        false => output::text(review.preview.as_deref().unwrap_or_default())?,
    }
    review.unchecked.iter().for_each(|why| warn(why));
    let found = [review.mistakes, review.objections].concat();
    anyhow::ensure!(found.is_empty(), Problem::from(EditError::Invalid(found)));
    Ok(())
}

async fn apply(
    service: Service,
    name: &str,
    file: &Path,
    force: bool,
    guard: Guard,
) -> anyhow::Result<()> {
    let (client, text) = (service.connection.open()?, toml_file::read(file)?);
    let is_missing = |problem: &Problem| problem.status == StatusCode::NOT_FOUND;
    let (tag, old) = match read(&client, &["profiles", name, "file"]).await {
        Err(error) if error.downcast_ref().is_some_and(is_missing) => (None, None),
        found => found.map(|(tag, old)| (Some(tag), Some(old)))?,
    };
    let request = client.request(Method::PUT, &["profiles", name]).query(&[("force", force)]);
    let request = Guard { if_match: guard.if_match.or(tag) }.on(with_toml(request, &text));
    let done = match old {
        None => format!("Created {name}."),
        Some(old) if old == text => format!("{name} is unchanged."),
        Some(old) => format!("{}Replaced {name}.", diff(&old, &text)),
    };
    report(&client.json(request).await?, service.json, &done)
}

/// Spells a refusal's mistakes as a compiler would, so that editors can jump to them.
fn by_line(error: anyhow::Error, file: &Path) -> anyhow::Error {
    match error.downcast::<Problem>() {
        Ok(problem) if !problem.mistakes.is_empty() => {
            let bad =
                BadFile { file: file.display().to_string(), mistakes: problem.mistakes.clone() };
            let can_force = problem.code == "profile_cannot_run";
            let advice = if can_force { "\nTo save it anyway, add --force." } else { "" };
            anyhow!(Problem { detail: format!("{bad}{advice}"), ..problem })
        }
        other => other.map_or_else(|error| error, Into::into),
    }
}

fn warn(warning: &str) {
    eprintln!("warning: {}", one_line(warning));
}

fn report(saved: &Value, json: bool, done: &str) -> anyhow::Result<()> {
    saved["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str).for_each(warn);
    if json { output::json(saved) } else { output::line(done) }
}

fn list(profiles: &[Value]) -> anyhow::Result<()> {
    let rows = profiles.iter().map(|profile| {
        let [name, title, queue] =
            ["name", "title", "queue"].map(|key| one_line(profile[key].as_str().unwrap_or("-")));
        let free = match &profile["availability"] {
            Value::Null => "-".into(),
            gpus => format!("{} of {}", gpus["free"], gpus["total"]),
        };
        let marks = [
            ("default", "default"),
            ("disabled", "disabled"),
            ("groups", "some groups"),
            ("users", "some users"),
            ("mistakes", "file is broken"),
        ];
        let marks = marks.into_iter().filter(|(key, _)| profile.get(key).is_some());
        [name, title, queue, free, marks.map(|(_, mark)| mark).collect::<Vec<_>>().join(", ")]
    });
    output::table(["NAME", "TITLE", "QUEUE", "FREE GPUS", "NOTES"], rows)
}

fn history(revisions: Vec<Revision>, with_diffs: bool) -> anyhow::Result<()> {
    let row = |revision: &Revision| {
        let action =
            format!("{}{}", revision.action, if revision.broken { " (broken)" } else { "" });
        [revision.number.to_string(), output::time(revision.at), revision.author.clone(), action]
    };
    if !with_diffs {
        return output::table(["REVISION", "WHEN", "WHO", "WHAT"], revisions.iter().map(row));
    }
    revisions.iter().try_for_each(|revision| {
        output::line(&format!("revision {}\n{}", row(revision).join("  "), revision.diff))
    })
}
