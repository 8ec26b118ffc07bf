//! Whether the server works, and whether its answers can be trusted. An error says why not.

use std::time::Duration;

use super::metrics::Metrics;
use super::name_server::NameServer;

/// Each thread comes round at least once a second, and the largest registration takes less than that.
const STUCK_AFTER: Duration = Duration::from_secs(10);

pub fn liveness(server: &NameServer) -> Result<(), String> {
    #[cfg(feature = "controller")]
    if let Some(monitor) = server.controller.as_ref().filter(|_| server.config.current().controller_only) {
        return monitor.liveness();
    }
    // A warm start may keep the writer busy.
    if server.lifecycle.time_open() <= STUCK_AFTER {
        return Ok(());
    }
    check_progress(&server.metrics, server.lifecycle.uptime())
}

pub fn readiness(server: &NameServer) -> Result<(), String> {
    liveness(server)?;
    if server.lifecycle.is_sending_away() {
        return Err("the server is stopping".to_owned());
    }
    let opened = server.lifecycle.opened.get().ok_or("the server is copying the routes of its peers")?;
    let settings = server.config.current();
    #[cfg(feature = "controller")]
    if let Some(monitor) = server.controller.as_ref().filter(|_| settings.controller_only) {
        return monitor.readiness(opened.at.elapsed());
    }
    let remaining = server.lifecycle.seconds_to_register(&settings);
    if server.lifecycle.is_filling(&settings) || !server.lifecycle.is_ready(&settings) {
        return Err(format!("brokers have {remaining} s more to register (waitSecondsForService)"));
    }
    // A rollout must stop here, or it would leave every server without routes when the loans end.
    if remaining == 0 && opened.has_copy && !server.history.has_had_a_broker() {
        return Err(
            "its brokers were only lent, and none has registered here: see the log for refusals".to_owned()
        );
    }
    Ok(())
}

fn check_progress(metrics: &Metrics, now: Duration) -> Result<(), String> {
    let workers = metrics.workers.iter().map(|worker| ("a worker", &worker.progress));
    for (thread, progress) in workers.chain([("the writer", &metrics.writer.progress)]) {
        let silence = progress.age(now);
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
        let (metrics, now) = (Metrics::new(2, 0), Duration::from_secs(60));
        assert_eq!(check_progress(&metrics, STUCK_AFTER), Ok(()));
        metrics.workers[0].progress.mark(now);
        assert_eq!(check_progress(&metrics, now).unwrap_err(), "a worker has been stuck for 60 s");
        metrics.workers[1].progress.mark(now);
        assert_eq!(check_progress(&metrics, now).unwrap_err(), "the writer has been stuck for 60 s");
        metrics.writer.progress.mark(now);
        assert_eq!(check_progress(&metrics, now), Ok(()));
    }
}
