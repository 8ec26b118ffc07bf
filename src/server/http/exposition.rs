//! Prometheus's text format. No label holds text from a peer, so nothing needs escaping.
//!
//! The prometheus-client crate would change released label values: it writes `le="0.00001"` as `le="1e-05"`.

use std::fmt::{Display, Write};

use crate::server::metrics::Histogram;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

type Labels<'a> = &'a [(&'static str, &'a dyn Display)];

#[derive(Default)]
pub struct PrometheusText(pub String);

/// The samples of one metric.
pub struct MetricFamily<'a> {
    text: &'a mut String,
    name: &'static str,
}

impl PrometheusText {
    pub fn counter(&mut self, name: &'static str, help: &str) -> MetricFamily<'_> {
        self.family(name, "counter", help)
    }

    pub fn gauge(&mut self, name: &'static str, help: &str) -> MetricFamily<'_> {
        self.family(name, "gauge", help)
    }

    pub fn histogram(&mut self, name: &'static str, help: &str) -> MetricFamily<'_> {
        self.family(name, "histogram", help)
    }

    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> MetricFamily<'_> {
        let _ = writeln!(self.0, "# HELP waypost_{name} {help}\n# TYPE waypost_{name} {kind}");
        MetricFamily { text: &mut self.0, name }
    }
}

impl MetricFamily<'_> {
    pub fn value(mut self, value: impl Display) {
        self.sample(&[], value);
    }

    /// One sample for each value of one label.
    pub fn by<'v>(mut self, label: &'static str, samples: impl IntoIterator<Item = (&'v str, impl Display)>) {
        samples.into_iter().for_each(|(name, value)| self.sample(&[(label, &name)], value));
    }

    pub fn sample(&mut self, labels: Labels, value: impl Display) {
        self.line("", labels, value);
    }

    /// One histogram, as the sum of several threads' own.
    pub fn durations<'t>(&mut self, labels: Labels, parts: impl Iterator<Item = &'t Histogram> + Clone) {
        let bounds = Histogram::BOUNDS_MICROS.iter().map(|&micros| (micros as f64 / 1e6).to_string());
        let mut count = 0;
        for (bucket, bound) in bounds.chain(["+Inf".to_owned()]).enumerate() {
            count += parts.clone().map(|part| part.buckets[bucket].get()).sum::<u64>();
            self.line("_bucket", &[labels, &[("le", &bound)]].concat(), count);
        }
        self.line("_sum", labels, parts.map(|part| part.total_nanos.get() as f64).sum::<f64>() / 1e9);
        self.line("_count", labels, count);
    }

    fn line(&mut self, suffix: &str, labels: Labels, value: impl Display) {
        let pairs: Vec<_> = labels.iter().map(|(label, value)| format!("{label}=\"{value}\"")).collect();
        let labels = if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
        let _ = writeln!(self.text, "waypost_{}{suffix}{labels} {value}", self.name);
    }
}
