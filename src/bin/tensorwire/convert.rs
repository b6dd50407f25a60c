//! `tensorwire convert`.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Result, bail};
use tensorwire::options::Settings;
use tensorwire::store::{Cancellation, Disk, describe};
use tensorwire::{Format, Warning};

use crate::args::{Convert, open_options};
use crate::progress::Progress;
use crate::report::{self, WrongCall};
use crate::system;

pub fn run(args: &Convert, settings: &Settings) -> Result<()> {
    if settings.output_format().is_some_and(|format| format != Format::Json)
        && Disk::is_terminal(&args.output)
    {
        bail!(WrongCall(
            "binary output is not written to a terminal; redirect it, or name a file".into()
        ));
    }
    let cancellation = Cancellation::new();
    system::cancel_on_signals(&cancellation)?;
    let warnings = convert(args, settings, &cancellation);
    while cancellation.flag().load(Ordering::SeqCst) {
        // The signal's own thread ends the process, with the signal's status.
        std::thread::park();
    }
    let name = if args.output == Path::new("-") {
        "standard output".into()
    } else {
        describe(&args.output)
    };
    report::warnings(&name, &warnings?);
    Ok(())
}

fn convert(
    args: &Convert,
    settings: &Settings,
    cancellation: &Cancellation,
) -> Result<Vec<Warning>> {
    let (open, bar) = (open_options(settings, &args.inputs)?, Arc::new(Progress::new(None)));
    let (expecting, adding) = (Arc::clone(&bar), Arc::clone(&bar));
    let save = settings.save_options().dash_is_stdout(true).cancellation(cancellation);
    let save = save
        .expecting(move |bytes| expecting.expect(bytes))
        .progress(move |bytes| adding.add(bytes));
    Ok(tensorwire::convert(&args.inputs, &args.output, &open, &settings.changes(), &save)?)
}
