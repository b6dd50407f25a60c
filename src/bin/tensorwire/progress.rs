//! A progress bar on standard error, if that is a terminal and the work turns out to be long.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const DELAY: Duration = Duration::from_millis(500);

/// The bar goes away when this drops.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(expected: Option<u64>) -> Self {
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden());
        let bar = bar.with_style(style("{spinner} {bytes}, {bytes_per_sec}"));
        let progress = Self(bar.with_finish(ProgressFinish::AndClear));
        if let Some(bytes) = expected {
            progress.expect(bytes);
        }
        progress
    }

    /// Takes an estimate of all the bytes to come.
    pub fn expect(&self, bytes: u64) {
        self.0.set_length(bytes);
        self.0.set_style(style("{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left"));
    }

    pub fn add(&self, bytes: u64) {
        let bar = &self.0;
        if bar.is_hidden() && bar.elapsed() >= DELAY {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.inc(bytes);
        if bar.length().is_some_and(|expected| expected < bar.position()) {
            bar.set_length(bar.position());
        }
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}
