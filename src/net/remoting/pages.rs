//! Reading a long list in pages.

use super::{Error, Request, Response};
use crate::wire::page;

/// Send each request that it gives, and hand it the response.
pub(crate) struct Pages {
    request: Request,
    next: Option<usize>,
    connection: Option<u64>,
}

impl Pages {
    pub fn of(request: Request) -> Self {
        Self { request, next: Some(0), connection: None }
    }

    pub fn next_request(&mut self) -> Option<Request> {
        Some(self.request.clone().field(page::FROM_FIELD, self.next.take()?))
    }

    /// Pages of two servers, or of two runs of one, do not fit together.
    pub fn take(&mut self, response: Response) -> Result<Response, Error> {
        if *self.connection.get_or_insert(response.connection) != response.connection {
            let cause = "the connection ended between two pages".to_owned();
            return Err(Error::BadReply { address: response.address, cause });
        }
        self.next = response.field(page::NEXT_FIELD).ok();
        Ok(response)
    }
}
