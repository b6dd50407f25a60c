//! `tensorwire convert`.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::atomic::Ordering;

use anyhow::{Result, bail};
use tensorwire::{Cancellation, Format, Warning};

use crate::args::Convert;
use crate::progress::Progress;
use crate::report::{self, WrongCall};
use crate::system;

pub fn run(args: &Convert) -> Result<()> {
    if args.writing.to.is_some_and(|format| format != Format::Json) && is_terminal(&args.output) {
        bail!(WrongCall("binary output is not written to a terminal; redirect it, or name a file"));
    }
    let cancellation = Cancellation::new();
    system::cancel_on_signals(&cancellation)?;
    let warnings = convert(args, &cancellation);
    while cancellation.flag().load(Ordering::SeqCst) {
        // The signal's own thread ends the process, with the signal's status.
        std::thread::park();
    }
    let name = if args.output == Path::new("-") {
        "standard output".into()
    } else {
        args.output.to_string_lossy()
    };
    report::warnings(&name, &warnings?);
    Ok(())
}

fn convert(args: &Convert, cancellation: &Cancellation) -> Result<Vec<Warning>> {
    let inputs = args.reading.options(&args.inputs)?.except(&args.output).open_all(&args.inputs)?;
    let sizes = inputs
        .paths()
        .map(|path| path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len()));
    let progress = Progress::new(sizes.sum());
    let options = args.writing.options(args.reading.limits()).cancellation(cancellation);
    let mut writer = options.progress(move |bytes| progress.add(bytes)).create(&args.output)?;
    writer.convert_all(inputs, &args.changing.changes())?;
    Ok(writer.finish()?)
}

fn is_terminal(output: &Path) -> bool {
    if output == Path::new("-") {
        return io::stdout().is_terminal();
    }
    // Opening a named pipe would wait for its other end.
    #[cfg(unix)]
    if !output
        .metadata()
        .is_ok_and(|file| std::os::unix::fs::FileTypeExt::is_char_device(&file.file_type()))
    {
        return false;
    }
    File::options().write(true).open(output).is_ok_and(|file| file.is_terminal())
}
