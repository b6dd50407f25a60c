//! `tensorwire diff`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use crate::args::Diff;
use crate::report::{self, escaped};

pub fn run(args: &Diff) -> Result<ExitCode> {
    let paths = [&args.a, &args.b];
    let options = args.reading.options(&paths)?.spare_lone_tensor(true);
    let (mut a, mut b) = (options.open_all([&args.a])?, options.open_all([&args.b])?);
    let differences = tensorwire::diff_all(a.tensors(), b.tensors(), &args.options())?;
    let [name_a, name_b] = paths.map(|path| {
        if path == Path::new("-") { "standard input".into() } else { path.to_string_lossy() }
    });
    report::warnings(&name_a, a.warnings());
    report::warnings(&name_b, b.warnings());
    for difference in &differences {
        // The status tells the answer even if nobody reads the line.
        let _ = writeln!(
            io::stdout(),
            "{}",
            escaped(&format!("{name_a} and {name_b} differ: {difference}"))
        );
    }
    Ok(ExitCode::from(u8::from(!differences.is_empty())))
}
