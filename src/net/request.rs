//! A request as the handlers of both ports get it.

use std::fmt::Display;

use bytes::Bytes;

use super::Peer;
use super::reply::Reply;
use crate::config::{LiveConfig, Settings, UpdateError};
use crate::util::throttled;
use crate::wire::code::response;
use crate::wire::{FieldError, Fields, Header};

/// Hashing this much takes about as long as a system call or two.
const QUICKLY_VERIFIED_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub struct IncomingRequest<'a> {
    pub header: Header<'a>,
    pub body: Bytes,
    pub peer: Peer,
    max_name_length: usize,
}

impl<'a> IncomingRequest<'a> {
    pub fn new(header: Header<'a>, body: Bytes, peer: Peer, settings: &Settings) -> Self {
        Self { header, body, peer, max_name_length: settings.max_name_length }
    }

    /// Copies what it borrows from the read buffer, so that it can wait.
    pub fn into_owned(self) -> IncomingRequest<'static> {
        let Self { header, body, peer, max_name_length } = self;
        IncomingRequest { header: header.into_owned(), body, peer, max_name_length }
    }

    pub fn fields(&self) -> &Fields<'a> {
        &self.header.fields
    }

    /// A required field that is held to `maxNameLength`.
    pub fn name(&self, field: &'static str) -> Result<&str, FieldError> {
        check_name(field, self.fields().require(field)?, self.max_name_length)
    }

    pub fn is_slow_to_verify(&self, settings: &Settings) -> bool {
        let field_bytes = || self.fields().iter().map(|(_, value)| value.len()).sum::<usize>();
        settings.credentials_file.is_some() && self.body.len() + field_bytes() > QUICKLY_VERIFIED_BYTES
    }

    /// Logs what this request has changed, after its sender's address.
    pub fn log_change(&self, change: impl Display) {
        throttled!(INFO, "{} {change}", self.peer);
    }

    /// Applies the body to the settings, which both ports allow. It blocks on the disk.
    pub fn update_settings(&self, config: &LiveConfig) -> Result<Reply, Reply> {
        let updated = config.update(&self.body).map_err(|error| match error {
            UpdateError::Forbidden => Reply::new(response::NO_PERMISSION, error),
            UpdateError::Invalid(_) => Reply::error(error),
        })?;
        for warning in &updated.unknown {
            throttled!(WARN, "in an update from {}, the {warning}", self.peer);
        }
        if !updated.keys.is_empty() {
            self.log_change(format_args!("changed the settings {:?}", updated.keys));
        }
        let Some(warning) = updated.warning else { return Ok(Reply::success()) };
        throttled!(WARN, "{warning}");
        Ok(Reply::new(response::SUCCESS, warning))
    }
}

#[inline]
pub fn check_name<'a>(field: &'static str, name: &'a str, max_length: usize) -> Result<&'a str, FieldError> {
    if name.len() > max_length { Err(FieldError::TooLong(field)) } else { Ok(name) }
}
