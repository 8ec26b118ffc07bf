//! Brokers that a peer lends, under the registrations that replace them.

use std::time::Duration;

use super::sim::{Member, Sim, member};
use crate::routes::{Cause, Close, ConnectionId, Event, LOAN_TIME, PermEdit, Refusal, TopicFilter};
use crate::wire::registration::QueueConfig;

const PAIR: &str = "0=a0 1=a1 (4 queues, perm 6)";

/// A new server that has asked this one.
fn borrower(peer: &mut Sim) -> Sim {
    let mut sim = Sim { now: peer.now, ..Sim::with(&[]) };
    sim.ask_peer("peer", 1, peer);
    sim
}

/// Lets time pass on both, and has the first ask the second after it.
fn wait(seconds: u64, sim: &mut Sim, peer: &mut Sim) {
    sim.advance(seconds);
    peer.advance(seconds);
    sim.ask_peer("peer", 1, peer);
}

fn pair() -> (Member, Member) {
    (member("a", 0, &["t", "u"]).acting(), member("a", 1, &["t", "u"]).acting())
}

fn master_in_epoch(address: &str, epoch: i64) -> Member {
    member("a", 0, &["t", "u"]).with(|master| {
        (master.broker.address, master.body.data_version.state_version) = (address.to_owned(), epoch);
    })
}

#[test]
fn a_route_stays_whole_in_whichever_order_the_members_register() {
    let (master, slave) = pair();
    for order in [[&master, &slave], [&slave, &master]] {
        let mut sim = borrower(&mut Sim::with(&[&master, &slave]));
        for member in order {
            assert_eq!(sim.show("t"), PAIR);
            sim.register(member).unwrap();
        }
        sim.advance(100);
        assert_eq!(sim.show("t"), PAIR);
    }
}

#[test]
fn a_loan_ends_when_its_address_registers_under_another_name() {
    let mut sim = borrower(&mut Sim::with(&[&member("a", 0, &["t", "u"])]));
    sim.register(&member("b", 0, &["v", "w"]).with(|b| b.broker.address = "a0".into())).unwrap();
    assert_eq!((sim.show("t"), sim.show("v")), ("none".into(), "0=a0 (4 queues, perm 6)".into()));
}

#[test]
fn a_loan_lasts_while_the_peer_has_the_registration_and_follows_its_topics() {
    let a = member("a", 0, &["t", "u"]).mapped("u");
    let mut peer = Sim::with(&[&a]);
    let mut sim = borrower(&mut peer);
    for _ in 0..10 {
        peer.register(&a).unwrap();
        wait(30, &mut sim, &mut peer);
    }
    assert_eq!(sim.route("u"), peer.route("u"));
    peer.register(&member("a", 0, &["new"]).version(2)).unwrap();
    peer.registry.delete_topic("u", None);
    peer.registry.edit_perm("a", PermEdit::WipeWrite);
    wait(1, &mut sim, &mut peer);
    assert_eq!(
        ["new", "t", "u"].map(|topic| sim.route(topic)),
        ["new", "t", "u"].map(|topic| peer.route(topic))
    );
    assert!(sim.registry.wanted_from("peer").is_empty());

    sim.registry.take_events();
    peer.disconnect(&a);
    wait(1, &mut sim, &mut peer);
    let left = Event::Left { name: "a".into(), id: 0, address: "a0".into(), cause: Cause::DroppedByPeer };
    assert_eq!((sim.show("t"), sim.registry.take_events()), ("none".into(), vec![left]));
}

#[test]
fn word_that_is_only_passed_on_keeps_its_age_through_any_number_of_restarts() {
    let mut sim = borrower(&mut Sim::with(&[&member("a", 0, &["t", "u"])]));
    for _ in 0..4 {
        sim.advance(20);
        let mut next = Sim::with(&[]);
        next.ask_peer("peer", 1, &mut sim);
        sim = next;
        assert_ne!(sim.show("t"), "none");
    }
    sim.advance(11);
    assert_eq!(sim.show("t"), "none");
}

#[test]
fn two_servers_do_not_keep_a_dead_broker_alive_for_each_other() {
    let a = member("a", 0, &["t", "u"]);
    let [mut one, mut other] = [(); 2].map(|()| Sim::with(&[&a]));
    one.ask_peer("peer", 1, &mut other);
    other.ask_peer("peer", 1, &mut one);
    one.disconnect(&a);
    wait(1, &mut one, &mut other);
    assert_ne!(one.show("t"), "none", "its own close does not count against the peer's word");
    other.ask_peer("peer", 1, &mut one);
    other.disconnect(&a);
    wait(1, &mut one, &mut other);
    other.ask_peer("peer", 1, &mut one);
    assert_eq!([one.show("t"), other.show("t")], ["none", "none"]);
}

#[test]
fn a_goodbye_is_not_undone_by_a_peer_that_has_yet_to_hear_it() {
    let a = member("a", 0, &["t", "u"]);
    let mut peer = Sim::with(&[&a]);
    let mut sim = borrower(&mut peer);
    sim.registry.unregister("main", "a", "a0");
    wait(1, &mut sim, &mut peer);
    assert_eq!(sim.show("t"), "none");
}

#[test]
fn a_peer_that_hears_a_broker_overrules_our_suspicion_and_its_own_reaches_a_loan() {
    let ([a, b], limit) = (["a", "b"].map(|name| member(name, 0, &["t", "u"])), Duration::from_secs(10));
    let (mut sim, mut peer) = (Sim::with(&[&a, &b]), Sim::with(&[&a, &b]));
    let groups_after_review = |sim: &mut Sim| {
        sim.registry.review(sim.now, limit);
        sim.route("t").unwrap().broker_datas.len()
    };
    sim.registry.disconnect(ConnectionId(a.connection), Close::TimedOut(limit));
    sim.advance(20);
    assert_eq!(groups_after_review(&mut sim), 1);
    peer.advance(20);
    sim.ask_peer("peer", 1, &mut peer);
    assert_eq!(groups_after_review(&mut sim), 2);

    let mut third = borrower(&mut peer);
    peer.registry.disconnect(ConnectionId(a.connection), Close::TimedOut(peer.now));
    peer.advance(10);
    assert_eq!(groups_after_review(&mut peer), 1);
    third.advance(10);
    third.ask_peer("peer", 1, &mut peer);
    assert_eq!(groups_after_review(&mut third), 1);
}

#[test]
fn state_versions_decide_between_masters_and_otherwise_our_own_wins() {
    for (ours, theirs, shown) in [(1, 2, "0=theirs"), (2, 2, "0=ours"), (3, 2, "0=ours")] {
        let (ours, mut peer) =
            (master_in_epoch("ours", ours), Sim::with(&[&master_in_epoch("theirs", theirs)]));
        let (mut registered_first, mut borrowed_first) = (Sim::with(&[&ours]), borrower(&mut peer));
        for sim in [&mut registered_first, &mut borrowed_first] {
            sim.register(&ours).unwrap();
            wait(1, sim, &mut peer);
            assert_eq!(sim.show("t"), format!("{shown} (4 queues, perm 6)"));
        }
    }
}

#[test]
fn a_registration_that_only_the_peer_got_shows_here_too() {
    let (master, slave) = pair();
    let (mut sim, mut peer) = (Sim::with(&[&master, &slave]), Sim::with(&[&master, &slave]));
    peer.register(&master.clone().queues(QueueConfig::read_write(8)).version(2)).unwrap();
    wait(1, &mut sim, &mut peer);
    assert_eq!(sim.show("t"), "0=a0 1=a1 (8 queues, perm 6)");
    peer.register(&master_in_epoch("a1", 1)).unwrap();
    wait(1, &mut sim, &mut peer);
    assert_eq!(sim.show("t"), "0=a1 (4 queues, perm 6)");
}

#[test]
fn topics_that_its_own_registrations_do_not_confirm_go_in_time() {
    let mut sim = borrower(&mut Sim::with(&[&member("a", 0, &["deleted", "stale", "t", "u", "v", "w"])]));
    sim.register(&member("a", 0, &["deleted", "t", "u"])).unwrap();
    sim.register(&member("a", 0, &["v", "w"]).version(2)).unwrap();
    sim.registry.delete_topic("deleted", None);
    sim.advance(LOAN_TIME.as_secs() - 1);
    assert_eq!(sim.topics(TopicFilter::All), ["stale", "t", "u", "v", "w"]);
    sim.advance(1);
    assert_eq!(sim.topics(TopicFilter::All), ["t", "u", "v", "w"]);
}

#[test]
fn one_topic_of_a_lent_broker_is_added_and_does_not_pass_for_all() {
    let (master, slave) = pair();
    let mut sim = borrower(&mut Sim::with(&[&master, &slave]));
    sim.register(&member("a", 1, &["ignored"])).unwrap();
    sim.register(&member("a", 0, &["new"]).mapped("new")).unwrap();
    assert_eq!(sim.register(&member("b", 0, &["t"])), Err(Refusal::SingleTopic));
    assert_eq!(sim.topics(TopicFilter::All), ["new", "t", "u"]);
    assert_eq!(sim.route("new").unwrap().topic_queue_mapping_by_broker.len(), 1);
    assert!(sim.registry.leases().get("main", "a0").unwrap().is_lent());
}

#[test]
fn a_4_x_slave_without_its_master_stays_routed_after_a_restart() {
    let [master, slave] =
        [0, 1].map(|id| member("a", id, &["t", "u"]).with(|old| old.broker.enable_acting_master = None));
    let mut peer = Sim::with(&[&master, &slave]);
    peer.disconnect(&master);
    for mut sim in [borrower(&mut peer), Sim::with(&[&slave])] {
        for _ in 0..5 {
            sim.register(&slave).unwrap();
            peer.register(&slave).unwrap();
            wait(30, &mut sim, &mut peer);
            peer.ask_peer("other", 1, &mut sim);
        }
        assert_eq!([sim.show("t"), peer.show("t")], ["1=a1 (4 queues, perm 6)"; 2]);
    }
}
