//! What a key means, and giving it a value.

use super::table::{ALIASES, ROWS, Row, Settings, UNLISTED, WITHOUT_EFFECT};
use crate::util::nearest;

#[derive(Clone, Copy)]
pub(super) enum Key {
    Setting(&'static Row),
    /// Known to upstream, and meaningless without Netty and its thread pools.
    WithoutEffect(&'static str),
}

impl Key {
    /// In any letter case.
    pub(super) fn find(name: &str) -> Option<Self> {
        let name =
            ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name)).map_or(name, |(_, key)| key);
        Self::all().find(|key| key.name().eq_ignore_ascii_case(name))
    }

    pub(super) fn names() -> impl Iterator<Item = &'static str> {
        Self::all().map(Self::name).chain(ALIASES.iter().map(|(alias, _)| *alias))
    }

    /// The warning for a key that is not known.
    pub(super) fn unknown(name: &str) -> String {
        // With a separator such as a full-width colon, a password would be part of the key.
        let name = abridged(name).split_inclusive(|c: char| !c.is_ascii()).next().unwrap_or_default();
        let hint =
            nearest(name, Self::names()).first().map(|known| format!("; the nearest known key is {known}"));
        format!("unknown key {name:?} is ignored{}", hint.unwrap_or_default())
    }

    fn all() -> impl Iterator<Item = Self> {
        let without_effect = WITHOUT_EFFECT.iter().map(|(key, _)| key).chain(UNLISTED);
        ROWS.iter().map(Self::Setting).chain(without_effect.map(|key| Self::WithoutEffect(key)))
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Setting(row) => row.key,
            Self::WithoutEffect(name) => name,
        }
    }

    /// `text` without the comment after it, if a value of this key cannot hold a `#`.
    pub(super) fn value_in(self, text: &str) -> &str {
        match self {
            Self::Setting(row) if !row.ends_at_comment => text,
            _ => text.split_once('#').map_or(text, |(value, _)| value.trim_end()),
        }
    }

    pub(super) fn is_secret(self, settings: &Settings) -> bool {
        match self {
            Self::Setting(row) => (row.show)(settings).is_none(),
            Self::WithoutEffect(name) => !settings.without_effect.contains_key(name),
        }
    }

    /// The error names the key, and the value unless that is secret.
    pub(super) fn set(self, settings: &mut Settings, value: &str) -> Result<(), String> {
        self.store(settings, value).map_err(|cause| {
            if self.is_secret(settings) {
                return format!("bad value for {}: {cause}", self.name());
            }
            format!("bad value {:?} for {}: {cause}", abridged(value), self.name())
        })
    }

    fn store(self, settings: &mut Settings, value: &str) -> Result<(), String> {
        if matches!(self, Self::WithoutEffect(_)) && self.is_secret(settings) {
            return Ok(());
        }
        // 319 lists values unescaped, so a line break in one would pass for another key.
        if value.contains(char::is_control) {
            return Err("it holds a control character; write a backslash as \\\\".to_owned());
        }
        if value.contains(char::REPLACEMENT_CHARACTER) {
            return Err("it is not UTF-8".to_owned());
        }
        match self {
            Self::Setting(row) => (row.set)(settings, value),
            Self::WithoutEffect(name) => {
                settings.without_effect.insert(name, value.to_owned());
                Ok(())
            }
        }
    }
}

/// The start of a text that could be a whole file given by mistake.
pub(super) fn abridged(text: &str) -> &str {
    &text[..text.floor_char_boundary(100)]
}
