//! The words, numbers, strings and marks of a `.fbs`.

use std::fmt::Display;
use std::rc::Rc;

use crate::base::{Error, Quoted, Result, error, without_bom};

struct Source {
    name: String,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Name,
    Number,
    Text,
    Mark,
    End,
}

#[derive(Clone)]
pub(super) struct Token {
    pub kind: Kind,
    /// A string has lost its quotes and its escapes.
    pub text: String,
    source: Rc<Source>,
    start: usize,
}

impl Token {
    /// The error for a mistake here, with the file, the line and the column.
    #[cold]
    pub fn error(&self, message: impl Display) -> Error {
        let before = String::from_utf8_lossy(self.source.bytes.split_at(self.start).0);
        let line = 1 + before.matches('\n').count();
        let column = 1 + before.chars().rev().take_while(|one| *one != '\n').count();
        error!(Malformed, "{message}")
            .in_file(Some(&format!("{}:{line}:{column}", self.source.name)))
    }

    /// Whether nothing stands between this name and the next token.
    pub fn touches(&self, next: &Self) -> bool {
        self.start + self.text.len() == next.start
    }

    pub fn unexpected(&self, wanted: impl Display) -> Error {
        match self.kind {
            Kind::End => self.error(format_args!("expected {wanted}, but the file ends")),
            _ => self.error(format_args!("expected {wanted}, not {}", Quoted(&self.text))),
        }
    }
}

/// The tokens of one file, with a look at the next.
pub(super) struct Tokens {
    pub next: Token,
    end: usize,
}

impl Tokens {
    pub fn new(name: &str, bytes: &[u8]) -> Result<Self> {
        let source = Rc::new(Source { name: name.into(), bytes: without_bom(bytes).into() });
        let start = Token { kind: Kind::End, text: String::new(), source, start: 0 };
        if matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            return Err(start.error("the file is UTF-16; save it as UTF-8"));
        }
        let mut tokens = Self { next: start, end: 0 };
        tokens.take().map(|_| tokens)
    }

    pub fn take(&mut self) -> Result<Token> {
        let source = Rc::clone(&self.next.source);
        let rest = without_blanks(source.bytes.split_at(self.end).1);
        let start = source.bytes.len() - rest.len();
        let mut token =
            Token { kind: Kind::End, text: String::new(), source: source.clone(), start };
        let len;
        (token.kind, token.text, len) = first_token(rest).map_err(|fault| token.error(fault))?;
        self.end = start + len;
        Ok(std::mem::replace(&mut self.next, token))
    }

    /// Takes the next token if it is this word or mark.
    pub fn skip(&mut self, text: &str) -> Result<bool> {
        let is_next = matches!(self.next.kind, Kind::Name | Kind::Mark) && self.next.text == text;
        if is_next {
            self.take()?;
        }
        Ok(is_next)
    }

    pub fn expect(&mut self, mark: &str) -> Result<()> {
        if self.skip(mark)? { Ok(()) } else { Err(self.next.unexpected(Quoted(mark))) }
    }

    /// Takes a token of one of these kinds. `what` says what it is for.
    pub fn of_kind(&mut self, kinds: &[Kind], what: &str) -> Result<Token> {
        if kinds.contains(&self.next.kind) { self.take() } else { Err(self.next.unexpected(what)) }
    }
}

/// Passes over spaces and comments. A comment without an end is left.
fn without_blanks(mut rest: &[u8]) -> &[u8] {
    loop {
        rest = rest.trim_ascii_start();
        let len = match rest {
            [b'/', b'/', ..] => rest.iter().take_while(|byte| !b"\r\n".contains(byte)).count(),
            [b'/', b'*', inner @ ..] => match inner.windows(2).position(|end| end == b"*/") {
                Some(len) => len + 4,
                None => return rest,
            },
            _ => return rest,
        };
        rest = rest.split_at(len).1;
    }
}

/// The kind, the text and the length of the token that these bytes start with.
fn first_token(bytes: &[u8]) -> Result<(Kind, String, usize), &'static str> {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let (kind, len) = match bytes {
        [] => (Kind::End, 0),
        [b'/', b'*', ..] => return Err("the comment has no end"),
        [quote @ (b'"' | b'\''), rest @ ..] => {
            return string(*quote, rest).map(|(text, len)| (Kind::Text, text, len + 1));
        }
        [b'0'..=b'9' | b'+' | b'-', ..] | [b'.', b'0'..=b'9', ..] => {
            let goes_on = |pair: &&[u8]| match pair {
                [b'e' | b'E' | b'p' | b'P', b'+' | b'-'] | [_, b'.'] => true,
                _ => pair.last().is_some_and(is_in_name),
            };
            (Kind::Number, 1 + bytes.windows(2).take_while(goes_on).count())
        }
        [first, ..] if is_in_name(first) => {
            (Kind::Name, bytes.iter().take_while(|byte| is_in_name(byte)).count())
        }
        [first, ..] if b"{}()[],:;=.".contains(first) => (Kind::Mark, 1),
        _ => return Err("a schema has no such character"),
    };
    Ok((kind, String::from_utf8_lossy(bytes.split_at(len).0).into(), len))
}

/// The text of a string that starts before `bytes`, and its length up to its end.
fn string(quote: u8, bytes: &[u8]) -> Result<(String, usize), &'static str> {
    let (mut text, mut rest) = (Vec::new(), bytes);
    loop {
        match *rest.split_off_first().unwrap_or(&b'\n') {
            byte if byte == quote => break,
            ..b' ' => return Err("the string has no end on its line"),
            b'\\' => unescape(&mut rest, &mut text).ok_or("the string has a wrong escape")?,
            byte => text.push(byte),
        }
    }
    let text = String::from_utf8(text).map_err(|_| "the string is not UTF-8")?;
    Ok((text, bytes.len() - rest.len()))
}

/// Moves what follows a backslash from `rest` to `text`.
fn unescape(rest: &mut &[u8], text: &mut Vec<u8>) -> Option<()> {
    let hex = |rest: &mut &[u8], digits: usize| {
        u16::from_str_radix(std::str::from_utf8(rest.split_off(..digits)?).ok()?, 16).ok()
    };
    let byte = match *rest.split_off_first()? {
        b'n' => b'\n',
        b't' => b'\t',
        b'r' => b'\r',
        b'b' => 0x08,
        b'f' => 0x0c,
        b'x' => hex(rest, 2)? as u8,
        same @ (b'"' | b'\'' | b'\\' | b'/') => same,
        b'u' => {
            // A surrogate pair is two escapes.
            let mut units = vec![hex(rest, 4)?];
            while let Some(more) = rest.strip_prefix(b"\\u") {
                *rest = more;
                units.push(hex(rest, 4)?);
            }
            text.extend(String::from_utf16(&units).ok()?.bytes());
            return Some(());
        }
        _ => return None,
    };
    text.push(byte);
    Some(())
}
