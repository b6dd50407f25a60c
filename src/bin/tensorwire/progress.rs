//! A progress bar on standard error, if that is a terminal and the work turns out to be long.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const DELAY: Duration = Duration::from_millis(500);

/// The bar goes away when this drops.
pub struct Progress(ProgressBar);

impl Progress {
    /// `expected` is an estimate of the bytes to come, if there is one.
    pub fn new(expected: Option<u64>) -> Self {
        let template = match expected {
            Some(_) => "{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left",
            None => "{spinner} {bytes}, {bytes_per_sec}",
        };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::with_draw_target(expected, ProgressDrawTarget::hidden());
        Self(bar.with_style(style).with_finish(ProgressFinish::AndClear))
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
