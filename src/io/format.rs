//! The list of formats, for choosing one at run time.

use std::fmt;
use std::str::FromStr;

use crate::base::{DecodeOptions, EncodeOptions, Error, Result, Storage, error, find_named};
use crate::bridge;
use crate::codec::{Count, Spec, Tensors, encode_to_frame};
use crate::dtype::DType;
use crate::tensor::{Frame, Tensor};

macro_rules! formats {
    ($($variant:ident $module:ident $($feature:literal $extensions:literal)?;)*) => {
        /// Each format that needs a feature, with that feature and its extensions. Its `Spec` may not
        /// be compiled.
        const OPTIONAL: &[(&str, &str, &str)] = &[$($((stringify!($module), $feature, $extensions),)?)*];

        /// A format that is chosen at run time. It has the [same verbs](crate::bridge) as the
        /// format's module, and displays as and parses from the name that the command uses.
        ///
        /// ```
        /// use tensorwire::Format;
        ///
        /// let (from, to): (Format, Format) = ("compact".parse()?, "arrow-tensor".parse()?);
        /// let output = to.encode(&from.decode(&[7, 1, 2, 10, 20])?)?.to_vec()?;
        /// assert_eq!(Format::from_signature(&output), Some(to));
        /// # Ok::<(), tensorwire::Error>(())
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Format {
            $(
                $(#[cfg(feature = $feature)])?
                #[doc = concat!("See [`bridge::", stringify!($module), "`].")]
                $variant,
            )*
        }

        impl Format {
            /// The formats of the enabled features. Later releases may have more.
            pub const ALL: &'static [Self] = &[$($(#[cfg(feature = $feature)])? Self::$variant,)*];

            /// Decodes an input that holds exactly one tensor, with the default options.
            ///
            /// # Errors
            ///
            /// Those of [decoding](crate::bridge#errors) and of [`Tensors::single`].
            pub fn decode<'a>(self, input: impl Into<Storage<'a>>) -> Result<Tensor<'a>> {
                match self {
                    $($(#[cfg(feature = $feature)])? Self::$variant => bridge::$module::decode(input),)*
                }
            }

            /// Decodes the tensors of an input.
            ///
            /// # Errors
            ///
            /// The iterator gives those of [decoding](crate::bridge#errors).
            pub fn decode_all<'a>(
                self,
                input: impl Into<Storage<'a>>,
                options: &DecodeOptions,
            ) -> Tensors<'a> {
                Tensors::decode(self.spec(), input.into(), options)
            }

            /// Encodes one tensor with the default options.
            ///
            /// # Errors
            ///
            /// Those of [encoding](crate::bridge#errors).
            pub fn encode<'a>(self, tensor: &Tensor<'a>) -> Result<Frame<'a>> {
                match self {
                    $($(#[cfg(feature = $feature)])? Self::$variant => bridge::$module::encode(tensor),)*
                }
            }

            /// Encodes tensors as one output.
            ///
            /// # Errors
            ///
            /// Those of [encoding](crate::bridge#errors).
            pub fn encode_all<'a>(
                self,
                tensors: &[Tensor<'a>],
                options: &EncodeOptions,
            ) -> Result<Frame<'a>> {
                encode_to_frame(self.spec(), tensors, options)
            }

            pub(crate) fn spec(self) -> &'static Spec {
                match self {
                    $($(#[cfg(feature = $feature)])? Self::$variant => &bridge::$module::SPEC,)*
                }
            }
        }
    };
}

formats! {
    Compact compact;
    ArrowTensor arrow_tensor;
    Flatbuffer flatbuffer;
    ArrowStream arrow_stream "arrow-60-core" "arrows";
    ArrowFile arrow_file "arrow-60-core" "arrow feather";
    Onnx onnx "onnx" "pb";
    Npy npy "npy" "npy";
    Safetensors safetensors "safetensors" "safetensors";
    FlatbufferBundle flatbuffer_bundle;
    Json json "json" "json jsonl";
    Parquet parquet "parquet" "parquet";
    Npz npz "npz" "npz";
    OnnxModel onnx_model "onnx" "onnx";
    Kserve kserve "kserve" "";
    Pytorch pytorch "pytorch" "pt pth ckpt";
    Gguf gguf "gguf" "gguf";
    Tflite tflite "tflite" "tflite";
    Executorch executorch "executorch" "ptd";
    Zarr zarr "zarr" "zarr";
    Fvecs fvecs "vecs" "fvecs";
    Ivecs ivecs "vecs" "ivecs";
    Bvecs bvecs "vecs" "bvecs";
    Raw raw "raw" "raw";
    FlatbufferMessage flatbuffer_message;
    Hdf5 hdf5 "hdf5" "h5 hdf5 nc mat keras";
    Png png "png" "png";
}

impl Format {
    /// The format's name, such as `arrow-tensor`.
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    /// The extensions of its files, without a dot, the usual one first.
    pub fn extensions(self) -> &'static [&'static str] {
        self.spec().extensions
    }

    /// The media type that HTTP gives it, such as `application/x-npy`.
    pub fn media_type(self) -> &'static str {
        self.spec().media_type
    }

    /// Whether it can be written, as all but `onnx-model`, `gguf`, `tflite` and `hdf5` can.
    pub fn is_writable(self) -> bool {
        self.spec().holds.tensors != Count::None
    }

    /// Whether it is a folder, as `zarr` is. It is then opened and saved by its path, and is never bytes.
    pub fn is_folder(self) -> bool {
        self.spec().folder.is_some()
    }

    /// Whether it has a place for elements of this dtype.
    pub fn holds(self, dtype: DType) -> bool {
        (self.spec().holds.dtype)(dtype)
    }

    /// Whether tensors simply follow one another, so that a [`stream`](crate::stream) can carry them.
    pub fn is_streamable(self) -> bool {
        self.spec().parse_header.is_some()
    }

    /// The format of files with this extension, which has no dot and may be in any letter case.
    pub fn from_extension(extension: &str) -> Option<Self> {
        let has_it = |known: &&str| known.eq_ignore_ascii_case(extension);
        Self::ALL.iter().copied().find(|format| format.extensions().iter().any(has_it))
    }

    /// The format that an input's first bytes show. Only npy, GGUF, HDF5, PNG and the three Arrow IPC forms have a
    /// signature; for what the known writers make, 128 bytes are enough.
    pub fn from_signature(start: &[u8]) -> Option<Self> {
        Self::ALL.iter().copied().find(|format| (format.spec().has_signature)(start))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        find_named("format", name, Self::ALL, Self::name)
            .map_err(|error| lacks_feature(name).unwrap_or(error))
    }
}

/// The error for the name or the extension of a format that this build lacks, if it is one.
pub(super) fn lacks_feature(name_or_extension: &str) -> Option<Error> {
    let text = name_or_extension.trim().to_ascii_lowercase();
    OPTIONAL.iter().find_map(|(module, feature, extensions)| {
        let name = module.replace('_', "-");
        let is_meant = name == text || extensions.split_whitespace().any(|known| known == text);
        let is_built = Format::ALL.iter().any(|format| format.name() == name);
        (is_meant && !is_built).then(|| {
            error!(Unsupported, "the format {name} needs tensorwire's feature `{feature}`")
        })
    })
}

#[cfg(all(test, feature = "cli"))]
#[test]
fn optional_formats_list_their_own_extensions() {
    for (module, _, extensions) in OPTIONAL {
        let format: Format = module.replace('_', "-").parse().unwrap();
        assert_eq!(format.extensions().join(" "), *extensions);
    }
}
