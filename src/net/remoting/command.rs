//! Requests and responses that own their contents.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::Error;
use crate::wire::code::response;
use crate::wire::software::OWN_NAME;
use crate::wire::{Head, Header, HeaderForm, json};

#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub code: i32,
    /// Sorted by name, which is the order in which they are signed.
    pub fields: BTreeMap<String, String>,
    pub body: Bytes,
}

impl Request {
    pub fn new(code: i32) -> Self {
        Self { code, ..Self::default() }
    }

    pub fn field(mut self, name: &str, value: impl Display) -> Self {
        self.fields.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// All of the frame but its body.
    pub(super) fn head(&self, opaque: i32, oneway: bool) -> Vec<u8> {
        let fields: Vec<_> = self.fields.iter().map(|(name, value)| (&**name, &**value)).collect();
        let head = Head { remark: Some(&OWN_NAME), ..Head::request(self.code, opaque, &fields) };
        let mut out = Vec::with_capacity(512);
        if oneway { head.oneway() } else { head }.write(HeaderForm::Json, self.body.len(), &mut out);
        out
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Response {
    /// Who answered.
    pub address: String,
    /// Equal in two responses only if one connection carried both, so that the peer has not restarted between them.
    pub connection: u64,
    pub code: i32,
    pub remark: Option<String>,
    pub fields: BTreeMap<String, String>,
    pub body: Bytes,
}

impl Response {
    pub(super) fn new(address: &str, connection: u64, header: &Header, body: &[u8]) -> Self {
        Self {
            address: address.to_owned(),
            connection,
            code: header.code,
            remark: header.remark.as_deref().map(str::to_owned),
            fields: header.fields.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            body: Bytes::copy_from_slice(body),
        }
    }

    pub fn success(self) -> Result<Self, Error> {
        if self.code == response::SUCCESS { Ok(self) } else { Err(self.into_refusal()) }
    }

    pub fn into_refusal(self) -> Error {
        Error::Refused { address: self.address, code: self.code, remark: self.remark.unwrap_or_default() }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        json::parse(&self.body).map_err(|error| self.unreadable(json::describe(&error)))
    }

    /// The body of a request of Waypost's own, or `None` from a server that does not know it.
    pub fn if_supported<T: DeserializeOwned>(self) -> Result<Option<T>, Error> {
        (self.code != response::REQUEST_CODE_NOT_SUPPORTED).then(|| self.success()?.json()).transpose()
    }

    pub fn field<T: FromStr>(&self, name: &str) -> Result<T, Error> {
        let value = self.fields.get(name).and_then(|text| text.parse().ok());
        value.ok_or_else(|| self.unreadable(format!("the field {name} is missing or malformed")))
    }

    fn unreadable(&self, cause: String) -> Error {
        Error::BadReply { address: self.address.clone(), cause }
    }
}
