//! What a handler is given, and what is done around every one.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::net::reply::{Outcome, Reply};
use crate::net::{Access, IncomingRequest, Peer};
use crate::server::broker_history::RefusedBroker;
use crate::server::budget::Reservation;
use crate::server::events::ServerEvent;
use crate::server::mailbox::ConnectionHandle;
use crate::server::metrics::RefusalReason;
use crate::server::name_server::NameServer;
use crate::server::pool::Work;
use crate::util::throttled;
use crate::wire::Header;
use crate::wire::code::request::REGISTER_BROKER;

#[derive(Clone, Copy)]
pub enum Handler {
    /// Workers answer these in batches: see `lookup`.
    Lookup,
    /// A worker answers it or parks it: see `watch`.
    Watch,
    /// At once, on the worker. It must never wait, and its work must not grow with the tables.
    Worker(fn(&NameServer, &IncomingRequest) -> Outcome),
    /// An `async fn` on the runtime. All share one thread, so it leaves long work to the pool or the writer.
    Task(TaskFn),
}

pub type TaskFn = for<'a> fn(&'a Arc<NameServer>, &'a mut Call) -> BoxFuture<'a, Outcome>;

/// Makes a [`Handler::Task`] of an `async fn`.
macro_rules! task {
    ($handler:path) => {
        Handler::Task(|server, call| Box::pin($handler(server, call)))
    };
}
pub(super) use task;

/// A request that has left its worker.
pub struct Call {
    pub request: IncomingRequest<'static>,
    pub connection: Arc<ConnectionHandle>,
    pub reservation: Reservation,
}

impl Call {
    /// `unchecked` is the access rule, if the request was too long for its worker to check.
    pub async fn answer(mut self, server: Arc<NameServer>, unchecked: Option<Access>, run: TaskFn) -> Reply {
        if let Some(access) = unchecked {
            let (request, connection) = (self.request.clone(), Arc::clone(&self.connection));
            let check = move |server: &NameServer| authorize(server, access, &request, &connection);
            if let Err(refusal) = server.blocking(Work::Hash, check).await {
                return refusal;
            }
        }
        match run(&server, &mut self).await {
            Ok(mut reply) => {
                reply.body = server.bodies.share(reply.body);
                reply
            }
            Err(refusal) => {
                note_refusal(&server, &self.request.header, self.request.peer, refusal.remark());
                refusal
            }
        }
    }

    /// Changes a file, and logs a failure.
    pub async fn on_disk<T: Send + 'static>(
        &self,
        server: &Arc<NameServer>,
        change: impl FnOnce(&NameServer, &IncomingRequest) -> Result<T, Reply> + Send + 'static,
    ) -> Result<T, Reply> {
        let request = self.request.clone();
        let outcome = server.blocking(Work::Disk, move |server| change(server, &request)).await;
        server.wake_watcher();
        outcome.inspect_err(|refusal| {
            throttled!(WARN, "refused a change from {}: {:?}", self.connection.peer, refusal.remark());
        })
    }

    /// For a reply that anyone may have, but that tells an admin more.
    pub fn is_from_admin(&self, server: &NameServer) -> bool {
        server.authorizer.is_admin(&self.request, &server.config.current())
    }
}

pub fn authorize(
    server: &NameServer,
    access: Access,
    request: &IncomingRequest,
    connection: &ConnectionHandle,
) -> Result<(), Reply> {
    server.authorizer.check(access, request, &server.config.current()).inspect_err(|refusal| {
        server.metrics.refuse(RefusalReason::AllowList);
        note_refusal(server, &request.header, request.peer, refusal.remark());
    })?;
    if matches!(access, Access::Broker) {
        connection.mark_as_broker();
    }
    Ok(())
}

/// A refused registration is a problem, whatever refused it.
pub fn note_refusal(server: &NameServer, header: &Header, peer: Peer, cause: &str) {
    if header.code == REGISTER_BROKER {
        let refused = RefusedBroker::new(&header.fields, peer, cause);
        server.history.note_refusal(refused.clone());
        server.events.record(ServerEvent::Refused(refused));
    }
}
