//! From a look-up's bytes to its header.

use std::hint::black_box;

use criterion::Criterion;
use waypost::test_support::code::request;
use waypost::test_support::{Head, HeaderForm, LookupHeader, Workload, frame, json_header};

pub fn measure(criterion: &mut Criterion) {
    let topic = Workload::topic_name(12_345);
    let [json, binary] = [HeaderForm::Json, HeaderForm::Binary].map(|form| {
        let mut bytes = Vec::new();
        Head::request(request::GET_ROUTEINFO_BY_TOPIC, 123_456, &[("topic", &topic)])
            .write(form, 0, &mut bytes);
        bytes
    });
    let split = |bytes| frame::split(black_box(bytes), usize::MAX).unwrap().unwrap();

    let scan = |bytes| {
        let mut header = LookupHeader::default();
        header.scan(&split(bytes)).unwrap();
        black_box(&header);
    };

    let mut group = criterion.benchmark_group("decode");
    group.bench_function("frame", |bencher| bencher.iter(|| split(&json)));
    group.bench_function("json-header", |bencher| bencher.iter(|| scan(&json)));
    group.bench_function("json-header-by-serde", |bencher| {
        bencher.iter(|| json_header::parse(split(&json).header).unwrap())
    });
    group.bench_function("binary-header", |bencher| bencher.iter(|| scan(&binary)));
}
