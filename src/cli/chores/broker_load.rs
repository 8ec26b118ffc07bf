//! What a broker has stored and what its consumers have read, by its own account.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::cli::servers::Outcome;
use crate::client::CALL_TIME;
use crate::net::remoting::{Remoting, Request, Response};
use crate::wire::code::{request, response};

const REQUESTS_AT_ONCE: usize = 8;
/// The broker's own readers, of half messages and of pop checkpoints.
const SYSTEM_GROUP_PREFIX: &str = "CID_RMQ_SYS_";

pub struct BrokerLoad {
    /// Every message moves it. The broker's counters leave out delayed and transactional ones.
    pub log_end: String,
    pub readers: Vec<Reader>,
}

/// One consumer group on one topic.
pub struct Reader {
    pub group: String,
    pub topic: String,
    /// The sum of its offsets.
    pub position: i64,
    pub unread: u64,
    pub is_subscribed: bool,
}

#[derive(Deserialize)]
struct RuntimeInfo {
    table: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ConsumerOffsets {
    /// By `topic@group`, and then by queue.
    #[serde(default)]
    offset_table: BTreeMap<String, BTreeMap<i32, i64>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConsumerConnections {
    message_model: String,
    subscription_table: BTreeMap<String, IgnoredAny>,
}

impl BrokerLoad {
    pub async fn ask(remoting: &Remoting, address: &str) -> Outcome<Self> {
        let call = async |request| remoting.call(address, request, CALL_TIME).await;
        let ask = async |request| call(request).await.and_then(Response::success);

        let offsets: ConsumerOffsets = ask(Request::new(request::GET_ALL_CONSUMER_OFFSET)).await?.json()?;
        let offsets =
            offsets.offset_table.iter().filter_map(|(key, queues)| Some((key.split_once('@')?, queues)));
        let offsets =
            Vec::from_iter(offsets.filter(|((_, group), _)| !group.starts_with(SYSTEM_GROUP_PREFIX)));

        let queues =
            offsets.iter().flat_map(|&((topic, _), queues)| queues.keys().map(move |&id| (topic, id)));
        let ends = each(queues.collect(), async |(topic, id)| {
            let request = Request::new(request::GET_MAX_OFFSET).field("topic", topic).field("queueId", id);
            Ok(ask(request).await?.field::<i64>("offset")?)
        });
        let ends = ends.await?;
        let connections = each(offsets.iter().map(|&((_, group), _)| group).collect(), async |group| {
            let request = Request::new(request::GET_CONSUMER_CONNECTION_LIST).field("consumerGroup", group);
            match call(request).await? {
                offline if offline.code == response::CONSUMER_NOT_ONLINE => {
                    Ok(ConsumerConnections::default())
                }
                response => Ok(response.success()?.json()?),
            }
        });
        let connections = connections.await?;

        let readers = offsets.iter().map(|&((topic, group), queues)| {
            let ConsumerConnections { message_model, subscription_table } = &connections[group];
            let unread =
                |(&id, &offset)| u64::try_from(ends[&(topic, id)].saturating_sub(offset)).unwrap_or(0);
            Reader {
                group: group.to_owned(),
                topic: topic.to_owned(),
                position: queues.values().fold(0, |sum, &offset| sum.wrapping_add(offset)),
                unread: queues.iter().map(unread).fold(0, u64::saturating_add),
                // A broadcast's readers keep their offsets themselves.
                is_subscribed: message_model == "CLUSTERING" && subscription_table.contains_key(topic),
            }
        });
        // Last, so that a message which came meanwhile shows.
        let mut info: RuntimeInfo = ask(Request::new(request::GET_BROKER_RUNTIME_INFO)).await?.json()?;
        let log_end = info.table.remove("commitLogMaxOffset").ok_or("it does not tell where its log ends")?;
        Ok(Self { log_end, readers: readers.collect() })
    }
}

async fn each<Key: Ord + Copy, T>(
    keys: BTreeSet<Key>,
    ask: impl AsyncFn(Key) -> Outcome<T>,
) -> Outcome<BTreeMap<Key, T>> {
    let answers = stream::iter(keys).map(async |key| Outcome::Ok((key, ask(key).await?)));
    answers.buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
}
