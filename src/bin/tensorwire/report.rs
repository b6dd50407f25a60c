//! Errors and warnings, on standard error.

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::io::{self, Write};

use tensorwire::{Notice, Remedy};

/// A mistake in the call that clap can't see; the exit status is 2.
#[derive(Debug)]
pub struct WrongCall(pub String);

impl Display for WrongCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for WrongCall {}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let io = error.downcast_ref::<io::Error>();
    let io = io.or_else(|| error.downcast_ref::<tensorwire::Error>()?.io_error());
    io.is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe)
}

pub fn error(error: &anyhow::Error) {
    let causes = error.chain().map(|cause| match cause.downcast_ref::<tensorwire::Error>() {
        Some(error) => match error.remedy().and_then(in_flags) {
            Some(remedy) => format!("{}; {remedy}", error.reason()),
            None => error.to_string(),
        },
        None => cause.to_string(),
    });
    say("error", &causes.collect::<Vec<_>>().join(": "));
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
        _ => return None,
    })
}

/// One warning for all the labels that `output` lacks, and one line for each other notice.
pub fn notices(output: &str, notices: &HashSet<Notice>) {
    let labels = [
        (Notice::NameLeftOut, "tensor names"),
        (Notice::MetadataLeftOut, "tensor metadata"),
        (Notice::InputMetadataLeftOut, "the input's own metadata"),
    ];
    let left_out = labels.iter().filter(|(notice, _)| notices.contains(notice));
    let left_out: Vec<&str> = left_out.map(|(_, what)| *what).collect();
    if !left_out.is_empty() {
        say(
            "warning",
            &format!("{output}: left out, for lack of a place: {}", left_out.join(", ")),
        );
    }

    let mut others: Vec<_> =
        notices.iter().filter(|one| labels.iter().all(|(label, _)| label != *one)).collect();
    others.sort_by_key(|notice| notice.to_string());
    for notice in others {
        let (level, flag) = match notice {
            Notice::FixedMediaTagsAssumed => ("note", " (--media-tags prefixed)"),
            Notice::MediaTagsAmbiguous => ("warning", " (--input-media-tags)"),
            _ => ("warning", ""),
        };
        say(level, &format!("{output}: {notice}{flag}"));
    }
}

fn say(level: &str, message: &str) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "{level}: {}", escaped(message));
}

/// Whether a terminal would act on the character, or reorder the text around it.
pub fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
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
