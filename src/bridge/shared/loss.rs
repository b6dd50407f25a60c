//! Refusals and notices for what a format has no place for.

use crate::base::error::{Error, Remedy, Result, error};
use crate::base::notice::Notice;
use crate::dtype::DType;
use crate::tensor::Tensor;
use crate::tensor::frame::Frame;

#[cold]
pub(crate) fn no_such_dtype(format: &str, dtype: DType) -> Error {
    let error = error!(WouldLoseData, "{format} has no dtype {dtype}");
    if dtype.is_real() {
        return error.with_remedy(Remedy::Cast);
    }
    error!(WouldLoseData, "{}; arrow-tensor, flatbuffer and Arrow columns have every dtype", error)
}

#[inline]
pub(crate) fn refuse_dim_names(format: &str, tensor: &Tensor<'_>) -> Result<()> {
    if tensor.has_dim_names() {
        let error = error!(WouldLoseData, "{format} has no place for dimension names");
        return Err(error.with_remedy(Remedy::DropDimNames));
    }
    Ok(())
}

#[inline]
pub(crate) fn note_labels_left_out(tensor: &Tensor<'_>, frame: &mut Frame<'_>) {
    if tensor.name().is_some() {
        frame.note(Notice::NameLeftOut);
    }
    if !tensor.metadata().is_empty() {
        frame.note(Notice::MetadataLeftOut);
    }
}

/// Encodes the only tensor, for a format that holds exactly one.
#[cfg(any(feature = "npy", feature = "onnx"))]
pub(crate) fn encode_only<'a>(
    format: &str,
    tensors: &[Tensor<'a>],
    encode: impl FnOnce(&Tensor<'a>) -> Result<Frame<'a>>,
) -> Result<Frame<'a>> {
    match tensors {
        [tensor] => encode(tensor).map_err(|error| error.in_tensor(0, tensor.name())),
        [] => Err(error!(InvalidArgument, "{format} holds one tensor, and there is none")),
        _ => Err(error!(WouldLoseData, "{format} holds one tensor, not {}", tensors.len())
            .with_remedy(Remedy::Select)),
    }
}
