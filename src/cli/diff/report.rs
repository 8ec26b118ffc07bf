//! The outcome, for a terminal or as JSON.

use std::fmt;

use serde::Serialize;

use super::difference::{Subject, Value};
use crate::cli::table::count;
use crate::client::ServerDump;

/// Of each kind. One missing group makes all its topics differ, which must not scroll the group out of sight.
const MAX_SHOWN: usize = 20;

#[derive(Serialize)]
pub struct Report {
    pub same: bool,
    servers: Vec<Summary>,
    differences: Vec<Difference>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    address: String,
    broker_groups: usize,
    topics: usize,
    order_topics: usize,
}

#[derive(Serialize)]
struct Difference {
    #[serde(flatten)]
    subject: Subject,
    /// In the order of the servers.
    values: Vec<Option<Value>>,
}

impl Report {
    pub fn new(dumps: &[ServerDump], disputed: Vec<Subject>) -> Self {
        let servers = dumps.iter().map(|dump| Summary {
            address: dump.address.clone(),
            broker_groups: dump.clusters.broker_addr_table.len(),
            topics: dump.routes.len(),
            order_topics: dump.order_topics.len(),
        });
        let same = disputed.is_empty();
        let differences = disputed.into_iter().map(|subject| Difference {
            values: dumps.iter().map(|dump| subject.value_in(dump)).collect(),
            subject,
        });
        Self { same, servers: servers.collect(), differences: differences.collect() }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let width = self.servers.iter().map(|server| server.address.len()).max().unwrap_or_default();
        for of_one_kind in self.differences.chunk_by(|left, right| left.subject.kind == right.subject.kind) {
            for Difference { subject, values } in of_one_kind.iter().take(MAX_SHOWN) {
                writeln!(out, "{} {:?}", subject.kind, subject.name)?;
                for (server, value) in self.servers.iter().zip(values) {
                    let value = value.as_ref().map_or_else(|| "absent".to_owned(), Value::to_string);
                    writeln!(out, "  {:width$}  {value}", server.address)?;
                }
            }
            if let more @ 1.. = of_one_kind.len().saturating_sub(MAX_SHOWN) {
                let rest = count(more, &format!("more {}", of_one_kind[0].subject.kind));
                writeln!(out, "and {rest}; --json lists all")?;
            }
            writeln!(out)?;
        }
        for Summary { address, broker_groups, topics, order_topics } in &self.servers {
            let (groups, topics) = (count(*broker_groups, "broker group"), count(*topics, "topic"));
            writeln!(out, "{address:width$}  {groups}, {topics}, {}", count(*order_topics, "order topic"))?;
        }
        match self.differences.len() {
            0 => writeln!(out, "The servers agree."),
            number => writeln!(out, "{}.", count(number, "difference")),
        }
    }
}
