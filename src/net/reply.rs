//! The reply to a request, and writing it.

use std::fmt::Display;

use serde::Serialize;

use super::budget::Held;
use crate::wire::code::response;
use crate::wire::{FieldError, Head, HeaderForm, JsonForm, page};

/// A frame gives its header's length in 24 bits.
const MAX_HEADER_BYTES: usize = (1 << 24) - 1;

/// What a handler gives. Both are sent alike; `Err` lets it refuse with `?`.
pub type Outcome = Result<Reply, Reply>;

#[derive(Default)]
pub struct Reply {
    pub code: i32,
    remark: Option<String>,
    fields: Option<Vec<(&'static str, String)>>,
    pub body: Body,
}

pub enum Body {
    Own(Vec<u8>),
    /// Large, and the same for everyone who asks.
    Shared(Held),
}

impl Default for Body {
    fn default() -> Self {
        Self::Own(Vec::new())
    }
}

impl Reply {
    pub fn success() -> Self {
        Self::default()
    }

    pub fn new(code: i32, remark: impl Display) -> Self {
        Self { code, remark: Some(remark.to_string()), ..Self::default() }
    }

    pub fn error(remark: impl Display) -> Self {
        Self::new(response::SYSTEM_ERROR, remark)
    }

    /// One page of a list, and where the next starts.
    pub fn page(next: Option<usize>) -> Self {
        Self::success().fields(next.map(|next| (page::NEXT_FIELD, next.to_string())))
    }

    pub fn go_away() -> Self {
        Self::new(response::GO_AWAY, "please go away")
    }

    pub fn not_ready() -> Self {
        Self::error("name server not ready")
    }

    pub fn unsupported(code: i32) -> Self {
        Self::new(response::REQUEST_CODE_NOT_SUPPORTED, format_args!(" request type {code} not supported"))
    }

    pub fn remark(&self) -> &str {
        self.remark.as_deref().unwrap_or_default()
    }

    /// Even an empty list shows in the header, as it does for each upstream reply that can have fields.
    pub fn fields(self, fields: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        Self { fields: Some(fields.into_iter().collect()), ..self }
    }

    pub fn body(self, body: Body) -> Self {
        Self { body, ..self }
    }

    /// All bodies but routes are in the legacy form, whatever the client's release.
    pub fn json(self, body: &impl Serialize) -> Self {
        self.body(Body::Own(JsonForm::Legacy.encode(body)))
    }

    /// Appends the whole frame.
    pub fn write(self, opaque: i32, form: HeaderForm, out: &mut Vec<u8>) {
        if let Some(body) = self.write_but_shared(opaque, form, out) {
            out.extend_from_slice(body.as_ref());
        }
    }

    /// As [`Reply::write`], but a shared body is not copied. It is handed back, to be sent after `out`.
    #[must_use]
    pub fn write_but_shared(self, opaque: i32, form: HeaderForm, out: &mut Vec<u8>) -> Option<Held> {
        let fields: Option<Vec<_>> =
            self.fields.as_ref().map(|own| own.iter().map(|(name, value)| (*name, &**value)).collect());
        let remark = self.remark.as_ref().map(|remark| remark as &dyn Display);
        let head = Head { remark, fields: fields.as_deref(), ..Head::response(self.code, opaque) };
        let start = out.len();
        match self.body {
            Body::Own(body) => {
                head.write(form, body.len(), out);
                if out.len() - start > MAX_HEADER_BYTES {
                    out.truncate(start);
                    return Self::error("the value is too long for a header")
                        .write_but_shared(opaque, form, out);
                }
                out.extend_from_slice(&body);
                None
            }
            Body::Shared(body) => {
                head.write(form, body.as_ref().len(), out);
                Some(body)
            }
        }
    }
}

impl From<FieldError> for Reply {
    fn from(error: FieldError) -> Self {
        Self::error(error)
    }
}
