//! Copying on a cluster: Apache DataFusion Ballista, with one operator of ours.
//!
//! Run one [`Scheduler`] and an [`Executor`] on each machine, and give the scheduler's URL to
//! [`WarehouseBuilder::cluster`](crate::WarehouseBuilder::cluster). Executors then copy the data files of deep
//! clones and moves. They never write a log or open the catalog.
//!
//! **Ballista has no authentication.** Whoever reaches one of its ports can use the executors' rights to storage.

mod address;
mod checks;
mod client;
mod executor;
mod operator;
mod scheduler;
mod session;
mod split;
mod task;
mod watch;

pub use self::executor::Executor;
pub use self::scheduler::Scheduler;
