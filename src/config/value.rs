//! The types of settings: how each is read from text and shown again.

use std::fmt::{self, Display};
use std::net::IpAddr;
use std::num::NonZero;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::wire::HeaderForm;

pub(super) trait Value: Sized {
    /// Whether `#` can be no part of a value, so that it must start a comment.
    const ENDS_AT_COMMENT: bool = true;

    /// The error says what was expected.
    fn parse(text: &str) -> Result<Self, String>;

    /// `None` for a secret.
    fn show(&self) -> Option<String>;
}

macro_rules! parsed {
    ($($type:ty: $expected:literal),*) => {$(
        impl Value for $type {
            fn parse(text: &str) -> Result<Self, String> {
                text.parse().map_err(|_| $expected.to_owned())
            }

            fn show(&self) -> Option<String> {
                Some(self.to_string())
            }
        }
    )*};
}

parsed! {
    u16: "expected a number from 0 to 65535",
    NonZero<u32>: "expected a whole number of 1 or more, or nothing for no limit",
    u64: "expected a whole number, in digits alone",
    usize: "expected a whole number, in digits alone"
}

/// Types with a few named values, which are read in any case.
macro_rules! choices {
    ($($type:ty { $($name:literal => $value:expr),* })*) => {$(
        impl Value for $type {
            fn parse(text: &str) -> Result<Self, String> {
                $(if text.eq_ignore_ascii_case($name) {
                    return Ok($value);
                })*
                Err(format!("expected {}", [$($name),*].join(" or ")))
            }

            fn show(&self) -> Option<String> {
                [$(($name, $value)),*].iter().find(|(_, value)| value == self).map(|(name, _)| name.to_string())
            }
        }
    )*};
}

choices! {
    bool { "true" => true, "false" => false }
    HeaderForm { "JSON" => HeaderForm::Json, "ROCKETMQ" => HeaderForm::Binary }
    ControllerType { "DLedger" => ControllerType::DLedger, "jRaft" => ControllerType::JRaft }
    EngineKind { "snapshot" => EngineKind::Snapshot, "rwlock" => EngineKind::RwLock }
}

impl Display for HeaderForm {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.show().unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EngineKind {
    Snapshot,
    RwLock,
}

/// Which of upstream's two sets of keys lists the Controller's nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ControllerType {
    DLedger,
    JRaft,
}

impl Value for String {
    const ENDS_AT_COMMENT: bool = false;

    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }

    fn show(&self) -> Option<String> {
        Some(self.clone())
    }
}

impl Value for PathBuf {
    const ENDS_AT_COMMENT: bool = false;

    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() { Err("expected a path".to_owned()) } else { Ok(text.into()) }
    }

    fn show(&self) -> Option<String> {
        Some(self.display().to_string())
    }
}

/// An empty value unsets.
impl<T: Value> Value for Option<T> {
    const ENDS_AT_COMMENT: bool = T::ENDS_AT_COMMENT;

    fn parse(text: &str) -> Result<Self, String> {
        (!text.is_empty()).then(|| T::parse(text)).transpose()
    }

    fn show(&self) -> Option<String> {
        self.as_ref().map_or(Some(String::new()), T::show)
    }
}

/// Keywords that upstream does not check when it reads them. The module that uses them checks them.
#[derive(Clone, Debug)]
pub(crate) struct Word(pub String);

impl Value for Word {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(Self(text.to_owned()))
    }

    fn show(&self) -> Option<String> {
        Some(self.0.clone())
    }
}

/// `HOST:PORT`, or `:PORT` for every IPv4 address.
#[derive(Clone, Debug)]
pub(crate) struct ListenAddress {
    pub host: String,
    pub port: u16,
}

impl ListenAddress {
    pub(super) fn new(host: &str, port: u16) -> Self {
        let host = if host.is_empty() { "0.0.0.0" } else { host.trim_matches(['[', ']']) };
        Self { host: host.to_owned(), port }
    }
}

impl Value for ListenAddress {
    fn parse(text: &str) -> Result<Self, String> {
        let address =
            text.rsplit_once(':').and_then(|(host, port)| Some(Self::new(host, port.parse().ok()?)));
        let expected =
            "expected a host and a port, such as 127.0.0.1:8080, [::]:8080, localhost:8080 or :8080";
        address.filter(|address| host(&address.host).is_ok()).ok_or(expected.to_owned())
    }

    fn show(&self) -> Option<String> {
        Some(self.to_string())
    }
}

impl Display for ListenAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { host, port } if host.contains(':') => write!(formatter, "[{host}]:{port}"),
            Self { host, port } => write!(formatter, "{host}:{port}"),
        }
    }
}

/// Ports.
impl Value for Vec<u16> {
    fn parse(text: &str) -> Result<Self, String> {
        let ports = list_entries(text).map(|port| port.parse().map(NonZero::<u16>::get));
        ports.collect::<Result<_, _>>().or(Err("expected ports from 1 to 65535, with commas".into()))
    }

    fn show(&self) -> Option<String> {
        Some(Vec::from_iter(self.iter().map(u16::to_string)).join(","))
    }
}

pub(super) fn list_entries(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c == ';' || c.is_whitespace()).filter(|entry| !entry.is_empty())
}

/// A password, which no listing, log line or error shows.
#[derive(Clone, Default)]
pub(crate) struct Secret(Option<String>);

impl Secret {
    pub(crate) fn expose(&self) -> Option<&str> {
        self.0.as_deref()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

impl Value for Secret {
    const ENDS_AT_COMMENT: bool = false;

    fn parse(text: &str) -> Result<Self, String> {
        Value::parse(text).map(Self)
    }

    fn show(&self) -> Option<String> {
        None
    }
}

pub(super) fn within<T: PartialOrd + Display>(range: RangeInclusive<T>) -> impl Fn(&T) -> Result<(), String> {
    move |value| {
        let expected = || format!("expected a number from {} to {}", range.start(), range.end());
        range.contains(value).then_some(()).ok_or_else(expected)
    }
}

pub(super) fn host(text: &str) -> Result<(), String> {
    let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    let without_zone = text.split_once('%').map_or(text, |(address, _)| address);
    if is_name || without_zone.parse::<IpAddr>().is_ok() {
        return Ok(());
    }
    Err("expected an IP address or a host name, with no port and no brackets".to_owned())
}

pub(super) fn controller_is_built(enabled: &bool) -> Result<(), String> {
    if *enabled && !cfg!(feature = "controller") {
        return Err(
            "this build has no Controller: build Waypost with its cargo feature `controller`".to_owned()
        );
    }
    Ok(())
}
