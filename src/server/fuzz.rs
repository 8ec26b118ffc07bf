//! The fuzz targets for what peers, the file of routes and watching clients say.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::lookup::LookupView;
use super::peer_state::OfferChanges;
use super::peers::parse_route_file;
use super::watch::Watch;
use crate::config::Settings;
use crate::kv::KvStore;
use crate::net::reply::Body;
use crate::net::{IncomingRequest, Peer};
use crate::routes::{
    Broker, Close, ConnectionId, GroupOffer, MemberOffer, Offers, Origin, PeerWord, Registry, RouteQuery,
    TopicFilter,
};
use crate::wire::body::{DataVersion, Route};
use crate::wire::packed_routes::PackedRoutes;
use crate::wire::registration::{QueueConfig, RegistrationBody};
use crate::wire::{Header, JsonForm, frame, json, watch};

/// No JSON has it, so it can stand between steps.
const SEPARATOR: u8 = 0xff;

/// Whatever two peers say, between a server's own registrations, its routes read back and it can pass them on.
///
/// A step is a letter, a byte that chooses the peer and its run, and the rest.
pub fn peers(input: &[u8]) {
    let (mut registry, settings, mut now) =
        (Registry::with_shard_bits(1), Settings::default(), Duration::ZERO);
    let mut offers = [Offers::new(), Offers::new()];
    for step in input.split(|&byte| byte == SEPARATOR) {
        let [kind, choice, rest @ ..] = step else { continue };
        let (index, run) = (usize::from(choice % 2), u64::from(choice / 2 % 2));
        let (peer, mut new, mut pages) = (["one", "other"][index], Vec::new(), Vec::new());
        match (kind, rest) {
            (b'o', _) => {
                new.extend(json::parse::<OfferChanges>(rest).into_iter().flat_map(|changes| changes.new))
            }
            (b'p', _) => pages.extend(PackedRoutes::decode(rest)),
            (b'f', _) => (new, pages) = parse_route_file(rest).unwrap_or_default(),
            // A fuzzer seldom makes two texts equal, so these choose among a few groups and brokers.
            (b'g', [name, members @ ..]) => new.push(small_group(*name, members)),
            (b'r', &[name, who, state]) => {
                register(&mut registry, &small_group(name, &[who, state]), now, &settings)
            }
            (b'c', _) => registry.disconnect(ConnectionId(u64::from(choice % 4)), Close::Plain),
            _ => now += Duration::from_secs(u64::from(*choice)),
        }
        if !new.is_empty() {
            offers[index].extend(new.into_iter().map(|group| (group.name.clone(), Arc::new(group))));
            registry.hear(
                peer,
                PeerWord { run, groups: Arc::new(offers[index].clone()), at: now },
                now,
                &settings,
            );
        }
        for group in registry.wanted_from(peer) {
            let mut bodies = [(&*group.name, RegistrationBody::default())];
            pages.iter().for_each(|page| page.unpack(&mut bodies));
            let [(_, body)] = bodies;
            let _refused = registry.borrow_topics(peer, &group, body, &settings);
        }
        registry.follow_peers(now, &settings);
        registry.review(now, Duration::from_secs(10));
        registry.expire(now);
        registry.publish();
        check_routes(&registry, now, &settings);
    }
}

/// Two bytes make a member.
fn small_group(name: u8, members: &[u8]) -> GroupOffer {
    let member = |&[who, state]: &[u8; 2]| MemberOffer {
        id: i64::from(who % 4),
        address: format!("host-{}", who / 4 % 4),
        cluster: format!("cluster-{}", who / 16 % 2),
        data_version: DataVersion { state_version: i64::from(state / 8 % 4), ..DataVersion::default() },
        is_registered: state & 1 != 0,
        is_heard: state & 2 != 0,
        is_hidden: state & 4 != 0,
        ..MemberOffer::default()
    };
    GroupOffer {
        name: ["a", "b"][usize::from(name % 2)].to_owned(),
        enable_acting_master: name & 2 != 0,
        edition: u64::from(name / 4),
        topic_count: 2,
        members: members.as_chunks().0.iter().map(member).collect(),
        ..GroupOffer::default()
    }
}

fn register(registry: &mut Registry, group: &GroupOffer, now: Duration, settings: &Settings) {
    let MemberOffer { id, cluster, address, data_version, .. } = group.members[0].clone();
    let (name, enable_acting_master) = (group.name.clone(), Some(group.enable_acting_master));
    let broker = Broker { cluster, name, id, address, enable_acting_master, ..Broker::default() };
    let topics = ["orders", "own"].map(|topic| (topic.to_owned(), QueueConfig::read_write(4)));
    let body = RegistrationBody { topics: topics.into_iter().collect(), data_version, ..Default::default() };
    let origin = Origin { connection: ConnectionId(id as u64), now, ..Origin::default() };
    let _refused = registry.register(&broker, body, None, origin, settings);
}

fn check_routes(registry: &Registry, now: Duration, settings: &Settings) {
    let (reader, offers) = (registry.reader(), registry.offers(now, settings));
    let view = reader.view();
    for topic in view.topics(&TopicFilter::All) {
        let mut route = Vec::new();
        assert!(view.write_route(&RouteQuery::new(&topic, JsonForm::Standard, settings), &mut route));
        for data in json::parse::<Route>(&route).expect("a route reads back").queue_datas {
            let is_there = |group: &GroupOffer| group.name == data.broker_name;
            assert!(offers.iter().any(is_there), "a route names a group that has left");
        }
    }
    PackedRoutes::decode(&view.pack(0, usize::MAX, |_| true).0.encode()).expect("its own page reads back");
}

/// A frame that is taken for a watch gets a reply which names the very topics that have changed.
///
/// The input is a JSON header, a line break and the body.
pub fn watches(input: &[u8]) {
    let Some(at) = input.iter().position(|&byte| byte == b'\n') else { return };
    let (header, body, settings) = (&input[..at], &input[at + 1..], Settings::default());
    let Ok(header) = Header::decode(&frame::Frame { form: frame::HeaderForm::Json, header, body }) else {
        return;
    };
    let peer = Peer::accepted(([127, 0, 0, 1], 1).into(), 9876);
    let request = IncomingRequest::new(header, Bytes::copy_from_slice(body), peer, &settings);
    let Ok(mut parsed) = Watch::parse(&request, &settings) else { return };
    parsed.topics.iter_mut().step_by(2).for_each(|topic| topic.new_digest = Some(1));

    let routes = Registry::with_shard_bits(1).reader();
    let kv = KvStore::open(&std::env::temp_dir().join("waypost-fuzz/absent.json"), 0).expect("it is empty");
    let (reply, has_news) = parsed.reply(&LookupView::new(&routes, &kv, &settings));
    if parsed.is_of_many {
        let Body::Own(lines) = reply.body else { panic!("the reply has no body") };
        let named = watch::lines(str::from_utf8(&lines).expect("it is text"))
            .map(|line| line.expect("it is whole").1);
        assert!(has_news && named.eq(parsed.topics.iter().step_by(2).map(|topic| &*topic.name)));
    }
}
