//! One task for each broker, which asks it for as long as it has a lease.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use crate::routes::{Answer, LeaseKey, Sender};
use crate::server::name_server::NameServer;
use crate::util::throttled;

/// Tasks wake together, this many times in an interval. That costs less than a wake for each, and keeps turns short.
const BATCHES: u32 = 50;

/// Has a broker asked now, and from now on.
pub fn ask(server: &Arc<NameServer>, key: LeaseKey) {
    let Some(hurry) = server.prober.hurry(&key) else { return };
    let shared = Arc::clone(server);
    server.spawn(async move {
        let lease = || shared.leases.get(&key.cluster, &key.address);
        loop {
            if let Some(sender) = lease().and_then(|lease| lease.sender) {
                keep_asking(&shared, &key, sender, &hurry).await;
            }
            if shared.prober.retire(&key, || lease().is_some_and(|lease| lease.contact().may_ask())) {
                return;
            }
        }
    });
}

/// Ends when the broker cannot be asked, has gone, or has registered from elsewhere.
async fn keep_asking(server: &NameServer, key: &LeaseKey, sender: Sender, hurry: &Notify) -> Option<()> {
    let NameServer { leases, lifecycle, config, .. } = server;
    let lease = || leases.get(&key.cluster, &key.address).filter(|lease| lease.sender == Some(sender));
    let (limit, batch) = (config.current().silence_limit()?, fastrand::u32(..BATCHES));
    let line = server.prober.line_to(&key.address, sender).await;
    let line = line.and_then(|line| {
        let seat = server.seats.take_for_question();
        if seat.is_none() {
            throttled!(WARN, "the limit on open files leaves none to ask broker {:?} with", key.address);
        }
        Some((line, seat?))
    });
    loop {
        let asked = lease()?;
        let question = asked.question();
        let answer = match &line {
            Some((line, _seat)) => line.ask(limit / 2).await,
            None => Answer::NotAsked,
        };
        if !asked.note_answer(question, answer, lifecycle.uptime(), limit) {
            let (key, connection) = (key.clone(), asked.connection);
            server.write(move |registry, _| registry.give_up(&key, connection)).await;
        }
        line.as_ref()?;
        let interval = leases.interval(&asked, answer, limit);
        drop(asked);
        // One that complains waits for a close, and meanwhile only looks whether its lease has ended.
        while timeout(until_next(interval, batch, lifecycle.uptime()), hurry.notified()).await.is_err()
            && answer == Answer::Complaint
        {
            lease()?;
        }
    }
}

fn until_next(interval: Duration, batch: u32, now: Duration) -> Duration {
    let into_interval = (now + interval / BATCHES * batch).as_nanos() % interval.as_nanos();
    interval - Duration::from_nanos(into_interval as u64)
}
