//! Errors and warnings, on standard error.

use std::fmt::{self, Display};
use std::io::{self, Write};

use tensorwire::Warning;
use tensorwire::internal::Row;
use tensorwire::report::{Remedy, WarningKind};

use crate::args::{as_flag, format_list};

/// A mistake in the call that clap can't see; the exit status is 2.
#[derive(Debug)]
pub struct WrongCall(pub String);

impl Display for WrongCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for WrongCall {}

pub fn is_wrong_call(error: &anyhow::Error) -> bool {
    let remedy = error.downcast_ref::<tensorwire::Error>().and_then(tensorwire::Error::remedy);
    error.is::<WrongCall>()
        || matches!(remedy, Some(Remedy::StateInputFormat | Remedy::StateOutputFormat))
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let io = error.downcast_ref::<io::Error>();
    let io = io.or_else(|| error.downcast_ref::<tensorwire::Error>()?.io_error());
    io.is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe)
}

pub fn error(error: &anyhow::Error) {
    let Some(own) = error.downcast_ref::<tensorwire::Error>() else {
        return say("error", &format!("{error:#}"));
    };
    let formats = match is_wrong_call(error) {
        true => format!(": one of {}. A FlatBuffer of your own needs --schema", format_list()),
        false => String::new(),
    };
    say("error", &(own.spelled(as_flag) + &formats));
}

pub fn warnings(file: &str, warnings: &[Warning]) {
    for warning in warnings {
        let level =
            if warning.kind() == WarningKind::FixedMediaTagsAssumed { "note" } else { "warning" };
        say(level, &format!("{file}: {}", warning.spelled(as_flag)));
    }
}

/// clap quotes an argument as it came, with its control characters and a URL's secrets.
pub fn exit_with(mut error: clap::Error) -> ! {
    use clap::error::{ContextKind, ContextValue, ErrorKind};
    // The rest of a header that lacks its quotes is a stray argument.
    if error.kind() == ErrorKind::UnknownArgument
        && std::env::args_os().any(|argument| argument.to_string_lossy().starts_with("--header"))
        && let Some(ContextValue::String(stray)) = error.get(ContextKind::InvalidArg)
        && (!stray.starts_with("--") || stray.contains(' '))
    {
        error.insert(ContextKind::InvalidArg, ContextValue::String("...".into()));
        error.remove(ContextKind::Suggested);
    }
    let context: Vec<_> = error.context().map(|(kind, value)| (kind, value.clone())).collect();
    let shown = |text: &str| escaped(&tensorwire::store::describe(text));
    let has_unsafe = std::env::args_os()
        .map(|argument| argument.to_string_lossy().into_owned())
        .any(|argument| shown(&argument) != argument);
    for (kind, value) in context.into_iter().filter(|_| has_unsafe) {
        match value {
            ContextValue::String(text) => error.insert(kind, ContextValue::String(shown(&text))),
            // A tip repeats the argument, in styles of its own.
            ContextValue::StyledStrs(_) => error.remove(kind),
            _ => None,
        };
    }
    error.exit()
}

pub fn say(level: &str, message: &str) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "{level}: {}", escaped(message));
}

/// Whether a terminal would act on the character, or reorder the text around it.
fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn escaped(text: &str) -> String {
    let mut safe = String::new();
    for character in text.chars() {
        match is_unsafe(character) {
            true => safe.extend(character.escape_default()),
            false => safe.push(character),
        }
    }
    safe
}

/// JSON itself lets some control characters through.
pub fn json_line(row: &impl Row) -> String {
    let mut line = String::new();
    for character in row.json().to_string().chars() {
        match is_unsafe(character) {
            true => line += &format!("\\u{:04x}", u32::from(character)),
            false => line.push(character),
        }
    }
    line
}
