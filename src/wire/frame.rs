//! Framing: `i32 length`, `u8 header form`, `u24 header length`, the header, the body.

/// The length word and the word after it.
pub const PREFIX_BYTES: usize = 8;

/// How a frame's header is written. Upstream calls it the serialize type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderForm {
    Json = 0,
    Binary = 1,
}

/// A whole frame, not yet decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub form: HeaderForm,
    pub header: &'a [u8],
    pub body: &'a [u8],
}

impl Frame<'_> {
    /// The bytes that this frame takes in the stream.
    pub fn size(&self) -> usize {
        PREFIX_BYTES + self.header.len() + self.body.len()
    }
}

/// A fault after which the stream is unusable.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a frame of {size} bytes exceeds frameMaxLength ({limit})")]
    TooLong { size: usize, limit: usize },
    #[error("a frame has the impossible length {0}")]
    BadLength(i32),
    #[error("a header of {0} bytes is longer than its frame")]
    HeaderOverrun(usize),
    #[error("a header has the unknown type {0}")]
    UnknownForm(u8),
    #[error("a header cannot be read: {0}")]
    BadHeader(String),
}

/// The size of the frame that `input` starts with, once its length word has arrived.
#[inline]
pub fn announced_size(input: &[u8], limit: usize) -> Result<Option<usize>, FrameError> {
    let Some(word) = input.first_chunk() else { return Ok(None) };
    let length = i32::from_be_bytes(*word);
    if length < 4 {
        return Err(FrameError::BadLength(length));
    }
    let size = length as usize + 4;
    if size > limit {
        return Err(FrameError::TooLong { size, limit });
    }
    Ok(Some(size))
}

/// The frame that `input` starts with, or `None` until it has fully arrived.
///
/// A bad prefix is reported at once, so that nobody waits for the rest of a frame that cannot be used.
#[inline]
pub fn split(input: &[u8], limit: usize) -> Result<Option<Frame<'_>>, FrameError> {
    let Some(size) = announced_size(input, limit)? else { return Ok(None) };
    let Some((form, header_size)) = form_and_header_size(input)? else { return Ok(None) };
    if header_size > size - PREFIX_BYTES {
        return Err(FrameError::HeaderOverrun(header_size));
    }
    Ok(input.get(PREFIX_BYTES..size).map(|content| {
        let (header, body) = content.split_at(header_size);
        Frame { form, header, body }
    }))
}

/// The frame that `input` starts with, without its body, once its header has arrived.
pub fn split_header(input: &[u8]) -> Option<Frame<'_>> {
    let (form, header_size) = form_and_header_size(input).ok()??;
    Some(Frame { form, header: input.get(PREFIX_BYTES..PREFIX_BYTES + header_size)?, body: &[] })
}

#[inline(always)]
fn form_and_header_size(input: &[u8]) -> Result<Option<(HeaderForm, usize)>, FrameError> {
    let Some(&[_, _, _, _, form, high, middle, low]) = input.first_chunk() else { return Ok(None) };
    let form = match form {
        0 => HeaderForm::Json,
        1 => HeaderForm::Binary,
        unknown => return Err(FrameError::UnknownForm(unknown)),
    };
    Ok(Some((form, u32::from_be_bytes([0, high, middle, low]) as usize)))
}
