//! `tensorwire inspect`.

mod json;
mod table;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use table::TextTable;
use tensorwire::internal::measure_each;
use tensorwire::ops::{Inspection, MemoryOrder, Stats};
use tensorwire::options::Settings;
use tensorwire::{ErrorKind, LazyTensor, TensorFile};

use crate::args::{Inspect, open_options};
use crate::progress::Progress;
use crate::report;

/// All that is shown of one tensor.
struct ShownTensor {
    index: usize,
    tensor: LazyTensor<'static>,
    inspection: Inspection,
    digest: Option<String>,
    stats: Option<Stats>,
}

pub fn run(args: &Inspect, settings: &Settings) -> Result<ExitCode> {
    let (mut out, mut table, mut has_unsupported) =
        (io::stdout().lock(), TextTable::new(args), false);
    let listing = settings.decode_options().list_quantized(true);
    for file in open_options(settings, &args.inputs)?.decode(listing).open_all(&args.inputs)? {
        let mut file = file?;
        if !args.json {
            table.start(&file, &mut out)?;
        }
        let outcome = settings.resources().run(|| list(&mut file, args, &mut table, &mut out));
        // The tensors before a damaged one are still worth showing.
        table.end(outcome.is_ok() && !args.json, &mut out)?;
        report::warnings(file.name().unwrap_or_default(), file.warnings());
        for refusal in outcome? {
            report::error(&refusal.into());
            has_unsupported = true;
        }
    }
    table.totals(&mut out)?;
    Ok(ExitCode::from(u8::from(has_unsupported)))
}

/// Gives the first few refusals of what is no tensor.
fn list(
    file: &mut TensorFile<'static>,
    args: &Inspect,
    table: &mut TextTable,
    out: &mut dyn Write,
) -> Result<Vec<tensorwire::Error>> {
    const MAX_REFUSALS: usize = 1000;
    let (name, format, mut refusals) =
        (file.name().unwrap_or_default().to_owned(), file.format(), Vec::new());
    let reads_all = args.digest || args.stats;
    let show = |index, tensor| ShownTensor::new(index, tensor, args);
    measure_each(file, reads_all, show, |shown| {
        match shown {
            Ok(listed) if args.json => writeln!(out, "{}", json::line(&name, format, &listed))?,
            Ok(listed) => table.add(&listed, out)?,
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                refusals.extend((refusals.len() < MAX_REFUSALS).then_some(error))
            }
            Err(error) => return Err(error),
        }
        Ok(())
    })?;
    Ok(refusals)
}

impl ShownTensor {
    fn new(index: usize, tensor: LazyTensor<'static>, args: &Inspect) -> tensorwire::Result<Self> {
        let inspection = tensor.inspect()?;
        let has_values = inspection.quantization().is_none();
        let digest = (args.digest && has_values).then(|| {
            let progress = Progress::new(inspection.byte_len().map(|bytes| bytes as u64));
            tensor.digest_with_progress(|bytes| progress.add(bytes)).map(hex::encode)
        });
        let stats = (args.stats && has_values && tensor.dtype().is_real()).then(|| tensor.stats());
        Ok(Self {
            index,
            inspection,
            digest: digest.transpose()?,
            stats: stats.transpose()?,
            tensor,
        })
    }

    fn dtype(&self) -> &'static str {
        self.inspection.quantization().unwrap_or(self.tensor.dtype().name())
    }

    fn layout(&self) -> &'static str {
        match self.tensor.memory_order() {
            MemoryOrder::RowMajor => "row-major",
            MemoryOrder::ColumnMajor => "column-major",
            MemoryOrder::Permuted => "permuted",
            _ => "strided",
        }
    }
}
