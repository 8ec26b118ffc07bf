//! The microbenchmark of look-ups by the number of readers, with criterion's own plots.
//!
//! It runs in this process, since a second optimised program would take minutes to link.

use std::fs;
use std::path::Path;

use criterion::{Criterion, PlottingBackend};
use regex_lite::Regex;
use tempfile::TempDir;
use waypost::test_support::Failure;
use waypost::test_support::loaded_engine::LoadedEngine;

use crate::figures::Figures;
use crate::lookups::{self, CONDITIONS, ENGINES};
use crate::plan::Plan;

pub fn plot_file(condition: &str) -> String {
    format!("readers-{condition}.svg")
}

pub fn measure(plan: &Plan, output: &Path, figures: &mut Figures) -> Result<(), Failure> {
    let folder = TempDir::new()?;
    let criterion =
        Criterion::default().plotting_backend(PlottingBackend::Plotters).output_directory(folder.path());
    let mut criterion =
        criterion.warm_up_time(plan.turn).measurement_time(plan.long_turn).sample_size(10).nresamples(1001);
    let mut rigs = ENGINES.map(|(name, engine)| (name, LoadedEngine::new(engine, plan.typical)));
    lookups::measure(&mut criterion, plan.typical, &mut rigs);

    for condition in CONDITIONS {
        let group = folder.path().join(lookups::group_name(condition, plan.typical));
        // criterion cannot name an axis, draws two lines in green, and leaves the background to the page.
        let plot = fs::read_to_string(group.join("report/lines.svg"))?.replace("\nInput\n", "\nReaders\n");
        let plot = plot.replace("#008B8B", "#0072B2");
        // It also labels a tick as 0.30000000000000004.
        let plot = Regex::new(r"(\.\d+?)0{10,}\d")?.replace_all(&plot, "$1");
        fs::write(
            output.join(plot_file(condition)),
            plot.replacen("<svg ", r#"<svg style="background:white" "#, 1),
        )?;
        for threads in lookups::thread_counts() {
            let mean = |(engine, _)| -> Result<f64, Failure> {
                let file = fs::read(group.join(format!("{engine}/{threads}/new/estimates.json")))?;
                let estimates: serde_json::Value = serde_json::from_slice(&file)?;
                Ok(estimates["mean"]["point_estimate"].as_f64().ok_or("criterion gave no mean")?)
            };
            figures.readers.push((
                condition.into(),
                threads,
                ENGINES.into_iter().map(mean).collect::<Result<_, _>>()?,
            ));
        }
    }
    Ok(())
}
