//! `tensorwire diff`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use tensorwire::internal::Row;
use tensorwire::ops::{Difference, diff_all};
use tensorwire::options::Settings;
use tensorwire::store::describe;

use crate::args::{Diff, open_options};
use crate::report::{self, escaped, json_line};

pub fn run(args: &Diff, settings: &Settings) -> Result<ExitCode> {
    let paths = [&args.a, &args.b];
    let [mut a, mut b] = open_options(settings, &paths)?.open_sides([&args.a], [&args.b])?;
    let options = settings.diff_options();
    let options = if args.json || args.sort.is_some() { options.all(true) } else { options };
    let mut differences = diff_all(a.tensors(), b.tensors(), &options)?;
    if let Some(key) = args.sort {
        Difference::sort(&mut differences, key);
    }
    let [name_a, name_b] = paths
        .map(|path| if path == Path::new("-") { "standard input".into() } else { describe(path) });
    report::warnings(&name_a, a.warnings());
    report::warnings(&name_b, b.warnings());
    for difference in &differences {
        let line = match args.json {
            true => json_line(difference),
            false => escaped(&format!("{name_a} and {name_b} differ: {difference}")),
        };
        // The status tells the answer even if nobody reads the line.
        let _ = writeln!(io::stdout(), "{line}");
    }
    Ok(ExitCode::from(u8::from(!differences.is_empty())))
}
