//! Signing requests, as `AclClientRPCHook` does.

use std::fmt;

use super::Request;
use crate::wire::signature::{ACCESS_KEY_FIELD, SIGNATURE_FIELD, sign};

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Credentials {
    pub access_key: String,
    pub secret_key: String,
    pub security_token: Option<String>,
}

impl Credentials {
    pub fn sign(&self, request: Request) -> Request {
        let mut request = request.field(ACCESS_KEY_FIELD, &self.access_key);
        if let Some(token) = &self.security_token {
            request = request.field("SecurityToken", token);
        }
        let fields = request.fields.iter().map(|(name, value)| (&**name, &**value));
        let signature = sign(&self.secret_key, fields, &request.body);
        request.field(SIGNATURE_FIELD, signature)
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Credentials").field("access_key", &self.access_key).finish_non_exhaustive()
    }
}
