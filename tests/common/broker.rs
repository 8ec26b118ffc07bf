//! The requests of a made-up 5.x broker.

use serde_json::{Map, json};

use super::Request;

#[derive(Clone)]
pub struct Broker {
    pub name: String,
    pub id: i64,
    pub address: String,
    pub topics: Vec<String>,
    pub queues: i32,
    pub data_version: i64,
}

impl Broker {
    /// Every broker also has a topic of its own name, as a real one does.
    pub fn master(name: &str, topics: impl IntoIterator<Item: ToString>) -> Self {
        let topics = topics.into_iter().map(|topic| topic.to_string()).chain([name.to_owned()]).collect();
        Self {
            name: name.to_owned(),
            id: 0,
            address: format!("{name}-0.invalid:10911"),
            topics,
            queues: 4,
            data_version: 1,
        }
    }

    pub fn slave(&self, id: i64) -> Self {
        Self { id, address: format!("{}-{id}.invalid:10911", self.name), ..self.clone() }
    }

    /// A request of any code with the fields that identify this broker.
    pub fn request(&self, code: i32) -> Request {
        Request::new(code)
            .field("clusterName", "main")
            .field("brokerName", &self.name)
            .field("brokerId", self.id)
            .field("brokerAddr", &self.address)
    }

    pub fn registration(&self) -> Request {
        let config =
            |name| json!({"topicName": name, "readQueueNums": self.queues, "writeQueueNums": self.queues});
        let table: Map<_, _> = self.topics.iter().map(|name| (name.clone(), config(name))).collect();
        let wrapper = json!({"dataVersion": {"counter": self.data_version}, "topicConfigTable": table});
        self.request(103)
            .field("haServerAddr", self.address.replace("10911", "10912"))
            .field("enableActingMaster", false)
            .body(json!({"filterServerList": [], "topicConfigSerializeWrapper": wrapper}).to_string())
    }
}
