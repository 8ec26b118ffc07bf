//! The language and the release that a header names.

use serde::Deserialize;

use super::json::Text;
use super::{Frame, Header, HeaderForm};

/// The remark of each request that Waypost sends. It announces Java 5.5.1, since brokers choose their behaviour by that.
pub const OWN_NAME: &str = "waypost";
const OWN_PROGRAMS: [&str; 2] = [OWN_NAME, "waypost-agent"];

/// Upstream's `LanguageCode`, by its byte.
const LANGUAGES: [&str; 14] = [
    "JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO", "PHP", "OMS",
    "RUST", "NODE_JS",
];
const OTHER: u8 = 7;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Software {
    /// Its place in [`LANGUAGES`], and after those in [`OWN_PROGRAMS`].
    language: u8,
    version: i32,
}

impl Software {
    /// It reads a JSON header a second time, so that no other request has to keep its language.
    #[cold]
    pub fn of(frame: &Frame, header: &Header) -> Self {
        #[derive(Deserialize)]
        struct Named<'a> {
            #[serde(borrow)]
            language: Text<'a>,
        }
        if let Some(own) = OWN_PROGRAMS.iter().position(|&name| header.remark.as_deref() == Some(name)) {
            return Self { language: (LANGUAGES.len() + own) as u8, version: 0 };
        }
        let language = match frame.form {
            HeaderForm::Binary => {
                frame.header.get(2).copied().filter(|&byte| usize::from(byte) < LANGUAGES.len())
            }
            HeaderForm::Json => serde_json::from_slice::<Named>(frame.header)
                .ok()
                .and_then(|named| (0..).zip(LANGUAGES).find(|&(_, name)| name == named.language.0))
                .map(|(byte, _)| byte),
        };
        Self { language: language.unwrap_or(OTHER), version: header.version }
    }

    pub fn language(self) -> &'static str {
        let index = usize::from(self.language);
        LANGUAGES.get(index).unwrap_or_else(|| &OWN_PROGRAMS[index - LANGUAGES.len()])
    }

    /// Such as `5.3.1`, or empty for Waypost's own. Upstream counts ten patches to a minor release, each after its snapshot.
    pub fn release(self) -> String {
        match self.version / 2 + 294 {
            _ if usize::from(self.language) >= LANGUAGES.len() => String::new(),
            digits @ 400..600 => format!("{}.{}.{}", digits / 100, digits / 10 % 10, digits % 10),
            _ => "other".to_owned(),
        }
    }
}
