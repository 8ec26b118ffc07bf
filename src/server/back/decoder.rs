//! Checks and parses bodies, so that a close or an expiry never waits behind someone else's megabytes.

use bytes::Bytes;
use crossbeam_channel::Receiver;

use super::housekeeping::defer_to_workers;
use crate::config::EngineKind;
use crate::server::job::{Decoded, Job};
use crate::server::reply::Reply;
use crate::server::request::{Change, RegistrationUpload, Task, Upload};
use crate::server::shared::Shared;
use crate::util::throttled;
use crate::wire::body::{QueueData, Route};
use crate::wire::json;
use crate::wire::registration::{BodyDigest, RegistrationBody, checksum};

pub fn run(shared: &Shared, uploads: &Receiver<Job<Upload>>) {
    defer_to_workers();
    while let Some(Job { task, ticket }) = shared.halt.or_next(uploads) {
        match task {
            Upload::Registration(upload) => match decode_registration(upload, shared) {
                Ok(task) => shared.queues.submit_decoded(Job { task, ticket }),
                Err(failure) => {
                    throttled!(
                        WARN,
                        "refused a registration from {}: {:?}",
                        ticket.link.peer,
                        failure.remark()
                    );
                    ticket.complete(Err(failure));
                }
            },
            Upload::Topic { topic, body } => match decode_entries(&body) {
                Ok(entries) => shared
                    .queues
                    .submit(Job { task: Task::Change(Change::RegisterTopic { topic, entries }), ticket }),
                Err(failure) => ticket.complete(Err(failure)),
            },
        }
    }
}

fn decode_registration(mut upload: Box<RegistrationUpload>, shared: &Shared) -> Result<Decoded, Reply> {
    if upload.checksum.take().is_some_and(|expected| checksum(&upload.body) != expected) {
        return Err(Reply::error("crc32 not match").fields([]));
    }
    let settings = shared.config.current();
    // The baseline reads every body, as upstream does.
    let digest =
        (settings.route_engine == EngineKind::Snapshot).then(|| BodyDigest::of(&upload.body, upload.version));
    let last =
        shared.leases.get(&upload.broker.cluster, &upload.broker.address).and_then(|lease| lease.digest);
    if let Some(digest) = digest.filter(|_| digest == last && !upload.must_parse) {
        return Ok(Decoded::Repeat { upload, digest });
    }
    let body = RegistrationBody::decode(&upload.body, upload.version, settings.max_inflated_bytes)?;
    Ok(Decoded::Parsed { broker: Box::new(upload.broker), body, digest })
}

fn decode_entries(body: &Bytes) -> Result<Vec<QueueData>, Reply> {
    if body.is_empty() {
        return Ok(Vec::new());
    }
    let route = json::parse::<Route>(body);
    Ok(route
        .map_err(|error| Reply::error(format_args!("the body is not a route: {}", json::describe(&error))))?
        .queue_datas)
}
