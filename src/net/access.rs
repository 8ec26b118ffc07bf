//! What a request must pass on any port: the allow lists, and the limit on names.

use std::borrow::Cow;
use std::net::IpAddr;

use super::reply::Reply;
use crate::config::Settings;
use crate::routes::Refusal;
use crate::throttle::throttled;
use crate::wire::Fields;
use crate::wire::code::response;

/// Who may make a request.
#[derive(Clone, Copy)]
pub enum Access {
    Broker,
    Admin,
    BrokerOrAdmin,
}

impl Access {
    /// `peer` is the socket's, never a PROXY header's.
    #[inline]
    pub fn check(self, code: i32, peer: IpAddr, settings: &Settings) -> Result<(), Reply> {
        let (broker, admin) =
            (|| settings.broker_allow_list.allows(peer), || settings.admin_allow_list.allows(peer));
        let (allowed, list) = match self {
            Self::Broker => (broker(), "brokerAllowList"),
            Self::Admin => (admin(), "adminAllowList"),
            Self::BrokerOrAdmin => (broker() || admin(), "brokerAllowList or adminAllowList"),
        };
        if allowed {
            return Ok(());
        }
        throttled!(WARN, "refused request {code} from {peer}, which is not in {list}");
        Err(Reply::new(response::NO_PERMISSION, format_args!("{peer} is not in {list}")))
    }
}

/// A required field that names something.
#[inline]
pub fn name_field<'f, 'a>(
    fields: &'f Fields<'a>,
    field: &'static str,
    settings: &Settings,
) -> Result<&'f Cow<'a, str>, Reply> {
    let name = fields.require(field)?;
    if name.len() > settings.max_name_length { Err(Refusal::NameTooLong(field).into()) } else { Ok(name) }
}
