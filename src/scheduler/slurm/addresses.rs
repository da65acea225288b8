//! Slurm's address for each node, which the job listing does not give.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::scheduler::{JobStatus, Listed, Scheduler};

#[derive(Default)]
pub struct Addresses(Mutex<HashMap<String, String>>);

impl Addresses {
    pub fn learn(&self, addresses: impl IntoIterator<Item = (String, String)>) {
        self.0.lock().extend(addresses);
    }

    /// For a node that is new, `scheduler` is asked for its nodes, and must `learn` from that.
    pub async fn add_to(&self, jobs: &mut [Listed], scheduler: &dyn Scheduler) {
        let running = |job: &&mut Listed| job.status == JobStatus::Running;
        let unseen = |node: &String| !self.0.lock().contains_key(node);
        let any_unseen = jobs.iter_mut().filter(running).any(|job| job.node.iter().any(unseen));
        let up_to_date = any_unseen && scheduler.nodes().await.is_ok();
        let mut addresses = self.0.lock();
        for job in jobs.iter_mut().filter(running) {
            let Some(node) = &job.node else { continue };
            if up_to_date {
                addresses.entry(node.clone()).or_insert_with(|| node.clone());
            }
            job.address = addresses.get(node).cloned();
        }
    }
}
