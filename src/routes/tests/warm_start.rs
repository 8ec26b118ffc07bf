//! Copied routes, under the registrations that replace them.

use proptest::prelude::*;

use super::sim::{Member, Sim, member};
use crate::routes::overlay::COPY_LIFETIME;
use crate::routes::{
    Accepted, Cause, ClientAddress, CopiedMember, Event, Group, PermEdit, Refusal, RouteCopy, TopicFilter,
};
use crate::wire::registration::QueueConfig;

/// A new server with a copy of one that these members have registered with. Its slaves were copies already.
fn warm(members: &[&Member]) -> Sim {
    let (groups, routes) = Sim::with(members).read(|view| (view.groups(), view.pack(&Default::default())));
    let copied = |group: &Group| {
        let own = members.iter().filter(|member| member.broker.name == group.name());
        let member = |Member { broker, body, .. }: &Member| {
            let expires = if broker.id == 0 { COPY_LIFETIME } else { COPY_LIFETIME * 3 / 4 };
            (broker.id, CopiedMember { state_version: body.data_version.state_version, expires })
        };
        Group { copied: own.copied().map(member).collect(), ..group.clone() }
    };
    let (mut sim, names) = (Sim::with(&[]), groups.iter().map(|group| group.name().to_owned()).collect());
    let groups = groups.iter().map(|group| copied(group)).collect();
    sim.registry.start_warm(RouteCopy { groups, routes: vec![(routes, names)] }, sim.now);
    sim
}

fn pair() -> (Member, Member) {
    (member("a", 0, &["t", "u"]).acting(), member("a", 1, &["t", "u"]).acting())
}

#[test]
fn a_route_stays_whole_in_whichever_order_the_members_return() {
    let (master, slave) = pair();
    for order in [[&master, &slave], [&slave, &master]] {
        let mut sim = warm(&[&master, &slave]);
        for member in order {
            assert_eq!(sim.show("t"), "0=a0 1=a1 (4 queues, perm 6)");
            sim.register(member).unwrap();
        }
        assert_eq!(sim.show("t"), "0=a0 1=a1 (4 queues, perm 6)");
        sim.registry.expire_copy(COPY_LIFETIME);
        assert_eq!(sim.show("t"), "0=a0 1=a1 (4 queues, perm 6)");
    }
}

#[test]
fn the_rules_do_not_see_the_copy() {
    let (master, slave) = pair();
    let mut sim = warm(&[&master, &slave]);
    assert_eq!(sim.register(&member("b", 0, &["t"])), Err(Refusal::SingleTopic));
    assert_eq!(sim.register(&slave), Ok(Accepted::default()));
    assert_eq!(sim.registry.leases().renew("main", "a0", sim.now), None);
}

#[test]
fn unconfirmed_topics_go_at_the_deadline_and_not_before() {
    let mut sim = warm(&[&member("a", 0, &["stale", "t", "u"]), &member("gone", 0, &["t", "v"])]);
    sim.register(&member("a", 0, &["t", "u"]).queues(QueueConfig::read_write(8))).unwrap();
    sim.registry.expire_copy(COPY_LIFETIME / 2);
    assert_eq!(sim.topics(TopicFilter::All), ["stale", "t", "u", "v"]);
    assert_eq!(sim.show("t"), "0=a0 (8 queues, perm 6); 0=gone0 (4 queues, perm 6)");

    let generation = sim.read(|view| view.generation());
    sim.registry.expire_copy(COPY_LIFETIME);
    assert_eq!(sim.topics(TopicFilter::All), ["t", "u"]);
    assert_eq!(sim.show("t"), "0=a0 (8 queues, perm 6)");
    assert!(sim.read(|view| view.generation()) > generation);
}

#[test]
fn one_topic_of_a_copied_broker_is_added_and_does_not_pass_for_all() {
    let (master, slave) = pair();
    let mut sim = warm(&[&master, &slave]);
    sim.register(&member("a", 1, &["ignored"])).unwrap();
    sim.register(&member("a", 0, &["new"]).mapped("new")).unwrap();
    sim.registry.register_topic("other", &[QueueConfig::read_write(8).on("a")], &sim.settings).unwrap();
    assert_eq!(sim.topics(TopicFilter::All), ["new", "other", "t", "u"]);
    assert_eq!(sim.route("new").unwrap().topic_queue_mapping_by_broker.len(), 1);
    assert_eq!(sim.registry.leases().renew("main", "a0", sim.now), None);
}

#[test]
fn a_deposed_master_does_not_replace_its_copied_successor() {
    let in_epoch = |address: &str, epoch| {
        member("a", 0, &["t", "u"]).with(|master| {
            (master.broker.address, master.body.data_version.state_version) = (address.to_owned(), epoch);
        })
    };
    let mut sim = warm(&[&in_epoch("new", 2)]);
    sim.register(&in_epoch("old", 1)).unwrap();
    assert_eq!(sim.show("t"), "0=new (4 queues, perm 6)");
    sim.register(&in_epoch("newer", 3)).unwrap();
    assert_eq!(sim.show("t"), "0=newer (4 queues, perm 6)");
}

#[test]
fn a_copied_broker_leaves_with_an_event_and_a_registered_one_stays() {
    let ((master, slave), other) = (pair(), member("b", 0, &["t", "v"]));
    let mut sim = warm(&[&master, &slave, &other]);
    sim.register(&master).unwrap();
    sim.registry.take_events();
    sim.registry.drop_copied("a", "a0");
    sim.registry.drop_copied("b", "b0");
    sim.registry.expire_copy(COPY_LIFETIME * 3 / 4);
    assert_eq!(sim.show("t"), "0=a0 (4 queues, perm 6)");
    let left =
        |name: &str, id, cause| Event::Left { name: name.into(), id, address: format!("{name}{id}"), cause };
    assert_eq!(
        sim.registry.take_events(),
        [left("b", 0, Cause::DroppedByPeer), left("a", 1, Cause::NeverRegistered)]
    );
    for _ in 0..2 {
        assert_eq!(sim.registry.last_groups("v"), ["b".into()]);
        while sim.registry.tidy() {}
    }
}

#[test]
fn a_promoted_slave_replaces_both_copies() {
    let (master, slave) = pair();
    let mut sim = warm(&[&master, &slave]);
    sim.register(&slave.with(|slave| slave.broker.id = 0)).unwrap();
    assert_eq!(sim.show("t"), "0=a1 (4 queues, perm 6)");
}

#[test]
fn admin_requests_and_unregistrations_reach_the_copy() {
    let (master, slave) = pair();
    let mut sim = warm(&[&master, &slave]);
    assert_eq!(sim.registry.edit_perm("a", PermEdit::WipeWrite), 2);
    assert_eq!(sim.show("t"), "0=a0 1=a1 (4 queues, perm 4)");
    sim.registry.edit_perm("a", PermEdit::AddWrite);
    sim.registry.delete_topic("t", Some("other"));
    sim.registry.delete_topic("u", Some("main"));
    assert_eq!([sim.show("t"), sim.show("u")], ["0=a0 1=a1 (4 queues, perm 6)", "none"]);
    sim.registry.unregister("main", "a", "a0");
    assert_eq!(sim.show("t"), "1=a1 (4 queues, perm 4)");
    sim.registry.unregister("main", "a", "a1");
    assert_eq!(sim.show("t"), "none");
}

#[test]
fn a_static_topic_keeps_the_mappings_of_groups_that_have_not_returned() {
    let [a, b] = ["a", "b"].map(|name| member(name, 0, &["t", "u"]).mapped("t"));
    let mut sim = warm(&[&a, &b]);
    let mapped =
        |sim: &mut Sim| Vec::from_iter(sim.route("t").unwrap().topic_queue_mapping_by_broker.into_keys());
    sim.register(&a).unwrap();
    assert_eq!(mapped(&mut sim), ["a", "b"]);
    sim.registry.unregister("main", "b", "b0");
    assert_eq!(mapped(&mut sim), ["a"]);
}

proptest! {
    #[test]
    fn the_copy_changes_no_reply_to_a_full_registration_and_leaves_no_trace(
        steps in prop::collection::vec((0..7, 0..3_usize, 0..3_i64, 0..3_usize), 0..40),
    ) {
        let ((master, slave), topics) = (pair(), ["t", "u", "v"]);
        let mut sims = [Sim::with(&[]), warm(&[&master, &slave, &member("b", 0, &["t", "stale"]).mapped("t")])];
        for (version, (action, group, id, topic)) in (0..).zip(steps) {
            let name = ["a", "b", "c"][group];
            let broker = member(name, id, &topics[topic..]).acting().mapped("v").version(version);
            let [cold, warm] = sims.each_mut().map(|sim| {
                match action {
                    0 => sim.disconnect(&broker),
                    1 => sim.registry.unregister("main", name, &broker.broker.address),
                    2 => sim.registry.delete_topic(topics[topic], None),
                    3 => drop(sim.registry.edit_perm(name, PermEdit::WipeWrite)),
                    _ => return Some(sim.register(&broker)).filter(|_| broker.body.topics.count() > 1),
                }
                None
            });
            prop_assert_eq!(cold, warm);
        }
        let [cold, warm] = sims.map(|mut sim| {
            sim.registry.expire_copy(COPY_LIFETIME);
            (sim.read(|view| view.cluster_info(ClientAddress::default())), ["t", "u", "v", "stale"].map(|topic| sim.route(topic)))
        });
        prop_assert_eq!(cold, warm);
    }
}
