use crate::net::budget::Budget;

/// What peers make the name server hold. Clones share the counts.
#[derive(Clone, Default)]
pub struct Budgets {
    pub connections: Budget,
    /// Frames half received and replies not yet sent. They have half of `maxBufferedBytes`.
    pub buffered_bytes: Budget,
    /// Requests that wait for a thread. They have the other half, so neither kind can starve the other.
    pub queued_bytes: Budget,
    /// The large frames that are being read. Admission keeps them few.
    pub admitted_bytes: Budget,
    /// Route watches, from their parking to their reply.
    pub watches: Budget,
}
