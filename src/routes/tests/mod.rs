//! The rules on a virtual clock, and the snapshots against their model and against racing readers.

mod admin_edits;
mod departures;
mod faults;
mod hiding;
mod registrations;
mod replies;
mod sim;
mod snapshots;
mod warm_start;
