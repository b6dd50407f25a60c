//! The options that would get past an error, and how each front end words them.

use std::fmt::{self, Display};

/// How a front end writes an option of the table `OPTIONS`, from its name and
/// perhaps a value: as `--cast f32`, say. It gives `None` for an option that its user can't set.
#[doc(hidden)]
pub type Spelling = fn(&str, Option<&str>) -> Option<String>;

macro_rules! remedies {
    ($($variant:ident: $in_rust:literal, $in_options:literal;)*) => {
        /// The way out of an [`Error`](crate::Error). It displays in terms of the Rust API.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Remedy {
            $(#[doc = concat!("To ", $in_rust, ".")] $variant,)*
        }

        impl Remedy {
            /// The advice in Rust's terms, and as a template for [`spell`].
            fn advice(self) -> (&'static str, &'static str) {
                match self { $(Self::$variant => ($in_rust, $in_options),)* }
            }
        }
    };
}

remedies! {
    DropDimNames: "remove them with Tensor::without_dim_names",
        "pass {drop-dim-names} to leave them out";
    Cast: "convert it with Tensor::cast, to f32 for one",
        "pass {cast f32}, which keeps every value";
    CastToHeld: "convert it to the format's dtype with Tensor::cast", "convert it to the format's dtype with {cast}";
    StateMediaTags: "say which with DecodeOptions::media_tags",
        "say which with {input-media-tags fixed|prefixed}";
    PrefixMediaTags: "write the prefixed dialect with EncodeOptions::media_tags",
        "pass {media-tags prefixed}";
    Select: "choose with DecodeOptions::select", "choose with {select}";
    ChangeRows: "choose another EncodeOptions::rows, or write arrow-tensor",
        "choose another {rows}, or write arrow-tensor";
    RaiseTensorBytes: "raise it with Limits::tensor_bytes", "raise it with {max-tensor-bytes}";
    RaiseHeaderBytes: "raise it with Limits::header_bytes", "raise it with {max-header-bytes}";
    RaiseRank: "raise it with Limits::rank", "raise it with {max-rank}";
    RaiseExpansionBytes: "raise it with Limits::expansion_bytes",
        "raise it with {max-expansion-bytes}";
    RaiseTensors: "raise it with Limits::tensors", "raise it with {max-tensors}";
    RaiseInputBytes: "raise it with Limits::input_bytes", "raise it with {max-input-bytes}";
    StateInputFormat: "say which with OpenOptions::format", "say which with {from}";
    ChooseFormat: "choose one with OpenOptions::format", "choose one with {from}";
    ReadUnnamed: "read the files without an extension too, with OpenOptions::format",
        "pass {from} to read the files without an extension too";
    StateOutputFormat: "say which with SaveOptions::format", "say which with {to}";
    StateInputDType: "say which dtype it is with DecodeOptions::input_dtype",
        "say which dtype it is with {input-dtype}";
    ChooseDuplicates: "choose with EncodeOptions::on_duplicate",
        "choose with {on-duplicate}, or join them with {concat}";
    AllowRagged: "read a tensor for each row with DecodeOptions::ragged",
        "pass {ragged} for a tensor for each row";
    Round: "round it with CastMode::Round", "pass {round} to take the nearest value";
    Saturate: "take the nearest value with CastMode::Saturate",
        "pass {saturate} to take the nearest finite value";
    Rename: "give it another with Tensor::with_name", "give it another with {rename}";
    HandleNulls: "use DecodeOptions::drop_nulls or DecodeOptions::fill_null",
        "pass {drop-nulls}, or {fill-null} with a value";
    DropNulls: "leave such rows out with DecodeOptions::drop_nulls",
        "leave such rows out with {drop-nulls}";
    ChangeSomeColumns: "change only some with Changes::only, or choose Rows::One",
        "change only some with {only}, or pass {rows one}";
    FollowLinks: "allow that with OpenOptions::follow_links, if you trust the input",
        "pass {follow-links} if you trust the input";
    SignNothing: "read a public bucket with Remote::anonymous", "pass {anonymous} if the bucket is public";
    Dequantize: "read its values as f32 with DecodeOptions::dequantize", "pass {dequantize} for its values as f32";
    Unpack: "apply it with DecodeOptions::dequantize, or leave it out with Changes::drop_metadata",
        "pass {dequantize} to apply it, or {drop-metadata} to leave it out";
    DropMetadata: "leave the key out with Changes::drop_metadata", "leave the key out with {drop-metadata}";
    SliceByName: "slice by the axis's name, with Slice::named", "slice by an axis's name, as in {slice time=2:5}";
    JoinByName: "name the axis with Changes::axis", "name the axis, as in {axis time}";
    Fuse: "give the order with Changes::fuse, or with DecodeOptions::select",
        "give the order with {fuse}, or with {select}";
    IgnoreExtensions: "read its storage with DecodeOptions::ignore_extensions",
        "pass {ignore-extensions} to read its storage";
    SkipUnsupported: "leave it out with DecodeOptions::skip_unsupported",
        "pass {skip-unsupported} to leave it out";
    WaitLonger: "wait longer with Remote::read_timeout", "wait longer with {read-timeout}";
    TakeForAbsent: "use Remote::forbidden_is_absent if the server answers 403 for what is absent",
        "pass {absent-status 403} if the server answers so for what is absent";
    StateSchema: "give it to the options' `schema`", "give it with {schema}";
    StateInputRoot: "name its root table with DecodeOptions::root", "name its root table with {input-root}";
    StateRoot: "name the root table with EncodeOptions::root", "name the root table with {root}";
    StateSizePrefixed: "set the options' `size_prefixed` for messages in a row",
        "pass {size-prefixed} for messages in a row";
    Unstack: "make a message of each row with Changes::unstack", "pass {unstack} for a message for each row";
    SmallerBatches: "make them smaller with EncodeOptions::batch_bytes", "make them smaller with {batch-bytes}";
    Overwrite: "replace it with SaveOptions::overwrite", "pass {overwrite} to replace it";
}

impl Remedy {
    /// The advice in a front end's own terms, unless it needs an option that isn't there.
    #[doc(hidden)]
    pub fn spelled(self, spelling: Spelling) -> Option<String> {
        spell(self.advice().1, spelling)
    }
}

impl Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.advice().0)
    }
}

/// Replaces each `{name}` and `{name value}` of a template.
pub(crate) fn spell(template: &str, spelling: Spelling) -> Option<String> {
    let part = |(index, text): (usize, &str)| match text.split_once(' ') {
        _ if index % 2 == 0 => Some(text.to_owned()),
        Some((name, value)) => spelling(name, Some(value)),
        None => spelling(text, None),
    };
    template.split(['{', '}']).enumerate().map(part).collect()
}
