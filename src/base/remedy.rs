//! The options that would get past an error.

use std::fmt::{self, Display};

/// The way out of an [`Error`](crate::Error), for programs that word it in terms of their own options.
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
    /// Raise [`Limits::tensors`](crate::Limits::tensors).
    RaiseTensors,
    /// Raise [`Limits::input_bytes`](crate::Limits::input_bytes).
    RaiseInputBytes,
    /// Name the input's format, since nothing in it tells.
    StateInputFormat,
    /// Name the output's format, since its extension doesn't tell.
    StateOutputFormat,
    /// [`EncodeOptions::on_duplicate`](crate::EncodeOptions::on_duplicate).
    ChooseDuplicates,
    /// [`DecodeOptions::ragged`](crate::DecodeOptions::ragged).
    AllowRagged,
    /// [`CastMode::Round`](crate::CastMode::Round).
    Round,
    /// [`CastMode::Saturate`](crate::CastMode::Saturate).
    Saturate,
    /// [`Tensor::with_name`](crate::Tensor::with_name).
    Rename,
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
            Self::RaiseTensors => "raise it with Limits::tensors",
            Self::RaiseInputBytes => "raise it with Limits::input_bytes",
            Self::StateInputFormat => "say which with OpenOptions::format",
            Self::StateOutputFormat => "say which with SaveOptions::format",
            Self::Round => "round it with CastMode::Round",
            Self::Saturate => "take the nearest value with CastMode::Saturate",
            Self::Rename => "give it another with Tensor::with_name",
            Self::AllowRagged => "read a tensor for each row with DecodeOptions::ragged",
            Self::ChooseDuplicates => "choose with EncodeOptions::on_duplicate",
        })
    }
}
