//! Asking brokers about themselves, in the background, so that one that is silent holds up no other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::protocol::body::{EpochCache, HaStatus};
use super::raft::Transport;
use super::rules::{BrokerAnswer, BrokerId, BrokerRole, Findings, ReplicaGroup};
use super::tasks;
use crate::net::remoting::Request;
use crate::net::{self, Probe};
use crate::wire::code::controller::request::{GET_BROKER_EPOCH_CACHE, GET_BROKER_HA_STATUS};

/// A question that an answer of this age would satisfy is routine.
const ROUTINE_AGE: Duration = Duration::from_secs(1);
/// Between routine questions to a broker that refuses them. With `aclEnable` it logs a stack trace for each.
const REFUSAL_PAUSE: Duration = Duration::from_secs(60);

/// A group's two epochs. What a broker said before they changed may have been right then.
type Epochs = Option<(i32, i32)>;

fn epochs(group: Option<&ReplicaGroup>) -> Epochs {
    group.map(|group| (group.master_epoch, group.in_sync_epoch))
}

pub struct Inquiries {
    pub brokers: Arc<dyn Transport>,
    news: Arc<Notify>,
    /// By broker name.
    latest: Mutex<BTreeMap<String, BTreeMap<BrokerId, Inquiry>>>,
}

#[derive(Default)]
struct Inquiry {
    address: String,
    is_under_way: bool,
    /// With the time and the epochs at which it was asked for.
    answer: Option<(BrokerAnswer, Instant, Epochs)>,
}

pub struct Question<'a> {
    pub id: BrokerId,
    pub address: &'a str,
    /// An answer of this age will do.
    pub max_age: Duration,
    /// The scan is woken for any answer, and otherwise only for one that differs from the last.
    pub is_awaited: bool,
}

impl Inquiries {
    pub fn new(brokers: Arc<dyn Transport>, news: Arc<Notify>) -> Arc<Self> {
        Arc::new(Self { brokers, news, latest: Mutex::default() })
    }

    /// Tells whether it asks: not while a question is under way, or the last answer will do.
    pub fn ask(self: &Arc<Self>, name: &str, group: Option<&ReplicaGroup>, question: &Question) -> bool {
        let (id, asked_at, epochs, is_awaited) =
            (question.id, Instant::now(), epochs(group), question.is_awaited);
        let mut latest = self.latest.lock();
        let inquiry = latest.entry(name.to_owned()).or_default().entry(id).or_default();
        if inquiry.address != question.address {
            *inquiry = Inquiry { address: question.address.to_owned(), ..Inquiry::default() };
        }
        let max_age = |answer: &BrokerAnswer| match answer {
            BrokerAnswer::Alive if question.max_age >= ROUTINE_AGE => question.max_age.max(REFUSAL_PAUSE),
            _ => question.max_age,
        };
        if inquiry.is_under_way
            || inquiry.answer.as_ref().is_some_and(|(answer, at, _)| asked_at - *at < max_age(answer))
        {
            return false;
        }
        inquiry.is_under_way = true;
        let (this, name, address) = (Arc::clone(self), name.to_owned(), inquiry.address.clone());
        tasks::spawn(async move {
            let answer = inquire(&*this.brokers, &name, &address).await;
            let mut latest = this.latest.lock();
            let inquiry = latest.get_mut(&name)?.get_mut(&id).filter(|inquiry| inquiry.address == address)?;
            let is_same =
                |(old, _, old_epochs): &(_, _, _)| gist(old) == gist(&answer) && *old_epochs == epochs;
            if is_awaited || !inquiry.answer.as_ref().is_some_and(is_same) {
                this.news.notify_one();
            }
            (inquiry.answer, inquiry.is_under_way) = (Some((answer, asked_at, epochs)), false);
            Some(())
        });
        true
    }

    pub fn add_answers(
        &self,
        name: &str,
        group: Option<&ReplicaGroup>,
        findings: &mut Findings,
        now: Instant,
    ) {
        for (&id, inquiry) in self.latest.lock().get(name).into_iter().flatten() {
            let Some((answer, asked_at, asked_in)) = &inquiry.answer else { continue };
            let replica = group.and_then(|group| group.replicas.get(&id));
            if replica.is_none_or(|replica| replica.address == inquiry.address) {
                let is_outdated = matches!(answer, BrokerAnswer::Report { .. }) && *asked_in != epochs(group);
                let answer = if is_outdated { BrokerAnswer::Alive } else { answer.clone() };
                findings.entry(id).answer = Some((answer, now - *asked_at));
            }
        }
    }

    pub fn retain(&self, is_wanted: impl Fn(&str, BrokerId) -> bool) {
        self.latest.lock().retain(|name, group| {
            group.retain(|&id, _| is_wanted(name, id));
            !group.is_empty()
        });
    }
}

/// An answer without its offset, which changes all the time.
fn gist(answer: &BrokerAnswer) -> BrokerAnswer {
    match *answer {
        BrokerAnswer::Report { epoch, role, .. } => BrokerAnswer::Report { epoch, max_offset: 0, role },
        _ => answer.clone(),
    }
}

async fn inquire(brokers: &dyn Transport, name: &str, address: &str) -> BrokerAnswer {
    let cache = match net::probe(|| brokers.call(address, Request::new(GET_BROKER_EPOCH_CACHE))).await {
        Probe::Answered(response) => response.success().and_then(|response| response.json::<EpochCache>()),
        Probe::Refused => return BrokerAnswer::Gone,
        Probe::Silent(error) => return BrokerAnswer::Silent(error.to_string()),
    };
    let Ok(cache) = cache else { return BrokerAnswer::Alive };
    if cache.broker_name != name {
        return BrokerAnswer::Gone;
    }
    // Without a role, a broker whose file says SLAVE would log a stack trace.
    let role = if cache.broker_id < 0 {
        BrokerRole::None
    } else {
        let response = brokers.call(address, Request::new(GET_BROKER_HA_STATUS)).await;
        match response.and_then(|response| response.success()?.json::<HaStatus>()) {
            Ok(status) => status.role(),
            Err(_) => return BrokerAnswer::Alive,
        }
    };
    let epoch = cache.epoch_list.last().map_or(0, |entry| entry.epoch);
    BrokerAnswer::Report { epoch, max_offset: cache.max_offset, role }
}
