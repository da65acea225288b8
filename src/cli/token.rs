use anyhow::ensure;
use clap::Subcommand;

use super::{ConfigFile, output};
use crate::profile::Span;
use crate::token::{Role, Tokens};

const ADMIN_LIFE: Span = Span::from_seconds(90 * 24 * 3600);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigFile,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print a new token
    Create {
        #[arg(long)]
        role: Role,
        /// Spawns belong to the name: use one for each hub, and the same one to replace a token
        #[arg(long)]
        name: String,
        /// How long it lasts, like 30d [default: for ever for a hub, 90d for an admin]
        #[arg(long, value_name = "TIME")]
        expires: Option<Span>,
    },
    /// List the tokens that have been created
    List {
        #[arg(long)]
        json: bool,
    },
    /// Revoke one token by its id, or all tokens of a name
    Revoke { id_or_name: String },
}

pub async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let state_dir = arguments.config.load()?.state_dir;
    if arguments.config.config.is_none() {
        eprintln!("No --config was given, so these are the tokens of ./{}.", state_dir.display());
    }
    crate::processes::become_owner_of(&state_dir)?;
    let tokens = Tokens::open(&state_dir)?;
    match arguments.command {
        Command::Create { role, name, expires } => {
            let life = expires.or((role == Role::Admin).then_some(ADMIN_LIFE));
            output::line(&tokens.create(&name, role, life).await?)
        }
        Command::List { json: true } => output::json(&tokens.list().await?),
        Command::List { json: false } => {
            let rows = tokens.list().await?.into_iter().map(|token| {
                let [created, expires, revoked] =
                    [token.created_at, token.expires_at, token.revoked_at]
                        .map(|time| time.map_or("-".into(), output::time));
                [token.id, token.name, token.role, created, expires, revoked]
            });
            output::table(["ID", "NAME", "ROLE", "CREATED", "EXPIRES", "REVOKED"], rows)
        }
        Command::Revoke { id_or_name } => {
            let count = tokens.revoke(id_or_name.clone()).await?;
            ensure!(count > 0, "no token has the id or name {id_or_name}");
            output::line(&format!("Revoked {}.", crate::text::counted(count as u64, "token")))
        }
    }
}
