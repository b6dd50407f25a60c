//! numpy's `U` and `S` cells: UTF-32 or bytes, padded with NULs to one width.

use std::sync::Arc;

use crate::base::error::{Result, error};
use crate::base::layout::Layout;
use crate::base::limits::Limits;
use crate::base::storage::{Storage, reserved_vec};
use crate::dtype::DType;
use crate::kernels::gather::Offsets;
use crate::tensor::Tensor;
use crate::tensor::cells::{RawCell, VariableCells};
use crate::tensor::frame::Part;

/// `data` has `width` bytes for each cell, in the order of `stored`.
pub(super) fn unpad(
    data: &[u8],
    width: usize,
    dtype: DType,
    stored: Layout,
    limits: &Limits,
) -> Result<Tensor<'static>> {
    let layout = Layout::row_major(stored.shape().into(), 1)?;
    if width == 0 {
        limits.check_expansion(0, layout.cells().saturating_mul(size_of::<i64>()))?;
    }
    let (mut offsets, mut values) = (reserved_vec(layout.cells() + 1)?, Vec::new());
    offsets.push(0);
    for (position, place) in Offsets::of(&stored).enumerate() {
        let padded = data.get(place * width..(place + 1) * width).unwrap_or_default();
        let used = padded.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        if dtype == DType::Binary {
            values.extend(padded.iter().take(used));
        } else {
            for unit in padded.as_chunks().0.iter().take(used.div_ceil(size_of::<char>())) {
                let code = u32::from_le_bytes(*unit);
                let character = char::from_u32(code).ok_or_else(|| {
                    error!(Malformed, "{code:#x} is no Unicode character")
                        .at_cell(layout.index_of(position))
                })?;
                values.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        offsets.push(values.len() as i64);
    }
    let cells = VariableCells::from_offsets(
        Storage::from_elements(offsets),
        values.into(),
        &layout,
        dtype,
    )?;
    Tensor::variable(dtype, layout, cells)
}

/// The length of the longest cell, in characters or bytes, and all cells padded to it.
pub(super) fn pad<'a>(
    cells: &Arc<VariableCells<'a>>,
    tensor: &Tensor<'_>,
    limits: &Limits,
) -> Result<(usize, Part<'a>)> {
    if let Some(position) = cells.iter().position(|cell| cell.data.ends_with(&[0])) {
        let error = error!(WouldLoseData, "npy can't hold a cell that ends with a NUL");
        return Err(error.at_cell(tensor.layout().index_of(position)));
    }
    let is_text = tensor.dtype() == DType::String;
    let (longest, unit) = match is_text {
        true => (cells.strings()?.iter().map(|text| text.chars().count()).max(), size_of::<char>()),
        false => (cells.iter().map(|cell| cell.data.len()).max(), 1),
    };
    // numpy has no width of 0.
    let size = longest.unwrap_or(0).max(1);
    let len = tensor.len().saturating_mul(size).saturating_mul(unit);
    limits.check_expansion(cells.content_len().saturating_mul(unit), len)?;

    let cells = Arc::clone(cells);
    let padded = Part::deferred(len, move |sink| {
        let mut padded = Vec::new();
        for RawCell { data, .. } in cells.iter() {
            padded.clear();
            match is_text {
                true => padded.extend(
                    String::from_utf8_lossy(data).chars().flat_map(|c| u32::from(c).to_le_bytes()),
                ),
                false => padded.extend_from_slice(data),
            }
            padded.resize(size * unit, 0);
            sink.put(&padded)?;
        }
        Ok(())
    });
    Ok((size, padded))
}
