//! JupyterHub's OAuth, from the side of one of its services.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::{RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;

use crate::config;

pub struct Hub {
    /// Where the hub's proxy puts this service, without a last slash.
    pub prefix: String,
    url: Url,
    client_id: String,
    secret: String,
    http: reqwest::Client,
}

#[derive(Deserialize)]
pub struct User {
    pub name: String,
    #[serde(default)]
    pub admin: bool,
}

impl Hub {
    pub fn new(settings: &config::Hub) -> anyhow::Result<Self> {
        let url: Url = settings.url.parse()?;
        let secret = crate::http::read_token(&settings.token_file).context("hub.token_file")?;
        Ok(Self {
            prefix: format!("{}/services/{}", url.path().trim_end_matches('/'), settings.service),
            client_id: format!("service-{}", settings.service),
            http: crate::http::client(&url, Duration::from_secs(10))?,
            secret,
            url,
        })
    }

    /// The console's path under the hub.
    pub fn base(&self) -> String {
        format!("{}/admin", self.prefix)
    }

    /// The same, from anywhere.
    pub fn console_url(&self) -> String {
        self.url.origin().ascii_serialization() + &self.base()
    }

    fn api(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/hub/api/{path}", self.url.path().trim_end_matches('/')));
        url
    }

    /// With no `redirect_uri`, the hub uses the one that it has for the service.
    pub fn authorize_url(&self, state: &str, verifier: &str) -> Url {
        let mut url = self.api("oauth2/authorize");
        url.query_pairs_mut().extend_pairs([
            ("client_id", self.client_id.as_str()),
            ("response_type", "code"),
            ("state", state),
            ("code_challenge", &URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()))),
            ("code_challenge_method", "S256"),
        ]);
        url
    }

    pub async fn access_token(&self, code: &str, verifier: &str) -> anyhow::Result<String> {
        #[derive(Deserialize)]
        struct Granted {
            access_token: String,
        }
        let request = self.http.post(self.api("oauth2/token")).form(&[
            ("client_id", self.client_id.as_str()),
            ("client_secret", &self.secret),
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", verifier),
        ]);
        let response = self.send(request).await?;
        ensure!(
            response.status().is_success(),
            "The hub answered {}. If that lasts, check that hub.token_file holds the service's api_token.",
            response.status()
        );
        Ok(response.json::<Granted>().await?.access_token)
    }

    /// `None` once the hub has withdrawn the token, as it does when its user logs out.
    pub async fn user(&self, access_token: &str) -> anyhow::Result<Option<User>> {
        let response = self.send(self.http.get(self.api("user")).bearer_auth(access_token)).await?;
        match response.status() {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Ok(None),
            _ => Ok(Some(response.error_for_status()?.json().await?)),
        }
    }

    async fn send(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        request.send().await.map_err(|error| {
            anyhow!("The hub at {} cannot be reached: {}", self.url, crate::http::cause(error))
        })
    }
}
