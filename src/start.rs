//! Putting a [`Server`] together. HTTP reads the server's state, so the server's own module cannot start it.

use std::sync::Arc;

use crate::admin::Admin;
use crate::{Config, Server, StartError};

impl Server {
    /// Opens the files, copies the routes of `warmStartPeers` if there are any, and opens the ports.
    /// The server answers from the moment that this returns.
    pub fn start(config: Config) -> Result<Self, StartError> {
        let admin = Admin::open(config.settings()).map_err(StartError::of)?;
        let mut server = Self::open(config)?;
        if let Some(admin) = admin {
            let shared = Arc::clone(server.threads.shared());
            server.http_address = Some(admin.address);
            server.threads.spawn("http", |_| admin.run(shared))?;
        }
        Ok(server)
    }
}
