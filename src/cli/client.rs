//! The command line's connection to a running service.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;

use crate::api::{List, Problem};
use crate::http;

#[derive(clap::Args)]
pub struct Connection {
    /// Where the service is
    #[arg(long, env = "GPUSPAWNER_URL", default_value = "http://127.0.0.1:8642", global = true)]
    #[arg(value_parser = http::parse_url)]
    url: Url,
    /// A file that holds a token
    #[arg(long, env = "GPUSPAWNER_TOKEN_FILE", value_name = "FILE", global = true)]
    token_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unreachable(String);

/// What a script can tell from a failure. 2 is for a command line that is wrong.
pub fn exit_code(error: &anyhow::Error) -> u8 {
    match error.downcast_ref::<Problem>().map(|problem| problem.status) {
        Some(404) => 3,
        Some(400 | 413 | 422) => 4,
        Some(409 | 412 | 428) => 5,
        Some(401 | 403) => 6,
        Some(503) => 7,
        _ if error.is::<Unreachable>() => 7,
        _ => 1,
    }
}

pub struct Client {
    http: reqwest::Client,
    url: Url,
    token: String,
}

impl Connection {
    pub fn open(self) -> anyhow::Result<Client> {
        let file = self.token_file.context("give --token-file, or set GPUSPAWNER_TOKEN_FILE")?;
        Client::new(self.url, http::read_token(&file)?)
    }
}

impl Client {
    pub fn new(url: Url, token: String) -> anyhow::Result<Self> {
        Ok(Self { http: http::client(&url, Duration::from_secs(60))?, url, token })
    }

    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        self.http.request(method, url).bearer_auth(&self.token)
    }

    pub fn get(&self, path: &[&str]) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    /// A refusal comes back as a `Problem`.
    pub async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let response = request.send().await.map_err(|error| {
            let cause = http::cause(error);
            Unreachable(format!("cannot reach the service at {}: {cause}", self.url))
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let problem = response.json::<Problem>().await;
        Err(problem.map_or_else(|_| anyhow!("{} answered {status}", self.url), Into::into))
    }

    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        Ok(self.send(request).await?.json().await?)
    }

    /// Reads pages until there are no more, or `most` items have come.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl serde::Serialize,
        most: usize,
    ) -> anyhow::Result<Vec<T>> {
        let (mut items, mut cursor) = (Vec::new(), None);
        while items.len() < most {
            let request = self
                .get(&path.split('/').collect::<Vec<_>>())
                .query(query)
                .query(&[("cursor", cursor)]);
            let page: List<T> =
                self.json(request.query(&[("limit", (most - items.len()).min(1000))])).await?;
            items.extend(page.items);
            let Some(next) = page.next else { break };
            cursor = Some(next);
        }
        Ok(items)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::editing::EditError;

    #[test]
    fn each_kind_of_failure_has_its_own_exit_code() {
        let refusals = [
            EditError::no_profile("a"),
            EditError::Invalid(Vec::new()),
            EditError::Changed("a".into()),
            EditError::ReadOnly("why".into()),
        ];
        assert_eq!(refusals.map(|error| exit_code(&Problem::from(error).into())), [3, 4, 5, 6]);
        assert_eq!(exit_code(&anyhow!(Unreachable("down".into())).context("while listing")), 7);
        assert_eq!(exit_code(&anyhow!("anything else")), 1);
    }
}
