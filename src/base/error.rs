//! The one error type.

use std::fmt::{self, Display, Write as _};
use std::io;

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
    tensor: Option<String>,
    offset: Option<u64>,
    axis: Option<usize>,
    cell: Option<Vec<usize>>,
    remedy: Option<Remedy>,
    io: Option<io::Error>,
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
    /// The cells can't be borrowed as an array, only copied to one.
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
}

/// The way out of an [`Error`], for programs that word it in terms of their own options.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Remedy {
    /// [`Tensor::without_dim_names`](crate::Tensor::without_dim_names).
    DropDimNames,
    /// [`Tensor::cast`](crate::Tensor::cast) to a dtype that the target holds.
    Cast,
    /// [`DecodeOptions::media_tags`](crate::DecodeOptions::media_tags).
    StateMediaTags,
    /// [`EncodeOptions::media_tags`](crate::EncodeOptions::media_tags), with the prefixed dialect.
    PrefixMediaTags,
    /// Take fewer tensors, with [`DecodeOptions::select`](crate::DecodeOptions::select).
    Select,
    /// Another [`EncodeOptions::rows`](crate::EncodeOptions::rows).
    ChangeRows,
    /// Raise [`Limits::tensor_bytes`](crate::Limits::tensor_bytes).
    RaiseTensorBytes,
    /// Raise [`Limits::header_bytes`](crate::Limits::header_bytes).
    RaiseHeaderBytes,
    /// Raise [`Limits::rank`](crate::Limits::rank).
    RaiseRank,
    /// Raise [`Limits::expansion_bytes`](crate::Limits::expansion_bytes).
    RaiseExpansionBytes,
}

impl Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DropDimNames => "remove them with Tensor::without_dim_names",
            Self::Cast => "convert it with Tensor::cast, to f32 for one",
            Self::StateMediaTags => "say which with DecodeOptions::media_tags",
            Self::PrefixMediaTags => "write the prefixed dialect with EncodeOptions::media_tags",
            Self::Select => "choose with DecodeOptions::select",
            Self::ChangeRows => "choose another EncodeOptions::rows, or write arrow-tensor",
            Self::RaiseTensorBytes => "raise it with Limits::tensor_bytes",
            Self::RaiseHeaderBytes => "raise it with Limits::header_bytes",
            Self::RaiseRank => "raise it with Limits::rank",
            Self::RaiseExpansionBytes => "raise it with Limits::expansion_bytes",
        })
    }
}

/// Makes an [`Error`] of the named kind, with a formatted message.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)+))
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

    /// The index of the cell at fault, one entry an axis, if one is.
    pub fn cell(&self) -> Option<&[usize]> {
        self.0.cell.as_deref()
    }

    /// What would make the call succeed, if an option does.
    pub fn remedy(&self) -> Option<Remedy> {
        self.0.remedy
    }

    /// The message without its [`remedy`](Self::remedy).
    pub fn reason(&self) -> String {
        let places = [
            self.0.axis.map(|axis| format!("axis {axis}")),
            self.0.cell.as_ref().map(|cell| format!("cell {cell:?}")),
            self.0.offset.map(|offset| format!("byte {offset}")),
        ];
        let (tensor, message) = (self.0.tensor.as_deref().unwrap_or_default(), &self.0.message);
        match places.into_iter().flatten().collect::<Vec<_>>().join(", ").as_str() {
            "" => format!("{tensor}{message}"),
            places => format!("{tensor}{message} (at {places})"),
        }
    }

    /// The reader's or writer's own error, if the kind is [`ErrorKind::Io`].
    pub fn io_error(&self) -> Option<&io::Error> {
        self.0.io.as_ref()
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        let message = printable(&message.to_string());
        let (tensor, offset, axis, cell, remedy, io) = Default::default();
        Self(Box::new(Details { kind, message, tensor, offset, axis, cell, remedy, io }))
    }

    pub(crate) fn at_byte(mut self, offset: usize) -> Self {
        self.0.offset = Some(offset as u64);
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

    pub(crate) fn at_cell(mut self, cell: Vec<usize>) -> Self {
        self.0.cell = Some(cell);
        self
    }

    pub(crate) fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.0.remedy = Some(remedy);
        self
    }

    #[cfg(feature = "arrow-60")]
    pub(crate) fn within(mut self, place: impl Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    /// Names the tensor by its position and its name, in place of any earlier naming.
    pub(crate) fn in_tensor(mut self, index: usize, name: Option<&str>) -> Self {
        let name = name.map(|name| format!(" {}", Quoted(name))).unwrap_or_default();
        self.0.tensor = Some(format!("tensor {index}{name}: "));
        self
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
        f.write_str(&self.reason())?;
        self.0.remedy.map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(io: io::Error) -> Self {
        let mut error = error!(Io, "{io}");
        error.0.io = Some(io);
        error
    }
}
