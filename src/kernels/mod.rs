//! All the tuned code, and its `unsafe`.

#[cfg(any(feature = "onnx", feature = "pytorch", feature = "safetensors", feature = "tflite"))]
pub(crate) mod bits;
pub(crate) mod cast;
#[cfg(feature = "gguf")]
pub(crate) mod dequantize;
pub(crate) mod gather;
#[cfg(feature = "parquet")]
pub(crate) mod indexes;
pub(crate) mod measure;
pub(crate) mod number;
mod prefetch;

use multiversion::multiversion;

/// Runs plain loops with the widest vectors that the processor has. `work` must be inlined. VBMI
/// marks the processors that AVX-512 doesn't slow down.
#[cfg_attr(
    tensorwire_avx512,
    multiversion(targets("x86_64+avx512vbmi+avx512vl+avx512dq", "x86_64+avx2"))
)]
#[cfg_attr(not(tensorwire_avx512), multiversion(targets("x86_64+avx2")))]
fn vectorised<R, F: FnOnce() -> R>(work: F) -> R {
    work()
}
