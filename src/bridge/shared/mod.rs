//! What several formats have in common. No format knows another.

#[cfg(feature = "arrow-60")]
pub(crate) mod columns;
pub(crate) mod ipc;
#[cfg(any(feature = "arrow-60", feature = "onnx", feature = "safetensors"))]
pub(crate) mod keys;
pub(crate) mod loss;
pub(crate) mod table;
pub(crate) mod wire;

/// flatc's output for `schema/tensor.fbs`.
#[allow(unsafe_code, warnings, clippy::all, clippy::pedantic, clippy::restriction)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/tensor_generated.rs"));
}
pub(crate) use generated::tensorwire as schema;

/// What [`Format`](crate::Format) knows of a format besides its verbs.
pub(crate) struct Spec {
    pub name: &'static str,
    pub extensions: &'static [&'static str],
    /// Whether the first bytes of an input show it to be of this format.
    pub has_signature: fn(&[u8]) -> bool,
    /// For a format whose tensors simply follow one another.
    pub parse_header: Option<wire::ParseHeader>,
}

/// Defines `decode` and `encode` by the module's `decode_all` and `encode_all`.
#[cfg(any(feature = "arrow-60", feature = "npy", feature = "onnx", feature = "safetensors"))]
macro_rules! single_tensor_verbs {
    () => {
        /// Decodes an input that holds exactly one tensor, with the default options.
        ///
        /// # Errors
        ///
        /// Those of [`decode_all`] and [`Tensors::single`].
        pub fn decode<'a>(input: impl Into<Storage<'a>>) -> Result<Tensor<'a>> {
            decode_all(input, &DecodeOptions::new()).single()
        }

        /// Encodes one tensor with the default options.
        ///
        /// # Errors
        ///
        /// Those of [`encode_all`].
        pub fn encode<'a>(tensor: &Tensor<'a>) -> Result<Frame<'a>> {
            encode_all(std::slice::from_ref(tensor), &EncodeOptions::new())
        }
    };
}
#[cfg(any(feature = "arrow-60", feature = "npy", feature = "onnx", feature = "safetensors"))]
pub(crate) use single_tensor_verbs;
