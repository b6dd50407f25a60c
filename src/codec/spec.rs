//! A format: what it is called, what it holds, and how it is read and written.

use super::{Container, Input, Output, Reading, Shards, Tables, wire};
use crate::base::{
    Compression, EncodeOptions, Error, Remedy, Result, WarningKind, Warnings, ZarrVersion, error,
};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::store::FolderRules;
use crate::tensor::{Entry, refuse_reserved};

pub(crate) type Open = for<'a> fn(Input<'a>, &mut Reading) -> Result<Container<'a>>;

/// The tensors have passed [`Spec::accept`]. A format whose tensors follow one another gets one at a
/// time, and any other all of them at once.
pub(crate) type Write =
    for<'a> fn(&[LazyTensor<'a>], &EncodeOptions, &mut Output<'_, 'a>) -> Result<()>;

pub(crate) struct Spec {
    pub name: &'static str,
    pub extensions: &'static [&'static str],
    pub media_type: &'static str,
    /// Whether a file of this name is of this format, though its extension doesn't say so.
    pub has_name: fn(&str) -> bool,
    /// Set for a format that is a folder. Its `open` is given the file that marks the folder.
    pub folder: Option<FolderRules>,
    /// Whether the first bytes of an input show it to be of this format, whatever it is called.
    pub has_signature: fn(&[u8]) -> bool,
    /// Whether the first bytes suggest this format. That counts only where no signature or name tells.
    pub looks_like: fn(&[u8]) -> bool,
    pub holds: Holds,
    /// Whether the axes of one name in a group are one axis, as xarray takes them.
    pub shares_axes: bool,
    /// Whether a cast of floats leaves its scalars as wide as they are. A checkpoint's are counters and rates, which
    /// save no space and go wrong if narrow: in bf16, 256 + 1 is 256.
    pub keeps_scalars_wide: bool,
    /// Its reader's warning that the [`Rest`](crate::base::Rest) is left out. It is withdrawn if this format is written.
    pub rest_warning: Option<WarningKind>,
    /// Whether the rest can be kept only if the tensors keep their names, and none is selected.
    pub rest_needs_names: bool,
    /// The name of another format whose writer understands this one's rest.
    pub rest_also_for: &'static str,
    pub open: Open,
    pub write: Write,
    /// Only a format that the incremental decoder reads has a header parser.
    pub parse_header: Option<wire::ParseHeader>,
    pub compressions: &'static [Compression],
    /// A format of columns has more ways to be written.
    pub tables: Option<Tables>,
    /// A format whose tensors may lie in several files says which belong together.
    pub shards: Option<Shards>,
}

pub(crate) struct Holds {
    pub dtype: fn(DType) -> bool,
    pub dim_names: bool,
    pub names: bool,
    pub tensor_metadata: bool,
    pub file_metadata: bool,
    pub tensors: Count,
}

impl Holds {
    /// What a format with a place for all of a tensor starts from.
    pub const TENSORS: Self = Self {
        dtype: |_| true,
        dim_names: true,
        names: true,
        tensor_metadata: true,
        file_metadata: false,
        tensors: Count::OneAfterAnother,
    };

    /// What a format without any place for names or metadata starts from.
    pub const ELEMENTS: Self =
        Self { dim_names: false, names: false, tensor_metadata: false, ..Self::TENSORS };
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Count {
    /// The format is only read.
    None,
    One,
    /// Each tensor is written by itself, as soon as it comes.
    OneAfterAnother,
    /// Any number, under one header.
    Together,
}

impl Spec {
    /// The values of the fields that a format doesn't set.
    pub const DEFAULTS: Self = Self {
        name: "",
        extensions: &[],
        media_type: "",
        has_name: |_| false,
        folder: None,
        has_signature: |_| false,
        looks_like: |_| false,
        holds: Holds::TENSORS,
        shares_axes: false,
        keeps_scalars_wide: false,
        rest_warning: None,
        rest_needs_names: false,
        rest_also_for: "",
        open: |_, _| Err(error!(Unsupported, "the format can't be read")),
        write: |_, _, _| Err(error!(Unsupported, "the format can't be written")),
        parse_header: None,
        compressions: &[],
        tables: None,
        shards: None,
    };

    /// The names of the files that mark a folder as one of this format.
    pub fn markers(&self) -> &'static [&'static str] {
        self.folder.map_or(&[], |rules| rules.markers)
    }

    /// Refuses options that no tensor could be written with.
    pub fn check_options(&self, options: &EncodeOptions) -> Result<()> {
        options.metadata.keys().try_for_each(|key| refuse_reserved(key))?;
        if self.holds.tensors == Count::None {
            return Err(error!(InvalidArgument, "{} can only be read", self.name));
        }
        if options.max_shard_size.is_some()
            && !self.shards.as_ref().is_some_and(|all| all.are_written)
        {
            return Err(error!(
                InvalidArgument,
                "only a safetensors file can be split into shards"
            ));
        }
        if (options.chunks.is_some() || options.shards.is_some()) && self.folder.is_none() {
            return Err(error!(InvalidArgument, "only zarr has chunks and shards of a shape"));
        }
        if options.zarr_version == ZarrVersion::V2 && self.folder.is_none() {
            return Err(error!(
                InvalidArgument,
                "a version of zarr is given, but this is {}", self.name
            ));
        } else if options.zarr_version == ZarrVersion::V2 && options.shards.is_some() {
            return Err(error!(InvalidArgument, "version 2 of zarr has no shards"));
        }
        match options.compression.filter(|asked| *asked != Compression::None) {
            Some(asked) if !self.compressions.contains(&asked) => {
                let has: String = self.compressions.iter().map(|one| format!(", {one}")).collect();
                Err(error!(
                    InvalidArgument,
                    "{} has no compression {asked}; it has none{has}", self.name
                ))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a tensor that the format would change, and notes the labels that it leaves out.
    #[inline(always)]
    pub fn accept(&self, entry: &Entry, warnings: &mut Warnings) -> Result<()> {
        let holds = &self.holds;
        if !(holds.dtype)(entry.dtype) {
            return Err(self.no_such_dtype(entry.dtype));
        }
        if !holds.dim_names && entry.has_dim_names() {
            let error = error!(WouldLoseData, "{} has no place for dimension names", self.name);
            return Err(error.with_remedy(Remedy::DropDimNames));
        }
        if !holds.names && entry.name().is_some() {
            warnings.add(WarningKind::NameLeftOut);
        }
        if !holds.tensor_metadata && !holds.file_metadata && entry.shared_metadata().is_some() {
            entry.meaning().refuse_loss(self.name, |_| false)?;
            warnings.add_about(WarningKind::MetadataLeftOut, entry.metadata().keys());
        }
        Ok(())
    }

    #[cold]
    pub fn no_such_dtype(&self, dtype: DType) -> Error {
        let error = error!(WouldLoseData, "{} has no dtype {dtype}", self.name);
        if dtype.is_real() && !(self.holds.dtype)(DType::F32) {
            return error.with_remedy(Remedy::CastToHeld);
        } else if dtype.is_real() {
            return error.with_remedy(Remedy::Cast);
        }
        error!(
            WouldLoseData,
            "{error}; arrow-tensor, flatbuffer and Arrow columns have every dtype"
        )
    }
}

/// Defines a format's four verbs by its `SPEC`. A format may name faster functions for `decode`
/// and `encode`.
macro_rules! verbs {
    () => {
        $crate::codec::verbs!(
            |input: $crate::base::Storage<'a>| decode_all(
                input,
                &$crate::base::DecodeOptions::new()
            )
            .single(),
            |tensor| encode_all(std::slice::from_ref(tensor), &$crate::base::EncodeOptions::new())
        );
    };
    ($decode:expr, $encode:expr) => {
        /// Decodes an input that holds exactly one tensor, with the default options.
        ///
        /// # Errors
        ///
        /// Those of [decoding](crate::bridge#errors) and of [`Tensors::single`](crate::read::Tensors::single).
        #[inline(always)]
        pub fn decode<'a>(
            input: impl Into<$crate::base::Storage<'a>>,
        ) -> $crate::base::Result<$crate::tensor::Tensor<'a>> {
            $decode(input.into())
        }

        /// Decodes the tensors of an input, or those that the options select.
        ///
        /// # Errors
        ///
        /// The iterator gives those of [decoding](crate::bridge#errors).
        pub fn decode_all<'a>(
            input: impl Into<$crate::base::Storage<'a>>,
            options: &$crate::base::DecodeOptions,
        ) -> $crate::codec::Tensors<'a> {
            $crate::codec::Tensors::decode(&SPEC, input.into(), options)
        }

        /// Encodes one tensor with the default options.
        ///
        /// # Errors
        ///
        /// Those of [encoding](crate::bridge#errors).
        #[inline(always)]
        pub fn encode<'a>(
            tensor: &$crate::tensor::Tensor<'a>,
        ) -> $crate::base::Result<$crate::tensor::Frame<'a>> {
            $encode(tensor)
        }

        /// Encodes tensors as one output.
        ///
        /// # Errors
        ///
        /// Those of [encoding](crate::bridge#errors).
        pub fn encode_all<'a>(
            tensors: &[$crate::tensor::Tensor<'a>],
            options: &$crate::base::EncodeOptions,
        ) -> $crate::base::Result<$crate::tensor::Frame<'a>> {
            $crate::codec::encode_to_frame(&SPEC, tensors, options)
        }
    };
}
pub(crate) use verbs;
