//! Signing requests, as `AclClientRPCHook` does.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;

use super::Request;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Credentials {
    pub access_key: String,
    pub secret_key: String,
    pub security_token: Option<String>,
}

impl Credentials {
    pub(super) fn sign(&self, request: Request) -> Request {
        let mut request = request.field("AccessKey", &self.access_key);
        if let Some(token) = &self.security_token {
            request = request.field("SecurityToken", token);
        }
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, self.secret_key.as_bytes());
        let mut signer = hmac::Context::with_key(&key);
        request.fields.values().for_each(|value| signer.update(value.as_bytes()));
        signer.update(&request.body);
        request.field("Signature", BASE64_STANDARD.encode(signer.sign()))
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Credentials").field("access_key", &self.access_key).finish_non_exhaustive()
    }
}
