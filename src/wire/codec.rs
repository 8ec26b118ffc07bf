//! Reading and writing a header in whichever form its frame has.

use super::frame::{self, Frame, FrameError, HeaderForm, PREFIX_BYTES};
use super::head::Head;
use super::header::{FieldSink, Header};
use super::{binary_header, json_header};

impl<'a, F: FieldSink<'a>> Header<'a, F> {
    /// Fills an empty header from one that a real program wrote. Where it gives `None`, [`Header::decode`] decides.
    ///
    /// Returning the header would move it, which costs a quarter of the time.
    #[inline(always)]
    pub fn scan(&mut self, frame: &Frame<'a>) -> Option<()> {
        match frame.form {
            HeaderForm::Json => json_header::scan(frame.header, self),
            HeaderForm::Binary => binary_header::decode(frame.header, self).ok(),
        }
    }
}

impl<'a> Header<'a> {
    pub fn decode(frame: &Frame<'a>) -> Result<Self, FrameError> {
        let mut header = Self::default();
        match frame.form {
            HeaderForm::Json if json_header::scan(frame.header, &mut header).is_some() => Ok(header),
            HeaderForm::Json => json_header::parse(frame.header),
            HeaderForm::Binary => binary_header::decode(frame.header, &mut header)
                .map(|()| header)
                .map_err(|fault| FrameError::BadHeader(fault.to_string())),
        }
    }

    /// The header of a frame whose body has not arrived, or never will.
    pub fn peek(input: &'a [u8]) -> Option<Self> {
        Self::decode(&frame::split_header(input)?).ok()
    }
}

impl Head<'_> {
    /// Appends a whole frame, whose body `write_body` appends in place.
    #[inline]
    pub fn write_frame(&self, form: HeaderForm, out: &mut Vec<u8>, write_body: impl FnOnce(&mut Vec<u8>)) {
        let start = out.len();
        self.write(form, 0, out);
        write_body(out);
        let length = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    }

    /// Appends all of a frame but its body of `body_size` bytes.
    #[inline(always)]
    pub fn write(&self, form: HeaderForm, body_size: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&[0; PREFIX_BYTES]);
        match form {
            HeaderForm::Json => json_header::encode(self, out),
            HeaderForm::Binary => binary_header::encode(self, out),
        }
        let header_size = (out.len() - start - PREFIX_BYTES) as u64;
        let prefix = (4 + header_size + body_size as u64) << 32 | (form as u64) << 24 | header_size;
        out[start..start + PREFIX_BYTES].copy_from_slice(&prefix.to_be_bytes());
    }
}
