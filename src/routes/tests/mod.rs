//! The rules on a virtual clock, and the snapshots against their model and against racing readers.

mod admin_edits;
mod departures;
mod faults;
mod hiding;
mod loans;
mod peer_faults;
mod registrations;
mod replies;
mod sim;
mod snapshots;
