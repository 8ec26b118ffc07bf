//! Microbenchmarks of the decoder and the route engines. criterion writes `target/criterion/report/index.html`.
//!
//! `cargo bench --bench micro -- --test` runs each once, on the smallest table.

mod decoding;
mod growth;
mod lookups;
mod writes;

use std::time::Duration;

use criterion::Criterion;
use waypost::test_support::Workload;
use waypost::test_support::loaded_engine::LoadedEngine;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SIZES: [Workload; 3] =
    [Workload { topics: 1000, ..Workload::TYPICAL }, Workload::TYPICAL, Workload::LARGE];

fn main() {
    let brief = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1));
    let mut criterion = brief.sample_size(10).nresamples(10_000).configure_from_args();
    let is_measuring =
        std::env::args().any(|flag| flag == "--bench") && !std::env::args().any(|flag| flag == "--test");
    let sizes = if is_measuring { &SIZES[..] } else { &SIZES[..1] };

    decoding::measure(&mut criterion);
    growth::measure(&mut criterion, if is_measuring { 300 } else { 40 });
    for &workload in sizes {
        let mut rigs = lookups::ENGINES.map(|(name, engine)| (name, LoadedEngine::new(engine, workload)));
        lookups::measure(&mut criterion, workload, &mut rigs);
        writes::measure(&mut criterion, workload, &mut rigs);
    }
    criterion.final_summary();
}
