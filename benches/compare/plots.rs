//! The report's SVG plots.

use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;
use waypost::test_support::Failure;

use crate::contender::Contender;
use crate::cores::DEPTHS;
use crate::figures::{CoreSample, Figures, Measure};
use crate::lookups::CONDITIONS;
use crate::readers;
use crate::report::rounded;

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Points = Vec<(f64, f64)>;

const SIZE: (u32, u32) = (860, 400);
const LEGEND_WIDTH: u32 = 170;
const SHARED: RGBColor = RGBColor(232, 232, 232);
const FONT: &str = "sans-serif";

/// From Okabe and Ito's palette, which stays apart under colour blindness.
fn colour(contender: Contender) -> RGBColor {
    let (red, green, blue) =
        [(150, 150, 150), (0, 114, 178), (0, 158, 115), (86, 180, 233), (213, 94, 0), (230, 159, 0)]
            [contender as usize];
    RGBColor(red, green, blue)
}

/// Draws those for which there are figures, and gives their files and captions.
pub fn draw(figures: &Figures, folder: &Path) -> Result<Vec<(String, &'static str)>, Failure> {
    type Painter = fn(&Figures, &Canvas) -> Result<(), Failure>;
    let has_throughput = figures.median(Measure::TypicalDepth1, Contender::Waypost).is_some();
    let plots: [(_, _, _, Painter); 6] = [
        (has_throughput, "throughput.svg", "Look-ups per second of server CPU, typical workload", throughput),
        (
            !figures.latencies.is_empty(),
            "latency.svg",
            "Look-up latency under churn, all windows together",
            latency,
        ),
        (!figures.sweep.is_empty(), "cores.svg", "Look-ups a second, by workers", |figures, canvas| {
            cores(figures, canvas, |sample| sample.per_second)
        }),
        (
            !figures.sweep.is_empty(),
            "cores-cpu.svg",
            "Look-ups per second of server CPU, by workers",
            |figures, canvas| cores(figures, canvas, |sample| sample.per_cpu_second),
        ),
        (!figures.memory.is_empty(), "memory.svg", "Resident memory, scattered topics", memory),
        (
            !figures.fleet_costs.is_empty(),
            "fleet.svg",
            "Server CPU for one group to join and leave",
            fleet_costs,
        ),
    ];
    let mut drawn = Vec::new();
    for (_, file, caption, paint) in plots.into_iter().filter(|plot| plot.0) {
        let path = folder.join(file);
        let canvas = SVGBackend::new(&path, SIZE).into_drawing_area();
        canvas.fill(&WHITE)?;
        paint(figures, &canvas.margin(10, 0, 0, 0).titled(caption, (FONT, 22))?)?;
        canvas.present()?;
        drawn.push((file.to_owned(), caption));
    }
    if !figures.readers.is_empty() {
        let captions = ["One look-up by readers, with no writer", "One look-up by readers, under a writer"];
        drawn.extend(CONDITIONS.map(readers::plot_file).into_iter().zip(captions));
    }
    Ok(drawn)
}

fn throughput(figures: &Figures, canvas: &Canvas) -> Result<(), Failure> {
    let panels = [
        (Measure::TypicalDepth1, "1 request in flight, as real clients"),
        (Measure::TypicalDepth32, "32 in flight"),
    ];
    for ((measure, caption), panel) in panels.into_iter().zip(canvas.split_evenly((1, 2))) {
        let bars: Vec<_> = Contender::ALL
            .into_iter()
            .filter(|&each| each != Contender::Older)
            .filter_map(|each| Some((each, figures.median(measure, each)?)))
            .collect();
        let longest = bars.iter().map(|bar| bar.1).fold(0.0, f64::max);
        let mut builder = ChartBuilder::on(&panel);
        builder.caption(caption, (FONT, 17)).margin(20);
        let mut chart = builder.build_cartesian_2d(0.0..longest, bars.len() as f64..0.0)?;
        for (row, (contender, rate)) in (0..).map(f64::from).zip(bars) {
            let label = format!("{}: {}", contender.name(), rounded(rate));
            chart.draw_series([Text::new(label, (0.0, row + 0.08), (FONT, 17))])?;
            chart.draw_series([Rectangle::new(
                [(0.0, row + 0.4), (rate, row + 0.85)],
                colour(contender).filled(),
            )])?;
        }
    }
    Ok(())
}

/// Grey marks where the generators share the server's cores.
fn cores(figures: &Figures, canvas: &Canvas, figure: fn(&CoreSample) -> f64) -> Result<(), Failure> {
    let mut contenders = Contender::ALL.to_vec();
    contenders.retain(|&contender| figures.sweep.iter().any(|sample| sample.contender == contender));
    let (charts, _) = canvas.split_horizontally(SIZE.0 - LEGEND_WIDTH);
    for (depth, panel) in DEPTHS.into_iter().zip(charts.split_evenly((1, 2))) {
        let curves =
            Vec::from_iter(contenders.iter().map(|&each| (each, figures.curve(each, depth, figure))));
        let top = 1.1 * curves.iter().flat_map(|(_, curve)| curve.values().copied()).fold(1.0, f64::max);
        let (shared_from, end) = ((figures.cores / 2) as f64 + 0.5, figures.cores as f64 + 0.5);
        let mut builder = ChartBuilder::on(&panel);
        builder
            .caption(format!("{depth} in flight"), (FONT, 17))
            .margin(10)
            .x_label_area_size(45)
            .y_label_area_size(75);
        let mut chart = builder.build_cartesian_2d(0.5..end, 0.0..top)?;
        chart.draw_series([Rectangle::new([(shared_from, 0.0), (end, top)], SHARED.filled())])?;
        let whole = |workers: &f64| if workers.fract() == 0.0 { workers.to_string() } else { String::new() };
        let mut mesh = chart.configure_mesh();
        mesh.x_desc("workers").label_style((FONT, 15)).light_line_style(TRANSPARENT).x_labels(8).y_labels(6);
        mesh.disable_x_mesh().x_label_formatter(&whole).y_label_formatter(&|rate| rounded(*rate)).draw()?;
        for (contender, curve) in curves {
            let points = curve.into_iter().map(|(workers, rate)| (workers as f64, rate));
            chart.draw_series(
                LineSeries::new(points, colour(contender).filled().stroke_width(3)).point_size(4),
            )?;
        }
    }
    let lines = contenders.iter().map(|&each| (each.name(), colour(each).stroke_width(3)));
    legend(canvas, lines.chain([("shared cores", SHARED.stroke_width(16))]))
}

fn latency(figures: &Figures, canvas: &Canvas) -> Result<(), Failure> {
    // The x axis is one over the share of slower look-ups, so each decade adds a nine.
    let curves = figures.latencies.iter().map(|(&contender, histogram)| {
        let rarities = (3..=40).map(|tenths| 10f64.powf(f64::from(tenths) / 10.0));
        (
            contender,
            rarities
                .map(|rarity| (rarity, histogram.value_at_quantile(1.0 - 1.0 / rarity) as f64 / 1e6))
                .collect(),
        )
    });
    let percentile = |rarity: &f64| format!("{}", (1e4 - 1e4 / rarity).round() / 100.0);
    log_log(canvas, curves.collect(), ("percentile", &percentile), "milliseconds")
}

fn memory(figures: &Figures, canvas: &Canvas) -> Result<(), Failure> {
    let curves = figures.memory.iter().map(|(&contender, by_topics)| {
        (contender, by_topics.iter().map(|(&topics, &megabytes)| (topics as f64, megabytes)).collect())
    });
    log_log(canvas, curves.collect(), ("topics", &|topics| rounded(*topics)), "megabytes")
}

fn fleet_costs(figures: &Figures, canvas: &Canvas) -> Result<(), Failure> {
    let curves = figures.fleet_costs.iter().map(|(&contender, by_groups)| {
        (contender, by_groups.iter().map(|(&groups, [join, leave])| (groups as f64, join + leave)).collect())
    });
    log_log(
        canvas,
        curves.collect(),
        ("groups in the fleet", &|groups| format!("{groups:.0}")),
        "microseconds",
    )
}

fn log_log(
    canvas: &Canvas,
    curves: Vec<(Contender, Points)>,
    (x_title, x_label): (&str, &dyn Fn(&f64) -> String),
    y_title: &str,
) -> Result<(), Failure> {
    let span = |coordinate: fn(&(f64, f64)) -> f64, slack: f64| {
        let values = curves.iter().flat_map(|(_, points)| points).map(coordinate);
        (values.clone().fold(f64::MAX, f64::min) / slack..values.fold(0.0, f64::max) * slack).log_scale()
    };
    let mut builder = ChartBuilder::on(canvas);
    builder.margin(15).margin_right(LEGEND_WIDTH).x_label_area_size(45).y_label_area_size(65);
    let mut chart = builder.build_cartesian_2d(span(|point| point.0, 1.1), span(|point| point.1, 2.0))?;
    let mut mesh = chart.configure_mesh();
    mesh.x_desc(x_title).y_desc(y_title).label_style((FONT, 15)).light_line_style(TRANSPARENT);
    mesh.x_labels(5)
        .y_labels(6)
        .x_label_formatter(x_label)
        .y_label_formatter(&|value| {
            format!("{value:.3}").trim_end_matches('0').trim_end_matches('.').to_owned()
        })
        .draw()?;
    for (contender, points) in &curves {
        chart.draw_series(LineSeries::new(points.clone(), colour(*contender).stroke_width(3)))?;
    }
    legend(canvas, curves.iter().map(|&(contender, _)| (contender.name(), colour(contender).stroke_width(3))))
}

fn legend<'a>(canvas: &Canvas, lines: impl Iterator<Item = (&'a str, ShapeStyle)>) -> Result<(), Failure> {
    for (row, (name, style)) in (0..).zip(lines) {
        let (x, y) = ((SIZE.0 - LEGEND_WIDTH) as i32 + 10, 40 + 26 * row);
        canvas.draw(&PathElement::new([(x, y + 7), (x + 22, y + 7)], style))?;
        canvas.draw(&Text::new(name, (x + 30, y), (FONT, 17)))?;
    }
    Ok(())
}
