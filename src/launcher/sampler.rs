//! Measures the job's cards and Jupyter's activity, for as long as the child runs.

use std::pin::pin;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::gpus::{PATIENCE, Tools};
use super::output::Output;
use super::probe::Probe;
use crate::wire::{Hardware, Reading, Run};

pub struct Sampler {
    asked_for: u32,
    interval: Duration,
    token: String,
    probe: Probe,
    last_activity: Option<Value>,
}

impl Sampler {
    pub fn new(run: &Run, probe: Probe) -> Self {
        Self {
            asked_for: run.gpus,
            interval: Duration::from_secs(run.sample_seconds.max(1)),
            token: run.env.get("JUPYTERHUB_API_TOKEN").cloned().unwrap_or_default(),
            probe,
            last_activity: None,
        }
    }

    /// Starts once the set-up is done, and has said where its tools are.
    pub async fn keep_sampling(mut self, tools: oneshot::Receiver<Tools>, output: Output) {
        let Ok(tools) = tools.await else { return };
        let toolkit = tools.toolkit_version().await;
        let mut is_first = true;
        loop {
            let mut asking = pin!(tools.ask(self.asked_for));
            let in_time = timeout(PATIENCE, &mut asking).await.ok();
            let hangs = in_time.is_none();
            let answer = in_time.unwrap_or_default();
            let (cards, usage) = answer.cards.map(|cards| cards.into_iter().unzip()).unzip();
            // Jupyter is asked only where its answer can matter, and once it can be listening.
            let quiet = !is_first && usage.is_some() && self.is_quiet().await.unwrap_or(false);
            let hardware = Hardware { cards, driver: answer.driver, toolkit: toolkit.clone() };
            output.report(Reading { hardware, usage, quiet });
            is_first = false;
            if hangs {
                asking.await;
            }
            tokio::time::sleep(self.interval).await;
        }
    }

    /// No kernel is busy, and nothing has happened since the last sample.
    async fn is_quiet(&mut self) -> Option<bool> {
        let before = self.last_activity.take();
        let (status, kernels) = self.probe.activity(&self.token).await?;
        self.last_activity = Some(status.get("last_activity")?.clone());
        let is_busy = kernels.as_array()?.iter().any(|kernel| kernel["execution_state"] == "busy");
        Some(!is_busy && self.last_activity == before)
    }
}
