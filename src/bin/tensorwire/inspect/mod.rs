//! `tensorwire inspect`.

mod table;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use table::TextTable;
use tensorwire::internal::{GroupRow, Row, TensorRow, measure_each};
use tensorwire::options::Settings;
use tensorwire::{ErrorKind, TensorFile};

use crate::args::{Inspect, open_options};
use crate::progress::Progress;
use crate::report::{self, json_line};

pub fn run(args: &Inspect, settings: &Settings) -> Result<ExitCode> {
    let listing = settings.decode_options().list_quantized(true);
    let files = open_options(settings, &args.inputs)?.decode(listing).open_all(&args.inputs)?;
    // Rows that are grouped or sorted wait for those of the last input.
    let (waits, mut waiting) = (args.group.is_some() || args.sort.is_some(), Vec::new());
    let mut table = TextTable::new(args, waits && files.paths().len() > 1);
    let (mut out, mut has_unsupported) = (io::stdout().lock(), false);
    let print = |row: &TensorRow, table: &mut TextTable, out: &mut dyn Write| match args.json {
        true => writeln!(out, "{}", json_line(row)),
        false => table.add(row, out),
    };
    for file in files {
        let mut file = file?;
        if !args.json && !waits {
            table.start(&file, &mut out)?;
        }
        let take = |row| {
            if !waits {
                return print(&row, &mut table, &mut out);
            }
            waiting.push(row);
            Ok(())
        };
        let outcome = settings.resources().run(|| list(&mut file, args, take));
        // The tensors before a damaged one are still worth showing.
        table.end(outcome.is_ok() && !args.json && !waits, &mut out)?;
        report::warnings(file.name().unwrap_or_default(), file.warnings());
        for refusal in outcome? {
            report::error(&refusal.into());
            has_unsupported = true;
        }
    }
    if has_stats(args) && waiting.iter().any(|row| row.inspection.quantization().is_some()) {
        report::say("warning", "quantized tensors have statistics only with --dequantize");
    }
    match args.group {
        Some(parts) => sorted(GroupRow::group(&waiting, parts), args).iter().try_for_each(|row| {
            if args.json {
                writeln!(out, "{}", json_line(row))
            } else {
                table.add_group(row, &mut out)
            }
        }),
        None => sorted(waiting, args).iter().try_for_each(|row| print(row, &mut table, &mut out)),
    }?;
    table.end(waits && !args.json, &mut out)?;
    table.totals(&mut out)?;
    Ok(ExitCode::from(u8::from(has_unsupported)))
}

fn sorted<R: Row>(mut rows: Vec<R>, args: &Inspect) -> Vec<R> {
    if let Some(key) = args.sort {
        R::sort(&mut rows, key);
    }
    rows
}

fn has_stats(args: &Inspect) -> bool {
    args.stats || TensorRow::needs_stats(args.sort)
}

/// Gives the first few refusals of what is no tensor.
fn list(
    file: &mut TensorFile<'static>,
    args: &Inspect,
    mut take: impl FnMut(TensorRow) -> io::Result<()>,
) -> Result<Vec<tensorwire::Error>> {
    const MAX_REFUSALS: usize = 1000;
    let (name, format, mut refusals) =
        (file.name().unwrap_or_default().to_owned(), file.format(), Vec::new());
    let measure = |index, tensor| {
        let mut row = TensorRow::new((&name, format), index, tensor, has_stats(args))?;
        if args.digest && row.inspection.quantization().is_none() {
            let progress = Progress::new(row.inspection.byte_len().map(|bytes| bytes as u64));
            let digest = row.tensor.digest_with_progress(|bytes| progress.add(bytes))?;
            row.digest = Some(hex::encode(digest));
        }
        Ok(row)
    };
    measure_each(file, args.digest || has_stats(args), measure, |row| {
        match row {
            Ok(row) => take(row)?,
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                refusals.extend((refusals.len() < MAX_REFUSALS).then_some(error))
            }
            Err(error) => return Err(error),
        }
        Ok(())
    })?;
    Ok(refusals)
}
