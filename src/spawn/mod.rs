//! A spawn's life: pure transitions (`lifecycle`), what is due next (`reconciler`), the work
//! itself (`worker`), and the handle that the rest of the service uses (`Spawns`).

mod admission;
mod context;
mod handle;
mod hardware;
mod history;
mod lifecycle;
mod limits;
mod logs;
mod reads;
mod reconciler;
mod record;
mod table;
mod tunnels;
pub mod usage;
mod view;
mod waiting;
mod worker;

#[cfg(test)]
mod tests;

pub use admission::{Refusal, Request};
pub use context::Context;
pub use handle::{Admitted, Link, LinkRefusal, Spawns};
pub use lifecycle::Event;
pub use limits::Limits;
pub use record::{Launch, Outcome, Spawn, State};
pub use table::{Filter, Page, Step};
pub use view::SpawnView;
