//! The clock of leases, and of hiding. Time in which the server did not listen is nobody's silence.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::server::name_server::NameServer;
use crate::util::PauseDetector;

const REVIEWS_PER_LIMIT: u32 = 25;

/// It waits for nothing but its timer, so a late tick means that the process did not run, however busy the writer is.
pub async fn run(server: Arc<NameServer>) {
    let (mut last_scan, mut last_review) = (Instant::now(), Instant::now());
    let mut pauses = PauseDetector::new(last_scan);
    loop {
        let interval = Duration::from_millis(server.config.current().scan_not_active_broker_interval);
        tokio::time::sleep(interval.saturating_sub(last_scan.elapsed()).min(PauseDetector::INTERVAL)).await;
        let now = Instant::now();
        let (uptime, pause, is_due) =
            (now - server.lifecycle.started, pauses.check(now), now - last_scan >= interval);
        let limit = server.config.current().silence_limit();
        let review = limit.filter(|&limit| now - last_review >= limit / REVIEWS_PER_LIMIT);
        if is_due || !pause.is_zero() {
            let held_back = server.held_back.take();
            let unheard = |connection| pause.max(held_back.get(&connection).copied().unwrap_or_default());
            server.leases.excuse(uptime, unheard);
        }
        if let Some(limit) = review {
            last_review = now;
            if server.leases.need_review(uptime, limit) {
                drop(server.write(move |registry, _| registry.review(uptime, limit)));
            }
        }
        if is_due {
            last_scan = now;
            drop(server.write(move |registry, _| registry.expire(uptime)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routes::{Broker, Origin};
    use crate::server::running::tests::start;

    #[test]
    fn a_silent_broker_expires_however_busy_the_writer_is() {
        let (_home, running) = start(&[("scanNotActiveBrokerInterval", "50")]);
        let (server, lease) = (&running.name_server, Some(Duration::from_millis(700)));
        let broker = Broker { name: "a".into(), heartbeat_timeout: lease, ..Broker::default() };
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let registered = server.write(move |registry, server| {
            let origin = Origin { now: server.lifecycle.uptime(), ..Origin::default() };
            registry.register(&broker, Default::default(), None, origin, &server.config.current())
        });
        runtime.block_on(registered).unwrap();
        let mut busy_spells = (0..10).map(|_| {
            runtime.block_on(server.write_topics(|_, _| std::thread::sleep(Duration::from_millis(500))));
        });
        assert!(busy_spells.any(|()| server.routes.view().group("a").is_none()));
    }
}
