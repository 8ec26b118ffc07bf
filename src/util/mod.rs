//! Small tools that know nothing of RocketMQ.

mod append;
pub(crate) mod durable;
pub(crate) mod followed_file;
mod pause;
pub(crate) mod throttle;

pub(crate) use self::append::append;
pub(crate) use self::pause::PauseDetector;
pub(crate) use self::throttle::throttled;

pub(crate) fn unix_millis() -> u64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// The text of a file that people edit. Joining two with `cat` leaves a byte order mark in the middle.
pub(crate) fn typed_text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace('\u{feff}', "")
}

/// As in `a, b and c`.
pub(crate) fn listed(items: impl IntoIterator<Item: ToString>) -> String {
    match Vec::from_iter(items.into_iter().map(|item| item.to_string())).split_last() {
        None => "none".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

/// As [`listed`], for names that a peer may have chosen.
pub(crate) fn quoted(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    listed(names.into_iter().map(|name| format!("{:?}", name.as_ref())))
}

/// The names that a mistyped one may have meant, the likeliest first: those at most one edit in four letters away.
pub(crate) fn nearest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let (typed, most) = (typed.to_lowercase(), (typed.len() / 4).max(1));
    let alike = known.filter(|name| name.len().abs_diff(typed.len()) <= most);
    let mut near: Vec<_> =
        alike.map(|name| (strsim::osa_distance(&name.to_lowercase(), &typed), name)).collect();
    near.retain(|&(edits, _)| edits <= most);
    near.sort_unstable();
    near.into_iter().map(|(_, name)| name).collect()
}

/// A tokio task that is aborted when its owner drops it.
#[derive(Debug)]
pub(crate) struct Task(tokio::task::JoinHandle<()>);

impl Task {
    pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
