//! The signature of a request, as `AclClientRPCHook` makes it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

pub const ACCESS_KEY_FIELD: &str = "AccessKey";
pub const SIGNATURE_FIELD: &str = "Signature";

pub fn sign<'a>(secret: &str, fields: impl Iterator<Item = (&'a str, &'a str)>, body: &[u8]) -> String {
    BASE64_STANDARD.encode(mac(secret, fields, body).finalize().into_bytes())
}

/// Compares in constant time.
pub fn verify<'a>(
    signature: &str,
    secret: &str,
    fields: impl Iterator<Item = (&'a str, &'a str)>,
    body: &[u8],
) -> bool {
    BASE64_STANDARD
        .decode(signature)
        .is_ok_and(|claimed| mac(secret, fields, body).verify_slice(&claimed).is_ok())
}

/// Over the values of the other fields in the order of their names, and then the body.
fn mac<'a>(secret: &str, fields: impl Iterator<Item = (&'a str, &'a str)>, body: &[u8]) -> Hmac<Sha1> {
    let mac = Hmac::new_from_slice(secret.as_bytes()).expect("a key may have any length");
    let signed = BTreeMap::from_iter(fields.filter(|&(name, _)| name != SIGNATURE_FIELD));
    signed.values().fold(mac, Mac::chain_update).chain_update(body)
}
