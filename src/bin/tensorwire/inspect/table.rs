//! The listing for people.

use std::io::{self, Write};

use bytesize::ByteSize;
use tensorwire::TensorFile;
use tensorwire::internal::{GroupRow, TensorRow};
use tensorwire::ops::Stats;
use unicode_width::UnicodeWidthStr;

use super::has_stats;
use crate::args::Inspect;
use crate::report::escaped;

/// The rows whose columns line up; an endless stream gets a table for each so many.
const PAGE_ROWS: usize = 1000;
const MAX_FIELD_CHARS: usize = 120;
const STATS: [&str; 7] = ["min", "max", "mean", "std", "nan", "inf", "zeros"];

pub struct TextTable {
    /// It starts with the heading.
    page: Vec<Vec<String>>,
    has_file: bool,
    has_digest: bool,
    has_stats: bool,
    files: usize,
    in_this_file: usize,
    /// The numbers of tensors, elements and bytes so far.
    totals: [u64; 3],
}

impl TextTable {
    pub fn new(args: &Inspect, has_file: bool) -> Self {
        let (has_digest, has_stats) = (args.digest, has_stats(args));
        let mut heading = match args.group {
            Some(_) => vec!["name", "tensors", "elements", "size"],
            None if has_file => vec!["file", "#", "name", "dtype", "shape", "layout", "size"],
            None => vec!["#", "name", "dtype", "shape", "layout", "size"],
        };
        heading.extend(has_digest.then_some("sha256"));
        heading.extend(if has_stats { &STATS[..] } else { &[] });
        heading.extend((!has_stats && args.group.is_none()).then_some("values"));
        let page = vec![heading.into_iter().map(String::from).collect()];
        Self { page, has_file, has_digest, has_stats, files: 0, in_this_file: 0, totals: [0; 3] }
    }

    pub fn start(&mut self, file: &TensorFile<'_>, out: &mut dyn Write) -> io::Result<()> {
        let gap = if self.files > 0 { "\n" } else { "" };
        (self.files, self.in_this_file) = (self.files + 1, 0);
        writeln!(out, "{gap}{} ({})", escaped(file.name().unwrap_or_default()), file.format())?;
        file.metadata().iter().take(20).try_for_each(|(key, value)| {
            writeln!(out, "metadata: {} = {}", shortened(key), shortened(value))
        })
    }

    pub fn add(&mut self, listed: &TensorRow, out: &mut dyn Write) -> io::Result<()> {
        let (tensor, bytes) = (&listed.tensor, listed.inspection.byte_len().map(|len| len as u64));
        let axes = tensor.shape().iter().zip(tensor.dim_names()).map(|(len, name)| match name {
            Some(name) => format!("{}={len}", shortened(name)),
            None => len.to_string(),
        });
        let mut row = Vec::from_iter(self.has_file.then(|| shortened(&listed.file)));
        row.extend([
            listed.index.to_string(),
            shortened(tensor.name().unwrap_or("-")),
            listed.dtype().into(),
            format!("[{}]", axes.collect::<Vec<_>>().join(", ")),
            listed.layout().into(),
            size(bytes),
        ]);
        row.extend(self.has_digest.then(|| listed.digest.clone().unwrap_or_else(|| "-".into())));
        row.extend((!self.has_stats).then(|| shortened(listed.inspection.preview())));
        self.push(row, listed.stats, [1, tensor.len() as u64, bytes.unwrap_or(0)], out)
    }

    pub fn add_group(&mut self, group: &GroupRow, out: &mut dyn Write) -> io::Result<()> {
        let GroupRow { name, tensors, elements, bytes, stats } = group;
        let name = shortened(if name.is_empty() { "-" } else { name });
        let row = vec![name, tensors.to_string(), elements.to_string(), size(*bytes)];
        self.push(row, *stats, [*tensors, *elements, bytes.unwrap_or(0)], out)
    }

    fn push(
        &mut self,
        mut row: Vec<String>,
        own: Option<Stats>,
        counts: [u64; 3],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if self.has_stats {
            row.extend(own.as_ref().map_or(STATS.map(|_| "-".into()), stats));
        }
        self.page.push(row);
        self.in_this_file += 1;
        for (total, more) in self.totals.iter_mut().zip(counts) {
            *total = total.saturating_add(more);
        }
        if self.page.len() > PAGE_ROWS { self.end(false, out) } else { Ok(()) }
    }

    /// Prints the rows so far. With `is_whole`, having none is worth a line.
    pub fn end(&mut self, is_whole: bool, out: &mut dyn Write) -> io::Result<()> {
        if self.page.len() > 1 {
            print_aligned(&self.page, out)?;
        } else if is_whole && self.in_this_file == 0 {
            writeln!(out, "no tensors")?;
        }
        self.page.truncate(1);
        Ok(())
    }

    pub fn totals(&self, out: &mut dyn Write) -> io::Result<()> {
        let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        match self.totals {
            [0, ..] => Ok(()),
            [tensors, elements, bytes] => writeln!(
                out,
                "total: {}, {}, {}",
                counted(tensors, "tensor"),
                counted(elements, "element"),
                ByteSize(bytes)
            ),
        }
    }
}

fn size(bytes: Option<u64>) -> String {
    bytes.map_or("?".into(), |bytes| ByteSize(bytes).to_string())
}

fn stats(stats: &Stats) -> [String; 7] {
    let real = |value: Option<f64>| match value {
        None => "-".into(),
        Some(value) if value == 0.0 || (1e-3..1e6).contains(&value.abs()) => format!("{value:.4}"),
        Some(value) => format!("{value:.3e}"),
    };
    let [min, max] =
        stats.integer_range().map_or([stats.min(), stats.max()].map(real), |(min, max)| {
            [min.to_string(), max.to_string()]
        });
    let [nan, inf, zeros] =
        [stats.nan(), stats.inf(), stats.zeros()].map(|count| count.to_string());
    [min, max, real(stats.mean()), real(stats.std()), nan, inf, zeros]
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_FIELD_CHARS) {
        Some((end, _)) => escaped(&text[..end]) + "…",
        None => escaped(text),
    }
}

fn print_aligned(rows: &[Vec<String>], out: &mut dyn Write) -> io::Result<()> {
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(widest).collect();
    for row in rows {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(field, width)| field.clone() + &" ".repeat(width - field.width()));
        writeln!(out, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}
