//! Clients' bearer tokens: signed JWTs, each with a row by which it can be revoked.

use std::path::Path;

use anyhow::bail;
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};

use crate::keys;
use crate::profile::{Span, is_plain_name};
use crate::store::{Database, StoreError};

const AUDIENCE: &str = "gpuspawner";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Starts and stops its own spawns.
    Hub,
    /// Also sees and stops everyone's, and edits profiles.
    Admin,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Hub => "hub",
            Self::Admin => "admin",
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Claims {
    /// Spawns belong to the name, so a token can be replaced by another of the same name.
    #[serde(rename = "sub")]
    pub name: String,
    pub role: Role,
    jti: String,
    aud: String,
    iat: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    exp: Option<i64>,
}

#[derive(Debug, Serialize)]
pub struct Issued {
    pub id: String,
    pub name: String,
    pub role: String,
    pub created_at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("The token is malformed, or was not issued by this service.")]
    Invalid,
    #[error("The token has expired.")]
    Expired,
    #[error("The token has been revoked.")]
    Revoked,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Tokens {
    database: Database,
    encoding: EncodingKey,
    decoding: DecodingKey,
}

impl Tokens {
    pub fn open(state_dir: &Path) -> anyhow::Result<Self> {
        let (database, key) = (Database::open(state_dir)?, keys::signing_key(state_dir)?);
        Ok(Self {
            database,
            encoding: EncodingKey::from_secret(&key)?,
            decoding: DecodingKey::from_secret(&key)?,
        })
    }

    pub async fn create(
        &self,
        name: &str,
        role: Role,
        life: Option<Span>,
    ) -> anyhow::Result<String> {
        if !is_plain_name(name) {
            bail!("a token's name has up to 64 letters, digits, `.`, `_` and `-`");
        }
        let now = Timestamp::now().as_second();
        let claims = Claims {
            name: name.to_owned(),
            role,
            jti: keys::random_hex(8),
            aud: AUDIENCE.into(),
            iat: now,
            exp: life.map(|life| now + life.seconds().cast_signed()),
        };
        let token = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &self.encoding)?;
        self.database
            .call(move |db| {
                let row = params![claims.jti, claims.name, role.as_str(), now, claims.exp];
                Ok(db.execute("INSERT INTO tokens VALUES (?, ?, ?, ?, ?, NULL)", row)?)
            })
            .await?;
        Ok(token)
    }

    pub async fn verify(&self, token: &str) -> Result<Claims, TokenError> {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.set_audience(&[AUDIENCE]);
        validation.set_required_spec_claims(&["aud", "sub"]);
        validation.validate_exp = false;
        let decoded = jsonwebtoken::decode(token, &self.decoding, &validation);
        let claims = decoded.map_err(|_| TokenError::Invalid)?.claims;
        self.still_good(&claims).await?;
        Ok(claims)
    }

    /// For requests that outlast the check at their start.
    pub async fn still_good(&self, claims: &Claims) -> Result<(), TokenError> {
        if claims.exp.is_some_and(|expiry| expiry <= Timestamp::now().as_second()) {
            return Err(TokenError::Expired);
        }
        let id = claims.jti.clone();
        let revoked = self.database.call(move |db| {
            let mut query =
                db.prepare_cached("SELECT revoked_at NOTNULL FROM tokens WHERE id = ?")?;
            Ok(query.query_row([id], |row| row.get(0)).optional()?)
        });
        match revoked.await? {
            Some(false) => Ok(()),
            Some(true) => Err(TokenError::Revoked),
            None => Err(TokenError::Invalid),
        }
    }

    pub async fn list(&self) -> Result<Vec<Issued>, StoreError> {
        let time = |seconds: Option<i64>| Timestamp::from_second(seconds?).ok();
        let listing = self.database.call(move |db| {
            let mut query = db.prepare("SELECT * FROM tokens ORDER BY rowid")?;
            let rows = query.query_map([], |row| {
                Ok(Issued {
                    id: row.get("id")?,
                    name: row.get("name")?,
                    role: row.get("role")?,
                    created_at: time(row.get("created_at")?),
                    expires_at: time(row.get("expires_at")?),
                    revoked_at: time(row.get("revoked_at")?),
                })
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        });
        listing.await
    }

    /// Returns how many tokens that id or name matched.
    pub async fn revoke(&self, id_or_name: String) -> Result<usize, StoreError> {
        let sql =
            "UPDATE tokens SET revoked_at = ifnull(revoked_at, unixepoch()) WHERE ? IN (id, name)";
        self.database.call(move |db| Ok(db.execute(sql, [id_or_name])?)).await
    }
}
