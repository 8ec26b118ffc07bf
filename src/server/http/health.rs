//! Whether the server works, and whether its answers can be trusted. An error says why not.

use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::server::meters::Meters;
use crate::server::{Shared, Warmth};

/// Each thread comes round at least once a second, and the largest registration takes less than that.
const STUCK_AFTER: Duration = Duration::from_secs(10);

pub fn liveness(shared: &Shared) -> Result<(), String> {
    check_pulses(&shared.meters, shared.uptime())
}

pub fn readiness(shared: &Shared) -> Result<(), String> {
    liveness(shared)?;
    if shared.draining.load(Ordering::Relaxed) {
        return Err("the server is stopping".to_owned());
    }
    let settings = shared.config.current();
    let remaining = settings.wait_seconds_for_service.saturating_sub(shared.uptime().as_secs());
    if remaining > 0 && (shared.warmth != Warmth::Whole || !shared.is_ready(&settings)) {
        return Err(format!("brokers have {remaining} s more to register (waitSecondsForService)"));
    }
    Ok(())
}

fn check_pulses(meters: &Meters, now: Duration) -> Result<(), String> {
    let workers = meters.workers.iter().map(|worker| ("a worker", &worker.pulse));
    for (thread, pulse) in workers.chain([("the writer", &meters.writer.pulse)]) {
        let silence = pulse.silence(now);
        if silence > STUCK_AFTER {
            return Err(format!("{thread} has been stuck for {} s", silence.as_secs()));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_one_silent_thread_fails_the_check() {
        let (meters, now) = (Meters::new(2), Duration::from_secs(60));
        assert_eq!(check_pulses(&meters, STUCK_AFTER), Ok(()));
        meters.workers[0].pulse.beat(now);
        assert_eq!(check_pulses(&meters, now).unwrap_err(), "a worker has been stuck for 60 s");
        meters.workers[1].pulse.beat(now);
        assert_eq!(check_pulses(&meters, now).unwrap_err(), "the writer has been stuck for 60 s");
        meters.writer.pulse.beat(now);
        assert_eq!(check_pulses(&meters, now), Ok(()));
    }
}
