//! Errors and warnings, on standard error.

use std::fmt::{self, Display};
use std::io::{self, Write};

use tensorwire::{Notice, Remedy, Warning};

use crate::args::format_list;

/// A mistake in the call that clap can't see; the exit status is 2.
#[derive(Debug)]
pub struct WrongCall(pub &'static str);

impl Display for WrongCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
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
    let advice = match own.remedy() {
        Some(Remedy::StateInputFormat) => format!("pass --from with one of {}", format_list()),
        Some(Remedy::StateOutputFormat) => format!("pass --to with one of {}", format_list()),
        Some(Remedy::Select) if own.kind() == tensorwire::ErrorKind::Unsupported => {
            "choose with --select, or pass --skip-unsupported".into()
        }
        remedy => match remedy.and_then(in_flags) {
            Some(advice) => advice.into(),
            None => return say("error", &own.to_string()),
        },
    };
    say("error", &format!("{}; {advice}", own.reason()));
}

fn in_flags(remedy: Remedy) -> Option<&'static str> {
    Some(match remedy {
        Remedy::DropDimNames => "pass --drop-dim-names to leave them out",
        Remedy::Cast => "pass --cast f32, which keeps every value",
        Remedy::StateMediaTags => "say which with --input-media-tags fixed|prefixed",
        Remedy::PrefixMediaTags => "pass --media-tags prefixed",
        Remedy::Select => "choose with --select",
        Remedy::ChangeRows => "choose another --rows, or --to arrow-tensor",
        Remedy::RaiseTensorBytes => "raise it with --max-tensor-bytes",
        Remedy::RaiseHeaderBytes => "raise it with --max-header-bytes",
        Remedy::RaiseRank => "raise it with --max-rank",
        Remedy::RaiseExpansionBytes => "raise it with --max-expansion-bytes",
        Remedy::RaiseTensors => "raise it with --max-tensors",
        Remedy::RaiseInputBytes => "raise it with --max-input-bytes",
        Remedy::ChooseDuplicates => "choose with --on-duplicate, or join them with --concat",
        Remedy::AllowRagged => "pass --ragged for a tensor for each row",
        Remedy::Rename => "pass --rename OLD=NEW, such as --rename /= for a leading slash",
        Remedy::Round => "pass --round to take the nearest value",
        Remedy::Saturate => "pass --saturate to take the nearest finite value",
        _ => return None,
    })
}

pub fn warnings(file: &str, warnings: &[Warning]) {
    for warning in warnings {
        let (level, flag) = match warning.notice() {
            Notice::FixedMediaTagsAssumed => ("note", " (--media-tags prefixed)"),
            Notice::MediaTagsAmbiguous => ("warning", " (--input-media-tags)"),
            Notice::NameRepeated => {
                ("warning", "; choose with --on-duplicate, or join them with --concat")
            }
            _ => ("warning", ""),
        };
        say(level, &format!("{file}: {warning}{flag}"));
    }
}

/// clap quotes an argument as it came.
pub fn exit_with(mut error: clap::Error) -> ! {
    use clap::error::ContextValue;
    let context: Vec<_> = error.context().map(|(kind, value)| (kind, value.clone())).collect();
    let has_unsafe =
        std::env::args_os().any(|argument| argument.to_string_lossy().contains(is_unsafe));
    for (kind, value) in context.into_iter().filter(|_| has_unsafe) {
        match value {
            ContextValue::String(text) => error.insert(kind, ContextValue::String(escaped(&text))),
            // A tip repeats the argument, in styles of its own.
            ContextValue::StyledStrs(_) => error.remove(kind),
            _ => None,
        };
    }
    error.exit()
}

fn say(level: &str, message: &str) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "{level}: {}", escaped(message));
}

/// Whether a terminal would act on the character, or reorder the text around it.
pub fn is_unsafe(character: char) -> bool {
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
