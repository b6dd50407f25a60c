//! The one error type.

use std::fmt::{self, Display, Write as _};
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::{Remedy, Spelling};

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a tensor was refused.
///
/// It displays as one line that is safe to print: where, what is wrong and, if there is one, the
/// way out. Match on [`kind`](Self::kind); the wording may change.
///
/// ```
/// use tensorwire::{ErrorKind, bridge::compact};
///
/// let error = compact::decode(&[99, 0]).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Malformed);
/// assert_eq!(error.offset(), Some(0));
/// assert_eq!(error.to_string(), "unknown type tag 99 (at byte 0)");
/// ```
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    file: Option<String>,
    tensor: Option<String>,
    name: Option<String>,
    offset: Option<u64>,
    axis: Option<usize>,
    element: Option<Vec<usize>>,
    remedy: Option<Remedy>,
    /// Whether it is about one unsupported tensor, without which the rest can be read.
    is_skippable: bool,
    io: Option<io::Error>,
    /// For a limit: the bytes that the input states to have, which a shorter one can't.
    stated: Option<usize>,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input ends before its tensor does.
    Truncated,
    /// The input breaks the rules of its format.
    Malformed,
    /// The input is valid, but of a form that has no [`Tensor`](crate::Tensor).
    Unsupported,
    /// The tensor's dtype is not the one asked for.
    TypeMismatch,
    /// The elements can't be borrowed as an array, only copied to one.
    NotViewable,
    /// The target has no place for a dtype, a dimension name, a value or this many tensors.
    WouldLoseData,
    /// One of the [`Limits`](crate::Limits), or a format's own, is exceeded.
    LimitExceeded,
    /// The system refused the memory for a copy.
    OutOfMemory,
    /// An argument or option doesn't fit the tensor or the input.
    InvalidArgument,
    /// A reader or writer failed; see [`Error::io_error`].
    Io,
    /// The work was stopped by a [`Cancellation`](crate::store::Cancellation).
    Cancelled,
}

/// Makes an [`Error`] of the named kind, with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::base::Error::new($crate::base::ErrorKind::$kind, format_args!($($message)+))
    };
}
pub(crate) use error;

impl Error {
    /// The class of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The byte of the input at which the fault lies, if it lies at one.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    /// The axis at fault, if one is.
    pub fn axis(&self) -> Option<usize> {
        self.0.axis
    }

    /// The index of the element at fault, one entry an axis, if one is.
    pub fn cell(&self) -> Option<&[usize]> {
        self.0.element.as_deref()
    }

    /// The name of the tensor or the column that an input could not give.
    #[doc(hidden)]
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// What would make the call succeed, if an option does.
    pub fn remedy(&self) -> Option<Remedy> {
        self.remedies().next()
    }

    /// The message without its [`remedy`](Self::remedy).
    pub fn reason(&self) -> String {
        let places = [
            self.0.axis.map(|axis| format!("axis {axis}")),
            self.0.element.as_ref().map(|element| format!("element {element:?}")),
            self.0.offset.map(|offset| format!("byte {offset}")),
        ];
        let around = [&self.0.file, &self.0.tensor].into_iter().flatten();
        let around: String = around.flat_map(|part| [part.as_str(), ": "]).collect();
        let message = &self.0.message;
        match places.into_iter().flatten().collect::<Vec<_>>().join(", ").as_str() {
            "" => format!("{around}{message}"),
            places => format!("{around}{message} (at {places})"),
        }
    }

    /// The message with its remedy in a front end's own terms.
    #[doc(hidden)]
    pub fn spelled(&self, spelling: Spelling) -> String {
        self.with_advice(self.remedies().filter_map(|remedy| remedy.spelled(spelling)))
    }

    /// Leaving a tensor out is the last resort.
    fn remedies(&self) -> impl Iterator<Item = Remedy> {
        self.0.remedy.into_iter().chain(self.0.is_skippable.then_some(Remedy::SkipUnsupported))
    }

    fn with_advice(&self, advice: impl Iterator<Item = String>) -> String {
        match Vec::from_iter(advice).join(", or ").as_str() {
            "" => self.reason(),
            advice => format!("{}; {advice}", self.reason()),
        }
    }

    /// The reader's or writer's own error, if the kind is [`ErrorKind::Io`].
    pub fn io_error(&self) -> Option<&io::Error> {
        self.0.io.as_ref()
    }

    /// Whether the work failed or was stopped, which says nothing of what an input holds.
    pub(crate) fn is_failed_work(&self) -> bool {
        matches!(self.kind(), ErrorKind::Io | ErrorKind::Cancelled)
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        let message = printable(&message.to_string());
        let (file, tensor, offset, axis, element, remedy, io, stated) = Default::default();
        Self(Box::new(Details {
            name: None,
            kind,
            message,
            file,
            tensor,
            offset,
            axis,
            element,
            remedy,
            is_skippable: false,
            io,
            stated,
        }))
    }

    pub(crate) fn at_byte(mut self, offset: impl TryInto<u64>) -> Self {
        self.0.offset = offset.try_into().ok();
        self
    }

    /// Makes an offset within a part of the input, which begins at `start`, one within the whole.
    pub(crate) fn shifted(mut self, start: u64) -> Self {
        self.0.offset = self.0.offset.map(|offset| offset.saturating_add(start));
        self
    }

    pub(crate) fn at_axis(mut self, axis: usize) -> Self {
        self.0.axis = Some(axis);
        self
    }

    pub(crate) fn at_element(mut self, element: Vec<usize>) -> Self {
        self.0.element = Some(element);
        self
    }

    pub(crate) fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.0.remedy = Some(remedy);
        self
    }

    /// Says that the reader can go on past this tensor, if the error is that it is unsupported.
    pub(crate) fn skippable(mut self) -> Self {
        self.0.is_skippable = self.0.kind == ErrorKind::Unsupported;
        self
    }

    /// Removes a remedy that the caller knows wouldn't help.
    pub(crate) fn without_remedy(mut self, remedy: Remedy) -> Self {
        self.0.remedy.take_if(|own| *own == remedy);
        self.0.is_skippable &= remedy != Remedy::SkipUnsupported;
        self
    }

    pub(crate) fn with_stated_len(mut self, bytes: usize) -> Self {
        self.0.stated = Some(bytes);
        self
    }

    pub(crate) fn stated(&self) -> Option<usize> {
        self.0.stated
    }

    pub(crate) fn within(mut self, place: impl Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    /// Names the tensor by its position and its name, unless something has named it.
    pub(crate) fn in_tensor(self, index: usize, name: Option<&str>) -> Self {
        let name = name.map(|name| format!(" {}", Quoted(name))).unwrap_or_default();
        self.in_member(format_args!("tensor {index}{name}"))
    }

    /// As [`in_tensor`](Self::in_tensor), in any words.
    pub(crate) fn in_member(mut self, member: impl Display) -> Self {
        self.0.tensor.get_or_insert_with(|| member.to_string());
        self
    }

    pub(crate) fn with_name(mut self, name: Option<&str>) -> Self {
        self.0.name = name.map(Into::into);
        self
    }

    pub(crate) fn without_member(mut self) -> Self {
        self.0.tensor = None;
        self
    }

    /// Names the file, unless something has.
    pub(crate) fn in_file(mut self, file: Option<&str>) -> Self {
        self.0.file = self.0.file.or_else(|| file.map(printable));
        self
    }

    pub(crate) fn has_file(&self) -> bool {
        self.0.file.is_some()
    }
}

/// Other crates' messages quote input as it came, at any length and over several lines.
fn printable(message: &str) -> String {
    const MAX_CHARS: usize = 2000;
    let mut line = String::new();
    for character in message.trim_end().chars().take(MAX_CHARS) {
        match character {
            '\n' | '\t' => line.push(' '),
            '"' | '\'' | '\\' => line.push(character),
            _ => line.extend(character.escape_debug()),
        }
    }
    line
}

/// Text from an input: quoted, escaped, and cut if it is long.
pub(crate) struct Quoted<'t>(pub &'t str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_CHARS: usize = 80;
        let shown: String = self.0.chars().take(MAX_CHARS).collect();
        write!(f, "{shown:?}")?;
        if shown.len() < self.0.len() { f.write_char('…') } else { Ok(()) }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.with_advice(self.remedies().map(|remedy| remedy.to_string())))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.io.as_ref()?)
    }
}

// The `io::Error` inside is only ever read, so a panic can't leave it half changed.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

/// An `io::Error` that was made from an [`Error`] gives that back.
impl From<io::Error> for Error {
    fn from(io: io::Error) -> Self {
        io.downcast().unwrap_or_else(|io| {
            let mut error = error!(Io, "{io}");
            error.0.io = Some(io);
            error
        })
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Io => error.io_error().map_or(io::ErrorKind::Other, io::Error::kind),
            ErrorKind::Truncated => io::ErrorKind::UnexpectedEof,
            ErrorKind::Malformed | ErrorKind::LimitExceeded => io::ErrorKind::InvalidData,
            // `Interrupted` would ask a writer to try again.
            ErrorKind::Cancelled => io::ErrorKind::Other,
            ErrorKind::Unsupported => io::ErrorKind::Unsupported,
            ErrorKind::OutOfMemory => io::ErrorKind::OutOfMemory,
            ErrorKind::TypeMismatch
            | ErrorKind::NotViewable
            | ErrorKind::WouldLoseData
            | ErrorKind::InvalidArgument => io::ErrorKind::InvalidInput,
        };
        Self::new(kind, error)
    }
}
