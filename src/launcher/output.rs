//! The child's output on its way to the service. When there is too much, the end is kept.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::{Notify, oneshot};

use super::gpus::Tools;
use crate::wire::{FAILURE_PREFIX, Reading};

/// Starts the line with which the end of the set-up tells the launcher of its `Tools`.
pub const TOOLS_PREFIX: &str = "gpuspawner: tools: ";

const MAX_UNSENT: usize = 32 * 1024;
const MAX_LINE: u64 = 8 * 1024;

#[derive(Clone, Default)]
pub struct Output {
    unsent: Arc<Mutex<String>>,
    reading: Arc<Mutex<Option<Reading>>>,
    arrived: Arc<Notify>,
}

/// What a child's output says about why it ended.
#[derive(Default)]
pub struct LastWords {
    pub failure: Option<String>,
    pub line: String,
    /// jupyterhub-singleuser exits if its hub has not answered five tries.
    pub missed_hub: bool,
}

impl Output {
    pub fn push(&self, text: &str) {
        let mut unsent = self.unsent.lock();
        unsent.push_str(text);
        if unsent.len() > 2 * MAX_UNSENT {
            let cut = unsent.ceil_char_boundary(unsent.len() - MAX_UNSENT);
            unsent.replace_range(..cut, "[some output was dropped]\n");
        }
        self.arrived.notify_one();
    }

    pub fn take(&self) -> String {
        std::mem::take(&mut self.unsent.lock())
    }

    pub fn report(&self, reading: Reading) {
        *self.reading.lock() = Some(reading);
        self.arrived.notify_one();
    }

    pub fn take_reading(&self) -> Option<Reading> {
        self.reading.lock().take()
    }

    pub async fn arrived(&self) {
        self.arrived.notified().await;
    }

    /// Copies `pipe` to its end, without `secrets`: a set-up may well print its environment.
    pub async fn collect(
        self,
        pipe: impl AsyncRead + Unpin,
        secrets: Vec<String>,
        tools: oneshot::Sender<Tools>,
    ) -> LastWords {
        let (mut pipe, mut tools) = (BufReader::new(pipe), Some(tools));
        let (mut bytes, mut last) = (Vec::new(), LastWords::default());
        while let Ok(1..) = (&mut pipe).take(MAX_LINE).read_until(b'\n', &mut bytes).await {
            let mut line = String::from_utf8_lossy(&bytes).into_owned();
            if let Some((before, json)) = line.split_once(TOOLS_PREFIX)
                && let Some(tools) = tools.take()
            {
                let _ = tools.send(serde_json::from_str(json).unwrap_or_default());
                line.truncate(before.len());
                // What the set-up printed does not explain the command's end.
                last.line.clear();
            }
            let line = secrets.iter().fold(line, |line, secret| line.replace(secret, "[secret]"));
            self.push(&line);
            last.missed_hub |= line.contains("Failed to connect to my Hub") && line.contains("5/5");
            match line.trim().strip_prefix(FAILURE_PREFIX) {
                Some(failure) => last.failure = Some(failure.to_owned()),
                None if !line.trim().is_empty() => last.line = line,
                None => {}
            }
            bytes.clear();
            // A child that prints without end must not starve the connection or the signals.
            tokio::task::coop::consume_budget().await;
        }
        last
    }
}
