//! What callers can choose about decoding and encoding. A format ignores what doesn't concern it.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use crate::base::{Limits, Resources, named};

/// The two ways in which the compact format stores a media element's tag. Nothing in a tensor says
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

/// What to do about tensors of one name, where the target needs distinct names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnDuplicate {
    /// Store each under a made-up name.
    Rename,
    /// Keep only the first.
    First,
    /// Keep only the last, in the place of the first.
    Last,
    /// Fail.
    Error,
}

/// The Arrow type that a tensor's other axes take in a column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Columns {
    /// Arrow's tensor extension types, which pyarrow and Ray read as arrays.
    #[default]
    Tensor,
    /// Nested fixed-size lists, which polars, DuckDB and datasets read with their shape.
    List,
}

/// How an output is compressed. Arrow IPC has `Lz4` and `Zstd`, Parquet has all, npz `Deflate`, and Zarr
/// that and `Zstd`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    None,
    /// LZ4.
    Lz4,
    /// Zstandard, which needs the feature `zstd`.
    Zstd,
    /// Snappy.
    Snappy,
    /// Deflate, which Parquet calls gzip.
    Deflate,
}

/// The order of a number's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Endian {
    /// The least significant first.
    #[default]
    Little,
    /// The most significant first.
    Big,
}

/// A version of Zarr's specification.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ZarrVersion {
    /// What GDAL, netCDF-C and older readers need. It has no shards, and only numpy's dtypes.
    V2,
    /// The present one.
    #[default]
    V3,
}

named!(ZarrVersion, "version": V2 "2", V3 "3");
named!(Endian, "byte order": Little "little", Big "big");
named!(MediaTags, "dialect": Fixed "fixed", Prefixed "prefixed");
named!(Rows, "kind of row": Tensors "tensors", FirstAxis "first-axis", One "one");
named!(OnDuplicate, "choice": Rename "rename", First "first", Last "last", Error "error");
named!(Columns, "kind of column": Tensor "tensor", List "list");
named!(Compression, "compression":
    None "none", Lz4 "lz4", Zstd "zstd", Snappy "snappy", Deflate "deflate");

/// What to do about a null in a table.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Nulls {
    #[default]
    Refuse,
    DropRows,
    Fill(String),
}

/// How the text of a selector is meant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SelectBy {
    NameElseIndex,
    Name,
    Index,
}

/// Which tensors to take.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// Whether anything was selected or matched. It tells an empty list, which takes nothing, from none.
    pub takes_only_listed: bool,
    pub names_or_indexes: Vec<String>,
    /// How each of `names_or_indexes` is meant.
    pub by: Vec<SelectBy>,
    pub matching: Vec<String>,
    pub excluding: Vec<String>,
    /// Whether an input of one unnamed tensor gives it, whatever names are asked for.
    pub spares_lone_tensor: bool,
}

impl Selection {
    pub const ALL: Self = Self {
        takes_only_listed: false,
        names_or_indexes: Vec::new(),
        by: Vec::new(),
        matching: Vec::new(),
        excluding: Vec::new(),
        spares_lone_tensor: false,
    };

    pub fn takes_all(&self) -> bool {
        !self.takes_only_listed && self.excluding.is_empty()
    }

    /// Adds to what is selected.
    pub fn select(&mut self, selectors: impl IntoIterator<Item = (String, SelectBy)>) {
        self.takes_only_listed = true;
        for (text, by) in selectors {
            self.names_or_indexes.push(text);
            self.by.push(by);
        }
    }

    /// Adds to the globs of what is taken.
    pub fn add_matching(&mut self, globs: impl IntoIterator<Item = String>) {
        self.takes_only_listed = true;
        self.matching.extend(globs);
    }
}

/// How a FlatBuffer of the user's own schema is read or written.
#[derive(Clone, Debug, Default)]
pub(crate) struct MessageOptions {
    pub schema: Option<AnySchema>,
    pub root: Option<String>,
    pub is_size_prefixed: bool,
    /// Where a log is read a message at a time, the number of messages before this input. Errors count on from it.
    pub earlier_messages: u64,
}

impl MessageOptions {
    const NONE: Self =
        Self { schema: None, root: None, is_size_prefixed: false, earlier_messages: 0 };
}

/// A FlatBuffers schema. Its type is erased, since this module lies below the formats.
#[derive(Clone)]
pub(crate) struct AnySchema(pub Arc<dyn Any + Send + Sync + RefUnwindSafe>);

impl fmt::Debug for AnySchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schema").finish_non_exhaustive()
    }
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
    pub(crate) selection: Selection,
    pub(crate) skip_unsupported: bool,
    pub(crate) ragged: bool,
    pub(crate) ignore_extensions: bool,
    pub(crate) nulls: Nulls,
    /// The patterns of `only` and `except`, which also say whose nulls are filled.
    pub(crate) only: Option<Vec<String>>,
    pub(crate) except: Vec<String>,
    pub(crate) dequantize: bool,
    pub(crate) list_quantized: bool,
    /// The dtype's name, since this module lies below the dtypes.
    pub(crate) input_dtype: Option<&'static str>,
    pub(crate) input_shape: Option<Vec<isize>>,
    pub(crate) input_offset: u64,
    pub(crate) input_endian: Endian,
    pub(crate) message: MessageOptions,
    pub(crate) resources: Resources,
}

impl DecodeOptions {
    /// Every tensor, under the default limits.
    pub const fn new() -> Self {
        Self {
            limits: Limits::new(),
            media_tags: None,
            selection: Selection::ALL,
            skip_unsupported: false,
            ragged: false,
            ignore_extensions: false,
            nulls: Nulls::Refuse,
            only: None,
            except: Vec::new(),
            dequantize: false,
            list_quantized: false,
            input_dtype: None,
            input_shape: None,
            input_offset: 0,
            input_endian: Endian::Little,
            message: MessageOptions::NONE,
            resources: Resources::new(),
        }
    }

    /// Sets the limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets the threads and the memory for reading, and for whatever is then done with the lazy tensors.
    pub fn resources(self, resources: &Resources) -> Self {
        Self { resources: resources.clone(), ..self }
    }

    /// States the dialect of compact media, which is otherwise told from each tensor's first element.
    pub fn media_tags(self, media_tags: MediaTags) -> Self {
        Self { media_tags: Some(media_tags), ..self }
    }

    /// Takes only these tensors or columns, in this order; an empty list takes none.
    ///
    /// Each entry is a name, and picks everything of that name, or else an index from 0.
    /// `COLUMN.3` picks a row of an Arrow column whose rows are tensors, and so does an index if
    /// that column is the only one.
    pub fn select(mut self, names_or_indexes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selection.names_or_indexes.clear();
        self.selection.by.clear();
        let texts = names_or_indexes.into_iter().map(Into::into);
        self.selection.select(texts.map(|text| (text, SelectBy::NameElseIndex)));
        self
    }

    /// Takes the tensors or columns whose names match one of these globs, after any that are
    /// [selected](Self::select). `*` matches dots too. An empty list matches none, but a glob that
    /// matches nothing is an error.
    #[cfg(feature = "files")]
    pub fn matching(mut self, globs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selection.matching.clear();
        self.selection.add_matching(globs.into_iter().map(Into::into));
        self
    }

    /// Leaves out those whose names match one of these globs. A glob that matches nothing is an
    /// error.
    #[cfg(feature = "files")]
    pub fn excluding(mut self, globs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selection.excluding = globs.into_iter().map(Into::into).collect();
        self
    }

    /// Whether these options leave no tensor out by its name or its index.
    pub fn takes_all(&self) -> bool {
        self.selection.takes_all()
    }

    /// Leaves out what is valid but no tensor of ours, such as a column of dates, with a warning
    /// that names it.
    pub fn skip_unsupported(self, skip_unsupported: bool) -> Self {
        Self { skip_unsupported, ..self }
    }

    /// Drops each row of a table that has a null in a selected column, from all the columns. A warning
    /// says how many. The selected columns are read once more for this.
    pub fn drop_nulls(self, drop_nulls: bool) -> Self {
        match drop_nulls {
            true => Self { nulls: Nulls::DropRows, ..self },
            false if self.nulls == Nulls::DropRows => Self { nulls: Nulls::Refuse, ..self },
            false => self,
        }
    }

    /// Puts this value, such as `0` or `NaN`, in a null element, and in all of a null row of a fixed
    /// shape. It is an error if a column with a null can't hold the value exactly.
    pub fn fill_null(self, value: impl ToString) -> Self {
        Self { nulls: Nulls::Fill(value.to_string()), ..self }
    }

    /// Names the root table of a `flatbuffer-message`, if it isn't the schema's `root_type`. Its
    /// namespace may be left out. The message then needs no file identifier.
    pub fn root(mut self, table: impl Into<String>) -> Self {
        self.message.root = Some(table.into());
        self
    }

    /// Reads any number of `flatbuffer-message`s in a row, each after its size.
    pub fn size_prefixed(mut self, size_prefixed: bool) -> Self {
        self.message.is_size_prefixed = size_prefixed;
        self
    }

    /// Says what shape raw bytes have. One size may be -1. By default they have one axis.
    pub fn input_shape(self, sizes: &[isize]) -> Self {
        Self { input_shape: Some(sizes.into()), ..self }
    }

    /// Passes over this many bytes before raw elements.
    pub fn input_offset(self, input_offset: u64) -> Self {
        Self { input_offset, ..self }
    }

    /// Says in which order the bytes of raw numbers are. The default is [`Endian::Little`].
    pub fn input_endian(self, input_endian: Endian) -> Self {
        Self { input_endian, ..self }
    }

    /// Reads quantized tensors as the f32 values that they stand for. It also applies `scale_factor`, `add_offset` and the
    /// marks of missing values, as xarray does, whose keys are then gone.
    pub fn dequantize(self, dequantize: bool) -> Self {
        Self { dequantize, ..self }
    }

    /// Gives a tensor for each quantized one of GGUF that would be unsupported, so that it can be listed. It
    /// has its name, its shape and an [`Inspection`](crate::ops::Inspection). Reading its elements fails.
    pub fn list_quantized(self, list_quantized: bool) -> Self {
        Self { list_quantized, ..self }
    }

    /// Reads a column of lists of any lengths as one tensor for each row.
    pub fn ragged(self, ragged: bool) -> Self {
        Self { ragged, ..self }
    }

    /// Reads a column of an Arrow extension type that we don't know as the lists or values that
    /// store it. What the extension means, such as a shape or a unit, is then not applied.
    pub fn ignore_extensions(self, ignore_extensions: bool) -> Self {
        Self { ignore_extensions, ..self }
    }
}

/// How to write tensors.
///
/// ```
/// use tensorwire::{EncodeOptions, Format, Tensor};
///
/// let options = EncodeOptions::new().metadata("step", "7");
/// let frame = Format::Flatbuffer.encode_all(&[Tensor::scalar(1u8)?], &options)?;
/// assert_eq!(Format::Flatbuffer.decode(frame.to_vec()?)?.metadata()["step"], "7");
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EncodeOptions {
    pub(crate) limits: Limits,
    pub(crate) media_tags: Option<MediaTags>,
    pub(crate) rows: Option<Rows>,
    pub(crate) resources: Resources,
    pub(crate) on_duplicate: Option<OnDuplicate>,
    pub(crate) label_columns: Option<bool>,
    pub(crate) columns: Option<Columns>,
    pub(crate) batch_bytes: Option<u64>,
    pub(crate) compression: Option<Compression>,
    pub(crate) chunks: Option<Vec<isize>>,
    pub(crate) shards: Option<Vec<isize>>,
    pub(crate) zarr_version: ZarrVersion,
    pub(crate) metadata: BTreeMap<String, String>,
    pub(crate) message: MessageOptions,
    /// `SaveOptions` sets this, since only a file can have others beside it.
    pub(crate) max_shard_size: Option<u64>,
    /// Which of an output's files to write, if other processes write the others.
    pub(crate) share: Option<super::Share>,
}

impl EncodeOptions {
    /// The defaults that each method describes.
    pub const fn new() -> Self {
        Self {
            limits: Limits::new(),
            media_tags: None,
            rows: None,
            resources: Resources::new(),
            on_duplicate: None,
            label_columns: None,
            columns: None,
            batch_bytes: None,
            compression: None,
            chunks: None,
            shards: None,
            zarr_version: ZarrVersion::V3,
            metadata: BTreeMap::new(),
            message: MessageOptions::NONE,
            max_shard_size: None,
            share: None,
        }
    }

    /// For a copy that the caller has asked for by itself, however far it expands.
    pub(crate) fn without_limit() -> Self {
        Self::new().limits(Limits::new().expansion_bytes(u64::MAX))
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

    /// Sets the type of Arrow columns. By default a tensor that was a column keeps its type, and
    /// any other gets [`Columns::Tensor`].
    pub fn columns(self, columns: Columns) -> Self {
        Self { columns: Some(columns), ..self }
    }

    /// Sets the most bytes of elements in a record batch or a row group; a larger row stands alone.
    /// By default Arrow IPC has one batch, or 8 MiB in each if compressed. Parquet has 24 MiB.
    pub fn batch_bytes(self, batch_bytes: u64) -> Self {
        Self { batch_bytes: Some(batch_bytes), ..self }
    }

    /// Sets the compression. One that the format lacks is an error. By default there is
    /// none, but Zarr has Zstandard, and Parquet has Snappy for all columns but those of floats, which it
    /// wouldn't shrink.
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    /// Sets the shape of Zarr's chunks, for the tensors of that rank. A size of -1 is all of its axis. By
    /// default an array of Zarr keeps its chunks, and any other gets whole rows, of up to 4 MiB.
    pub fn chunks(self, sizes: &[isize]) -> Self {
        Self { chunks: Some(sizes.into()), ..self }
    }

    /// Puts Zarr's chunks into files of this shape, which must be a multiple of theirs, for the tensors of that
    /// rank. A size of -1 is all of its axis. By default each chunk is a file.
    pub fn shards(self, sizes: &[isize]) -> Self {
        Self { shards: Some(sizes.into()), ..self }
    }

    /// Sets the version of Zarr that is written, which is 3 by default.
    pub fn zarr_version(self, zarr_version: ZarrVersion) -> Self {
        Self { zarr_version, ..self }
    }

    /// Names the root table of a `flatbuffer-message`, if it isn't the schema's `root_type`. Its
    /// namespace may be left out.
    pub fn root(mut self, table: impl Into<String>) -> Self {
        self.message.root = Some(table.into());
        self
    }

    /// Writes `flatbuffer-message`s in a row, each after its size. The second tensor of each name goes
    /// into the second message, and so on.
    pub fn size_prefixed(mut self, size_prefixed: bool) -> Self {
        self.message.is_size_prefixed = size_prefixed;
        self
    }

    /// Says what to do about a repeated name, where the target needs distinct ones. By default
    /// the tensors are renamed, with a warning.
    pub fn on_duplicate(self, on_duplicate: OnDuplicate) -> Self {
        Self { on_duplicate: Some(on_duplicate), ..self }
    }

    /// Sets whether rows of different names or metadata get columns for those, which follow their
    /// rows through a sort, a filter or a join. Without them the labels are stored by position.
    /// Files and streams have such columns by default, and record batches in memory don't.
    pub fn label_columns(self, label_columns: bool) -> Self {
        Self { label_columns: Some(label_columns), ..self }
    }

    /// Sets a key of the file's own metadata. A format that has none puts it on each tensor.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Sets the threads and the memory that writing may use.
    pub fn resources(self, resources: &Resources) -> Self {
        Self { resources: resources.clone(), ..self }
    }

    /// Gives writing as many threads as rayon's current pool has.
    #[cfg(feature = "rayon")]
    pub fn parallel(self, parallel: bool) -> Self {
        Self { resources: self.resources.like_rayon(parallel), ..self }
    }
}
