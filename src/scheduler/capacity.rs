//! What GPUs a cluster has, and how many of them a job could get.

use serde::Serialize;
use utoipa::ToSchema;

use crate::profile::Size;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    /// Those that are open.
    pub queues: Vec<String>,
    pub closed_queues: Vec<String>,
    /// A job that names no queue can land here.
    pub in_default_queue: bool,
    pub features: Vec<String>,
    pub taking_jobs: bool,
    pub cards: Vec<Cards>,
}

/// A node's GPUs of one kind.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cards {
    /// The scheduler's name for the kind, as `gpu.type` takes it.
    pub kind: Option<String>,
    /// The driver's name for the card.
    pub model: Option<String>,
    pub capability: Option<f64>,
    pub memory: Option<Size>,
    pub total: u32,
    pub free: u32,
}

/// GPUs on the nodes that a profile can land on and that are taking jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Availability {
    pub free: u32,
    pub total: u32,
    /// The most that are free together.
    #[serde(skip)]
    pub most_on_one_node: u32,
}

impl Availability {
    pub fn count(nodes: &[Node], fits: impl Fn(&Node, &Cards) -> Option<bool>) -> Option<Self> {
        let mut sum = Self::default();
        for node in nodes.iter().filter(|node| node.taking_jobs) {
            let before = sum.free;
            for cards in &node.cards {
                if fits(node, cards)? {
                    sum.free = sum.free.saturating_add(cards.free);
                    sum.total = sum.total.saturating_add(cards.total);
                }
            }
            sum.most_on_one_node = sum.most_on_one_node.max(sum.free - before);
        }
        Some(sum)
    }
}
