use std::time::Duration;

use super::sim::*;
use crate::routes::*;
use crate::wire::registration::QueueConfig;

const TOPICS: &[&str] = &["orders", "payments"];
const LIMIT: Duration = Duration::from_secs(10);

/// Their hosts vanish, while one broker of other topics is still heard.
fn hide(sim: &mut Sim, members: &[&Member]) {
    sim.register(&member("witness", 0, &["x", "y"])).unwrap();
    sim.advance(8);
    for member in members {
        sim.registry.disconnect(ConnectionId(member.connection), Close::TimedOut(sim.now));
    }
    sim.advance(2);
    sim.registry.review(sim.now, LIMIT);
}

#[test]
fn a_hidden_group_leaves_only_the_routes_that_have_another() {
    let a = member("a", 0, &["orders", "only-a"]);
    let mut sim = Sim::with(&[&a, &member("b", 0, TOPICS)]);
    hide(&mut sim, &[&a]);
    assert_eq!(sim.show("orders"), "0=b0 (4 queues, perm 6)");
    assert_eq!(sim.show("only-a"), "0=a0 (4 queues, perm 6)");
    assert!(sim.read(|view| view.cluster_info(ClientAddress::default()).broker_addr_table.contains_key("a")));

    sim.register(&a).unwrap();
    assert_eq!(sim.show("orders"), "0=a0 (4 queues, perm 6); 0=b0 (4 queues, perm 6)");
}

#[test]
fn the_last_master_that_takes_writes_is_never_hidden() {
    let a = member("a", 0, TOPICS);
    let mut sim = Sim::with(&[&a, &member("a", 1, TOPICS), &member("b", 0, TOPICS)]);
    hide(&mut sim, &[&a]);
    assert_eq!(sim.show("orders"), "1=a1 (4 queues, perm 6); 0=b0 (4 queues, perm 6)");
    sim.registry.edit_perm("b", PermEdit::WipeWrite);
    assert_eq!(sim.show("orders"), "0=a0 1=a1 (4 queues, perm 6); 0=b0 (4 queues, perm 4)");
}

#[test]
fn a_zone_keeps_its_last_group() {
    let in_zone = |name, zone: &str| member(name, 0, TOPICS).with(|one| one.broker.zone = Some(zone.into()));
    let a = in_zone("a", "near");
    let mut sim = Sim::with(&[&a, &in_zone("b", "far")]);
    hide(&mut sim, &[&a]);
    let route = sim.ask(RouteQuery { zone: Some("near"), ..sim.query("orders") }).unwrap();
    assert_eq!(brief(&route), "0=a0 (4 queues, perm 6)");
}

#[test]
fn a_static_topic_keeps_all_its_groups() {
    let a = member("a", 0, TOPICS).mapped("orders");
    let mut sim = Sim::with(&[&a, &member("b", 0, TOPICS).mapped("orders")]);
    hide(&mut sim, &[&a]);
    assert_eq!(
        [sim.route("orders"), sim.route("payments")].map(|route| route.unwrap().queue_datas.len()),
        [2, 1]
    );
}

#[test]
fn hiding_a_master_makes_no_slave_act_for_it() {
    let sync = "rmq_sys_SYNC_BROKER_MEMBER_a";
    let [master, slave] = [0, 1]
        .map(|id| member("a", id, &["orders", sync]).acting().queues(QueueConfig::read_write(4).read_only()));
    let mut sim = Sim::with(&[&master, &slave]);
    sim.settings.support_acting_master = true;
    sim.registry.take_events();
    hide(&mut sim, &[&master]);
    assert_eq!(sim.show("orders"), "1=a1 (4 queues, perm 4)");
    assert_eq!(sim.show(sync), "0=a0 1=a1 (4 queues, perm 4)");
    assert!(!sim.registry.take_events().iter().any(|event| matches!(event, Event::LowestIdChanged(_))));
}

#[test]
fn an_acting_master_stays_when_another_slave_is_hidden() {
    let [first, second] = [1, 2].map(|id| member("a", id, TOPICS).acting());
    let mut sim = Sim::with(&[&first, &second]);
    sim.settings.support_acting_master = true;
    hide(&mut sim, &[&second]);
    assert_eq!(sim.show("orders"), "0=a1 (4 queues, perm 4)");
}

#[test]
fn a_late_registration_counts_if_the_broker_has_no_newer_connection() {
    let old = member("a", 0, TOPICS);
    let mut sim = Sim::with(&[&old]);
    sim.registry.disconnect(ConnectionId(old.connection), Close::OurFault);
    let new = member("a", 0, &["orders", "new"]).version(2).with(|member| member.connection += 1);
    let late = Origin { closed: true, ..sim.origin(&new) };
    sim.registry.register(&new.broker, new.body, None, late, &sim.settings).unwrap();
    assert_eq!(sim.show("new"), "0=a0 (4 queues, perm 6)");
}
