use super::*;
use crate::wire::JsonForm;
use crate::wire::body::Route;
use crate::wire::registration::{QueueConfig, RegistrationBody};

fn route_of(workload: Workload, topic: usize) -> Route {
    let groups: Vec<_> = workload.groups_of(topic).into_iter().map(Workload::group).collect();
    let queues = QueueConfig::read_write(Workload::queues_of(topic));
    Route {
        queue_datas: groups.iter().map(|group| queues.on(&group.broker_name)).collect(),
        broker_datas: groups,
        ..Route::default()
    }
}

#[test]
fn the_verifier_takes_the_route_in_any_order_and_nothing_else() {
    let (workload, topic) = (Workload::TYPICAL, 5);
    let mut verifier = RouteVerifier::new(workload);
    let mut accepts = |change: fn(&mut Route)| {
        let mut route = route_of(workload, topic);
        change(&mut route);
        verifier.is_route_of(topic, &JsonForm::Standard.encode(&route))
    };
    assert!(accepts(|_| {}));
    assert!(accepts(|route| route.queue_datas.reverse()));
    assert!(!accepts(|route| *route = route_of(Workload::TYPICAL, 6)));
    assert!(!accepts(|route| drop((route.broker_datas.pop(), route.queue_datas.pop()))));
    assert!(!accepts(|route| drop(route.broker_datas[1].broker_addrs.pop_last())));
    assert!(!accepts(|route| route.broker_datas[2].cluster.push('x')));
    assert!(!accepts(|route| route.queue_datas[3].perm = 4));
    assert!(!accepts(|route| route.queue_datas[3].read_queue_nums += 1));
}

#[test]
fn in_a_zone_the_verifier_takes_only_the_groups_of_that_zone() {
    let workload = Workload { zones: 2, ..Workload::TYPICAL };
    let mut route = route_of(workload, 0);
    for (group, data) in route.broker_datas.iter_mut().enumerate() {
        data.zone_name = workload.zone_of(group).map(Into::into);
    }
    let whole = JsonForm::Standard.encode(&route);
    for group in [3, 1] {
        route.broker_datas.remove(group);
        route.queue_datas.remove(group);
    }
    let half = JsonForm::Standard.encode(&route);
    let mut verifier = RouteVerifier::new(workload);
    for (zone, verdicts) in [(None, [true, false]), (Some(0), [false, true]), (Some(1), [false, false])] {
        verifier.zone = zone;
        assert_eq!([&whole, &half].map(|body| verifier.is_route_of(0, body)), verdicts);
    }
}

#[test]
fn the_workloads_have_the_sizes_that_the_docs_give() {
    assert_eq!(Workload::topic_name(999_999).len(), 20);
    assert!((900..960).contains(&JsonForm::Standard.encode(&route_of(Workload::TYPICAL, 0)).len()));
    let scattered = Workload { topics: 10_000, ..Workload::SCATTERED };
    assert_eq!(scattered.topics_by_group().iter().map(Vec::len).sum::<usize>(), 4 * 10_000);
}

#[test]
fn a_changed_registration_resizes_a_hundred_topics() {
    let topics: Vec<_> = (0..300).collect();
    let [old, new] = [0, 1].map(|revision| {
        RegistrationBody::decode(&Workload::registration_body(&topics, revision, 0), 513, 0).unwrap()
    });
    assert_ne!(old.data_version, new.data_version);
    assert_eq!(old.topics.iter().zip(new.topics.iter()).filter(|(old, new)| old != new).count(), 100);
}
