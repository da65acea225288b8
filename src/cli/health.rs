//! Asking the service on this machine whether it is ready.

use std::time::Duration;

use anyhow::anyhow;

use crate::config::Config;

/// The main listener, as this machine reaches it.
pub fn local_url(config: &Config) -> String {
    let address = crate::http::locally(config.listen.0);
    format!("{}://{address}", if config.tls.is_some() { "https" } else { "http" })
}

/// Only for learning whether something answers: it trusts any certificate, so it sends no secret.
pub async fn knock(url: &str) -> anyhow::Result<reqwest::Response> {
    let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(10));
    let client = client.tls_certs_only([]).tls_danger_accept_invalid_certs(true).build()?;
    let response = client.get(url).send().await;
    response.map_err(|error| anyhow!("no answer from {url}: {}", crate::http::cause(error)))
}

pub async fn ready(config: &Config) -> anyhow::Result<()> {
    knock(&format!("{}/readyz", local_url(config))).await?.error_for_status()?;
    Ok(())
}
