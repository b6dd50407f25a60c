//! The `tensorwire` command.

mod args;
mod convert;
mod diff;
mod input;
mod inspect;
mod mapping;
mod output;
mod progress;
mod report;

use std::io::{self, Write};
use std::panic;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::{CommandFactory, Parser};

use args::{Cli, Command};

fn main() -> ExitCode {
    let command = Cli::parse().command;
    // As in diff(1), where 1 means "different".
    let failure = if matches!(command, Command::Diff(_)) { 2 } else { 1 };
    // The library turns a panic of arrow-rs into an error, which is then all that should be printed.
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(|| run(command)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Err(anyhow!("internal error: {}", text.or(panic.downcast_ref().copied()).unwrap_or("?")))
    });
    match outcome {
        Ok(code) => code,
        Err(error) if report::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            report::error(&error);
            ExitCode::from(if error.is::<report::WrongCall>() { 2 } else { failure })
        }
    }
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Convert(args) => convert::run(&args)?,
        Command::Inspect(args) => inspect::run(&args)?,
        Command::Diff(args) => return diff::run(&args),
        Command::Completions { shell } => {
            // clap_complete panics if its writer fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tensorwire", &mut script);
            io::stdout().write_all(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
