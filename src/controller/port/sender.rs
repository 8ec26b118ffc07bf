use parking_lot::Mutex;

/// What handlers know of the connection that a request came on. The request has its address.
pub struct Sender {
    /// Never reused.
    pub connection: u64,
    /// The other node whose address this connection is known to have.
    pub verified_peer: Mutex<Option<String>>,
}

impl Sender {
    pub fn is_verified_peer(&self) -> bool {
        self.verified_peer.lock().is_some()
    }
}
