//! A progress bar on standard error, if that is a terminal and the work turns out to be long.

use std::io::{self, IoSlice, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

const DELAY: Duration = Duration::from_millis(500);

/// Counts what passes to a writer. The bar goes away when this drops.
pub struct Progress<W> {
    writer: W,
    bar: ProgressBar,
    is_due: bool,
}

impl<W> Progress<W> {
    /// `expected` is an estimate of the bytes to come, if there is one.
    pub fn new(writer: W, expected: Option<u64>) -> Self {
        let template = match expected {
            Some(_) => "{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left",
            None => "{spinner} {bytes}, {bytes_per_sec}",
        };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::with_draw_target(expected, ProgressDrawTarget::hidden());
        Self {
            writer,
            bar: bar.with_style(style).with_finish(ProgressFinish::AndClear),
            is_due: false,
        }
    }

    fn count(&mut self, written: usize) {
        if !self.is_due && self.bar.elapsed() >= DELAY {
            self.is_due = true;
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(written as u64);
        if self.bar.length().is_some_and(|expected| expected < self.bar.position()) {
            self.bar.set_length(self.bar.position());
        }
    }
}

impl<W: Write> Write for Progress<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).inspect(|written| self.count(*written))
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.writer.write_vectored(slices).inspect(|written| self.count(*written))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
