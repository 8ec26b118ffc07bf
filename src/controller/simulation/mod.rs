//! Real nodes with made-up brokers, disks and network, on virtual time. The same seed gives the same run.
//!
//! `stories` are scripted, and `random` draws its faults from a seed. `history` checks both as they run.

mod broker;
mod disk;
mod executor;
mod heartbeats;
mod history;
mod network;
mod random;
mod replication;
mod stories;
mod world;

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
