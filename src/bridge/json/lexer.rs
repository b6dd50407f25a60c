//! JSON's syntax. serde_json has no way to a number's own digits, which decide how it rounds, and
//! refuses the bare NaN that Python writes.

use super::string;
use std::borrow::Cow;

use super::number;
use crate::base::{Error, MAX_RANK, Result, error};
use crate::bridge::readable::Token;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy)]
pub(in crate::bridge) struct Lexer<'t> {
    text: &'t [u8],
    pub position: usize,
}

pub(in crate::bridge) fn check_text(bytes: &[u8]) -> Result<()> {
    if bytes.starts_with(b"\xff\xfe")
        || bytes.starts_with(b"\xfe\xff")
        || bytes.iter().take(2).any(|byte| *byte == 0)
    {
        return Err(error!(Malformed, "the text is UTF-16; save it as UTF-8"));
    }
    simdutf8::compat::from_utf8(bytes).map(drop).map_err(|cause| match cause.error_len() {
        Some(_) => error!(Malformed, "the text is not UTF-8").at_byte(cause.valid_up_to()),
        None => error!(Truncated, "the text ends within a character").at_byte(bytes.len()),
    })
}

impl<'t> Lexer<'t> {
    pub fn new(text: &'t [u8]) -> Self {
        Self { text, position: 0 }
    }

    #[inline(always)]
    fn rest(&self) -> &'t [u8] {
        self.text.get(self.position..).unwrap_or_default()
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text.get(self.position) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.position += 1,
                // Files that were put end to end have a byte order mark each.
                Some(0xef) if self.rest().starts_with(BYTE_ORDER_MARK) => {
                    self.position += BYTE_ORDER_MARK.len()
                }
                byte => return byte.copied(),
            }
        }
    }

    #[inline(always)]
    pub fn take(&mut self, byte: u8) -> bool {
        let is_there = self.peek() == Some(byte);
        self.position += usize::from(is_there);
        is_there
    }

    pub fn expect(&mut self, byte: u8) -> Result<()> {
        if self.take(byte) {
            Ok(())
        } else {
            Err(self.unexpected(&format!("`{}`", char::from(byte))))
        }
    }

    /// After an item: whether another follows, or else `close` has been taken.
    #[inline(always)]
    pub fn has_more(&mut self, close: u8) -> Result<bool> {
        match () {
            _ if self.take(b',') => Ok(true),
            _ if self.take(close) => Ok(false),
            _ => Err(self.unexpected(&format!("`,` or `{}`", char::from(close)))),
        }
    }

    /// Calls `item` for each item of a list.
    pub fn list(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.expect(b'[')?;
        let mut has_more = !self.take(b']');
        while has_more {
            item(self)?;
            has_more = self.has_more(b']')?;
        }
        Ok(())
    }

    /// Calls `value` with each key of an object.
    pub fn object(
        &mut self,
        mut value: impl FnMut(&mut Self, Cow<'t, str>) -> Result<()>,
    ) -> Result<()> {
        self.expect(b'{')?;
        let mut has_more = !self.take(b'}');
        while has_more {
            let key = self.string()?;
            self.expect(b':')?;
            value(self, key)?;
            has_more = self.has_more(b'}')?;
        }
        Ok(())
    }

    fn text(&mut self) -> Result<Token<'t>> {
        match string::between_quotes(self.rest()) {
            Some((text, true)) if text.len() > crate::lazy::BLOCK_BYTES => {
                let unescaped = string::unescaped(text).map_err(|error| self.located(error))?;
                self.position += text.len() + 2;
                Ok(Token::LongText(unescaped))
            }
            _ => self.string().map(Token::Text),
        }
    }

    pub fn string(&mut self) -> Result<Cow<'t, str>> {
        if self.peek() != Some(b'"') {
            return Err(self.unexpected("a string"));
        }
        if let Some((text, false)) = string::between_quotes(self.rest()) {
            self.position += text.len() + 2;
            return Ok(text.into());
        }
        let mut strings =
            serde_json::Deserializer::from_slice(self.rest()).into_iter::<Cow<'t, str>>();
        match strings.next() {
            Some(Ok(string)) => {
                self.position += strings.byte_offset();
                Ok(string)
            }
            Some(Err(cause)) if !cause.is_eof() => {
                let cause = cause.to_string();
                Err(self.located(error!(
                    Malformed,
                    "the string is wrong: {}",
                    cause.split(" at line").next().unwrap_or_default()
                )))
            }
            _ => Err(self.located(error!(Truncated, "the text ends within a string"))),
        }
    }

    /// Whether a null has been taken.
    pub fn null(&mut self) -> bool {
        self.peek() == Some(b'n') && self.word("null")
    }

    fn word(&mut self, word: &str) -> bool {
        let is_there = self.rest().starts_with(word.as_bytes());
        self.position += if is_there { word.len() } else { 0 };
        is_there
    }

    /// A value that is no list.
    #[inline(always)]
    pub fn scalar(&mut self) -> Result<Token<'t>> {
        self.peek();
        match number::parse(self.rest()) {
            Some((token, len)) => {
                self.position += len;
                Ok(token)
            }
            None => self.other_scalar(),
        }
    }

    fn other_scalar(&mut self) -> Result<Token<'t>> {
        Ok(match self.peek() {
            Some(b'"') => self.text()?,
            Some(b'{') => self.media()?,
            _ if self.word("true") => Token::Bool(true),
            _ if self.word("false") => Token::Bool(false),
            _ if self.word("null") => Token::Null,
            _ if self.word("NaN") => Token::Float(f64::NAN, None),
            _ if self.word("Infinity") => Token::Float(f64::INFINITY, None),
            _ if self.word("-Infinity") => Token::Float(f64::NEG_INFINITY, None),
            _ => return Err(self.unexpected("a value")),
        })
    }

    fn media(&mut self) -> Result<Token<'t>> {
        let (start, mut tag, mut data) = (*self, None, None);
        let wrong = || {
            start.located(error!(
                Malformed,
                "an object in the data must be media, with a \"tag\" and \"data\""
            ))
        };
        self.object(|lexer, key| {
            let place = match key.as_ref() {
                "tag" => &mut tag,
                "data" => &mut data,
                _ => return Err(wrong()),
            };
            place.replace(lexer.string()?).map_or(Ok(()), |_| Err(wrong()))
        })?;
        tag.zip(data).map(|(tag, data)| Token::Media { tag, data }).ok_or_else(wrong)
    }

    /// Gives the tokens of a value or of nested lists, without recursing.
    #[inline(always)]
    pub fn data(&mut self, mut take: impl FnMut(Token<'t>, &mut Self) -> Result<()>) -> Result<()> {
        let mut depth = 0usize;
        loop {
            let (opens, start) = (self.take(b'['), self.position);
            let token = if opens { Token::Open } else { self.scalar()? };
            take(token, self).map_err(|error| Self { position: start, ..*self }.located(error))?;
            depth += usize::from(opens);
            if opens && self.peek() != Some(b']') {
                continue;
            }
            while depth > 0 && !self.has_more(b']')? {
                take(Token::Close, self).map_err(|error| self.located(error))?;
                depth -= 1;
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }

    /// The next item of a list, if it is a decimal that `wanted` takes.
    #[inline(always)]
    pub fn next_decimal<T>(&mut self, wanted: impl Fn(f64) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        ahead.take(b',').then(|| ahead.peek())?;
        let (Token::Float(value, _), len) = number::parse(ahead.rest())? else { return None };
        wanted(value).inspect(|_| self.position = ahead.position + len)
    }

    /// Passes over any value, and gives its text.
    pub fn skip(&mut self) -> Result<&'t [u8]> {
        self.peek();
        let start = self.position;
        self.skip_within(MAX_RANK + 2)?;
        Ok(self.text.get(start..self.position).unwrap_or_default())
    }

    fn skip_within(&mut self, depth: usize) -> Result<()> {
        match (self.peek(), depth.checked_sub(1)) {
            (_, None) => Err(self.located(error!(Unsupported, "the text is nested too deep"))),
            (Some(b'['), Some(depth)) => self.list(|lexer| lexer.skip_within(depth)),
            (Some(b'{'), Some(depth)) => self.object(|lexer, _| lexer.skip_within(depth)),
            _ => self.scalar().map(drop),
        }
    }

    /// Says what the likely slip is.
    #[cold]
    pub fn unexpected(&self, wanted: &str) -> Error {
        let (before, rest) = self.text.split_at_checked(self.position).unwrap_or_default();
        let rest = &*String::from_utf8_lossy(rest.get(..400).unwrap_or(rest));
        let starts = |words: &[&str]| words.iter().any(|word| rest.starts_with(word));
        let is_cut = ["true", "false", "null", "NaN", "Infinity", "-Infinity"]
            .iter()
            .any(|word| word.starts_with(rest));
        let is_cut_number = rest.len() < 400
            && rest.chars().all(|one| one.is_ascii_digit() || ".eE+-".contains(one));
        let why = match rest.chars().next() {
            _ if is_cut || is_cut_number => {
                return self.located(error!(Truncated, "expected {wanted}, but the text ends"));
            }
            Some(']' | '}') if before.trim_ascii_end().ends_with(b",") => {
                "JSON allows no comma after the last item".into()
            }
            Some('\'' | '‘' | '’' | '“' | '”') => {
                "JSON takes only straight double quotes".into()
            }
            Some('/' | '#') => "JSON has no comments".into(),
            _ if starts(&["True", "False", "None"]) => {
                "JSON spells these true, false and null".into()
            }
            _ if starts(&["nan", "inf", "-inf"]) => {
                "these are spelled NaN, Infinity and -Infinity".into()
            }
            _ if starts(&["...", "…"]) => "the array was printed shortened".into(),
            Some('.' | '+' | '-' | '0'..='9') if wanted == "a value" => {
                "a JSON number has digits on both sides of its point, and no + or 0 before it"
                    .into()
            }
            found => format!("expected {wanted}, not {:?}", found.unwrap_or_default()),
        };
        self.located(error!(Malformed, "{why}"))
    }

    #[cold]
    pub fn located(&self, error: Error) -> Error {
        let mut at = *self;
        at.peek();
        let before = self.text.get(..at.position).unwrap_or_default();
        let mut lines =
            before.strip_prefix(BYTE_ORDER_MARK).unwrap_or(before).rsplit(|byte| *byte == b'\n');
        let is_first_byte = |byte: &&u8| **byte & 0xc0 != 0x80;
        let (column, line) = (
            lines.next().map_or(0, |line| line.iter().filter(is_first_byte).count()) + 1,
            lines.count() + 1,
        );
        error.within(format_args!("line {line}, column {column}"))
    }
}
