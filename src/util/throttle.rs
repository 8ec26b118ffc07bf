//! A limit on log lines that peers can cause.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::Level;

const WINDOW: Duration = Duration::from_secs(10);

/// Logs as `tracing::event!` does, but each call site has a quota. Its next line counts those that were dropped.
macro_rules! throttled {
    ($level:ident, $($line:tt)+) => {{
        static THROTTLE: $crate::util::throttle::Throttle = $crate::util::throttle::Throttle::new(tracing::Level::$level);
        if tracing::enabled!(tracing::Level::$level)
            && let Some(dropped) = THROTTLE.admit(std::time::Instant::now())
        {
            tracing::event!(tracing::Level::$level, similar_dropped = (dropped > 0).then_some(dropped), $($line)+);
        }
    }};
}
pub(crate) use throttled;

pub(crate) struct Throttle {
    lines_per_window: u64,
    window: Mutex<Window>,
}

struct Window {
    start: Option<Instant>,
    lines: u64,
}

impl Throttle {
    /// Warnings tend to repeat, so few are enough. Lower levels record changes, and a whole fleet may join at once.
    pub(crate) const fn new(level: Level) -> Self {
        let lines_per_window = if matches!(level, Level::WARN | Level::ERROR) { 10 } else { 1000 };
        Self { lines_per_window, window: Mutex::new(Window { start: None, lines: 0 }) }
    }

    /// If a line may be written, the number of those dropped before it.
    pub(crate) fn admit(&self, now: Instant) -> Option<u64> {
        let mut window = self.window.lock();
        if window.start.is_none_or(|start| now - start >= WINDOW) {
            let dropped = window.lines.saturating_sub(self.lines_per_window);
            *window = Window { start: Some(now), lines: 1 };
            return Some(dropped);
        }
        window.lines += 1;
        (window.lines <= self.lines_per_window).then_some(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_and_then_counted() {
        let (throttle, start) = (Throttle::new(Level::WARN), Instant::now());
        assert_eq!((0..500).filter_map(|_| throttle.admit(start)).count(), 10);
        assert_eq!(throttle.admit(start + WINDOW), Some(490));
        assert_eq!(throttle.admit(start + WINDOW), Some(0));
    }
}
