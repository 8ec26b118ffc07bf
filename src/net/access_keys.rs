//! `credentialsFile`: the keys that may sign as a broker or as an admin.

use super::IncomingRequest;
use super::remoting::Credentials;
use crate::util::followed_file::parse_lines;
use crate::wire::code::request::REGISTER_BROKER;
use crate::wire::lookup_fields::{ZONE_MODE, ZONE_NAME};
use crate::wire::signature::{ACCESS_KEY_FIELD, SIGNATURE_FIELD, verify};

const ZONE_FIELDS: [&str; 2] = [ZONE_NAME, ZONE_MODE];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Broker,
    Admin,
}

/// A key may have several lines: two roles, or an old and a new secret.
#[derive(Debug, Default)]
pub struct AccessKeys(Vec<(Credentials, Role)>);

impl AccessKeys {
    /// No error quotes the file, since any word in it may be a secret.
    pub fn parse(text: &str) -> Result<Self, String> {
        let keys = parse_lines(text, |words| {
            let &[access_key, secret_key, role] = words else {
                return Err("expected three words: the access key, the secret and the role".to_owned());
            };
            let role = match &*role.to_ascii_lowercase() {
                "broker" => Role::Broker,
                "admin" => Role::Admin,
                _ => return Err("the role must be broker or admin".to_owned()),
            };
            if [access_key, secret_key].iter().any(|word| word.contains(char::REPLACEMENT_CHARACTER)) {
                return Err("it is not UTF-8".to_owned());
            }
            let (access_key, secret_key) = (access_key.to_owned(), secret_key.to_owned());
            Ok((Credentials { access_key, secret_key, security_token: None }, role))
        })?;
        if keys.is_empty() { Err("it has no keys".to_owned()) } else { Ok(Self(keys)) }
    }

    pub fn first(&self, role: Role) -> Option<&Credentials> {
        self.0.iter().find(|(_, own)| *own == role).map(|(credentials, _)| credentials)
    }

    /// Whether a key of one of these roles signed the request. The error is for the operator, not for the peer.
    pub fn check(&self, request: &IncomingRequest, roles: &[Role]) -> Result<(), String> {
        let fields = request.fields();
        let (name, signature) =
            fields.get(ACCESS_KEY_FIELD).zip(fields.get(SIGNATURE_FIELD)).ok_or("it is not signed")?;
        // An unknown key is not shown: it may be a secret in the wrong place.
        let mut cause = "its access key is unknown".to_owned();
        let lines = || self.0.iter().filter(|(key, _)| key.access_key == *name);
        if lines().next().is_some() {
            cause = format!("the key {name:?} has another role");
        }
        // `MQClientAPIImpl` adds its zone after it signs. Of these requests, only a registration's zone has an effect.
        let may_have_unsigned_zone = request.header.code != REGISTER_BROKER
            && ZONE_FIELDS.iter().any(|name| fields.get(name).is_some());
        for (key, _) in lines().filter(|(_, role)| roles.contains(role)) {
            let covers = |left_out: &[&str]| {
                let signed = fields.iter().filter(|(name, _)| !left_out.contains(name));
                verify(signature, &key.secret_key, signed, &request.body)
            };
            if covers(&[]) || may_have_unsigned_zone && covers(&ZONE_FIELDS) {
                return Ok(());
            }
            cause = format!("it is not signed with the secret of the key {name:?}");
        }
        Err(cause)
    }
}
