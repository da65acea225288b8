//! What is counted as it happens. Labels come from the configuration and from fixed lists.

use std::sync::LazyLock;
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    pub ended: Family<Labels, Counter>,
    pub queue_wait: Family<Labels, Histogram>,
    pub start: Family<Labels, Histogram>,
    calls: Family<Labels, Histogram>,
    errors: Family<Labels, Counter>,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    ended: Family::default(),
    queue_wait: Family::new_with_constructor(|| Histogram::new(exponential_buckets(1.0, 4.0, 10))),
    start: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.5, 2.0, 11))),
    calls: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.01, 2.5, 10))),
    errors: Family::default(),
});

impl Metrics {
    pub fn register(&self, registry: &mut Registry) {
        registry.register("spawns_ended", "Spawns that have ended, by reason", self.ended.clone());
        registry.register(
            "queue_wait_seconds",
            "From the request to the job's start",
            self.queue_wait.clone(),
        );
        registry.register("start_seconds", "From the job's start to ready", self.start.clone());
        registry.register("scheduler_call_seconds", "Calls to the scheduler", self.calls.clone());
        registry.register(
            "scheduler_errors",
            "Calls to the scheduler that failed",
            self.errors.clone(),
        );
    }

    pub async fn timed<T, E>(
        &self,
        cluster: &str,
        call: &str,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let labels = vec![("cluster", cluster.to_owned()), ("call", call.to_owned())];
        let began = Instant::now();
        let result = work.await;
        self.calls.get_or_create(&labels).observe(began.elapsed().as_secs_f64());
        self.errors.get_or_create(&labels).inc_by(result.is_err().into());
        result
    }
}
