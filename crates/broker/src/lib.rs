//! The bundle: topics, producers and subscriptions over one log.
//!
//! A [`Bundle`] is a state machine. [`Input`]s and the time go in, and [`Effect`]s come out; it
//! knows no protocol, no runtime and no clock. Whatever must wait for a store is a [`Job`], which
//! the driver runs elsewhere and answers with an [`Outcome`].

mod append;
mod bookmarks;
mod bundle;
mod consume;
mod cursor;
mod delays;
mod doubts;
mod durable;
mod inactivity;
mod index;
mod job;
mod live;
mod log;
mod lookup;
mod meter;
mod offset_set;
mod options;
mod policies;
mod produce;
mod query;
mod salvage;
mod sequences;
mod span_map;
mod state;
mod stats;
mod tier;
mod topic;
mod turn;

pub use bundle::{Bundle, Input};
pub use consume::CacheBudget;
pub use durable::{doubt_open_ledgers, listed_ledgers, used_bundles};
pub use job::{Job, Lane, Outcome, Stores};
pub use options::{BundleOptions, Capacity, HotLimits, Retention};
pub use policies::{Policies, Watch};
pub use salvage::{Findings, Salvage};
pub use tier::{Inventory, Restored, Stocktake, restore};
pub use turn::Effect;
