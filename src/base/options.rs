//! What callers can choose about decoding and encoding. A format ignores what doesn't concern it.

use crate::base::limits::Limits;

/// The two ways in which the compact format stores a media cell's tag. Nothing in a tensor says
/// which it uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MediaTags {
    /// Exactly three bytes: the `decthings-api` crate up to 0.1.3, and the Python client.
    Fixed,
    /// A length byte, then the tag: the crate from 0.1.4, and the JavaScript client.
    Prefixed,
}

/// What a row is when tensors are written as Arrow columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rows {
    /// One column, with a row for each tensor. They need one dtype, rank and set of dimension names.
    Tensors,
    /// A column for each tensor, whose first axis is the rows. They need one length on that axis.
    FirstAxis,
    /// A column for each tensor, which is its only row.
    One,
}

/// How to read tensors.
///
/// ```
/// use tensorwire::{DecodeOptions, bridge::compact};
///
/// let two_scalars = [7, 0, 10, 7, 0, 20];
/// let second = compact::decode_all(&two_scalars, &DecodeOptions::new().select(["1"])).single()?;
/// assert_eq!(second.item::<u8>()?, 20);
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DecodeOptions {
    pub(crate) limits: Limits,
    pub(crate) media_tags: Option<MediaTags>,
    pub(crate) select: Vec<String>,
}

impl DecodeOptions {
    /// Every tensor, under the default limits.
    pub const fn new() -> Self {
        Self { limits: Limits::new(), media_tags: None, select: Vec::new() }
    }

    /// Sets the limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// States the dialect of compact media, which is otherwise told from each tensor's first cell.
    pub fn media_tags(self, media_tags: MediaTags) -> Self {
        Self { media_tags: Some(media_tags), ..self }
    }

    /// Takes only these tensors or columns, in this order; an empty list takes all.
    ///
    /// Each entry is a name, and picks everything of that name, or else an index from 0.
    /// `COLUMN.3` picks a row of an Arrow column whose rows are tensors, and so does an index if
    /// that column is the only one.
    pub fn select(self, names_or_indexes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { select: names_or_indexes.into_iter().map(Into::into).collect(), ..self }
    }
}

/// How to write tensors.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EncodeOptions {
    pub(crate) limits: Limits,
    pub(crate) media_tags: Option<MediaTags>,
    #[cfg_attr(not(feature = "arrow-60"), allow(dead_code))]
    pub(crate) rows: Option<Rows>,
    pub(crate) parallel: bool,
}

impl EncodeOptions {
    /// The defaults that each method describes.
    pub const fn new() -> Self {
        Self { limits: Limits::new(), media_tags: None, rows: None, parallel: false }
    }

    /// Sets the limits. Writing heeds those on headers and on expansion.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets the dialect of compact media. By default, a tensor that was read from the compact
    /// format keeps its dialect, and any other is written as [`MediaTags::Fixed`].
    pub fn media_tags(self, media_tags: MediaTags) -> Self {
        Self { media_tags: Some(media_tags), ..self }
    }

    /// Sets what a row of Arrow columns is. The default is [`Rows::Tensors`] for several tensors
    /// that are also alike in name, else [`Rows::FirstAxis`] if it fits, else [`Rows::One`].
    pub fn rows(self, rows: Rows) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// Lets large gathers use rayon's current pool. By default no thread is started.
    #[cfg(feature = "rayon")]
    pub fn parallel(self, parallel: bool) -> Self {
        Self { parallel, ..self }
    }
}
