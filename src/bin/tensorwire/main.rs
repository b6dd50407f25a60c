//! The `tensorwire` command.

mod args;
mod convert;
mod diff;
mod inspect;
mod progress;
mod report;
mod system;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::panic;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use args::{Cli, Command};
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use tensorwire::SaveOptions;
use tensorwire::bridge::flatbuffer_bundle::SCHEMAS;

fn main() -> ExitCode {
    system::keep_freed_buffers();
    let matches = Cli::command().try_get_matches().unwrap_or_else(|error| report::exit_with(error));
    let command =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| report::exit_with(error)).command;
    let flags = matches.subcommand().map_or(&matches, |(_, flags)| flags);
    // As in diff(1), where 1 means "different".
    let failure = if matches!(command, Command::Diff(_)) { 2 } else { 1 };
    // The library turns a panic of arrow-rs into an error, which is then all that should be printed.
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| run(command, flags)))
        .unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            Err(anyhow!(
                "internal error: {}",
                text.or(panic.downcast_ref().copied()).unwrap_or("?")
            ))
        });
    match outcome {
        Ok(code) => code,
        Err(error) if report::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            report::error(&error);
            ExitCode::from(if report::is_wrong_call(&error) { 2 } else { failure })
        }
    }
}

fn run(command: Command, flags: &ArgMatches) -> Result<ExitCode> {
    system::survive_file_size_limit()?;
    let settings = args::settings(flags)?;
    match command {
        Command::Convert(args) => convert::run(&args, &settings)?,
        Command::Inspect(args) => return inspect::run(&args, &settings),
        Command::Schema(args) => schema(&args)?,
        Command::Diff(args) => return diff::run(&args, &settings),
        Command::Completions { shell } => {
            // clap_complete panics if its writer fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tensorwire", &mut script);
            io::stdout().write_all(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn schema(args: &args::Schema) -> Result<()> {
    let Some(folder) = &args.output else {
        return Ok(io::stdout().write_all(args.file.unwrap_or(SCHEMAS[0]).1.as_bytes())?);
    };
    let files = if args.file.is_some() { args.file.as_slice() } else { SCHEMAS };
    let helpers = BTreeSet::from_iter(&args.lang);
    Ok(SaveOptions::new()
        .save_texts(folder, &Vec::from_iter(files.iter().chain(helpers).copied()))?)
}
