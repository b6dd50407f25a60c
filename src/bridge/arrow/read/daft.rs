//! Daft's one extension type, whose metadata is Daft's own type as JSON.

use serde_json::Value;

use super::column_type::Kind;
use crate::bridge::arrow::extension::Extension;

pub(super) const NAME: &str = "daft.super_extension";

/// It gives `None` for the types that are no dense tensors, such as a sparse one or a file.
pub(super) fn dialect(json: &str) -> Option<(Kind, Extension)> {
    let metadata: Value = serde_json::from_str(json).ok()?;
    // Older versions store the type by itself.
    let (name, parameters) =
        metadata.get("datatype").unwrap_or(&metadata).as_object()?.iter().next()?;
    let size = |at: usize| usize::try_from(parameters.get(at)?.as_u64()?).ok();
    let shape = match name.as_str() {
        "Tensor" => return Some((Kind::VariableShape, Extension::default())),
        "Embedding" => vec![size(1)?],
        "FixedShapeTensor" => serde_json::from_value(parameters.get(1)?.clone()).ok()?,
        "FixedShapeImage" => {
            // A mode has a letter for each channel, and then any depth, as in RGB16.
            let channels =
                parameters.get(0)?.as_str()?.chars().take_while(char::is_ascii_alphabetic).count();
            vec![size(1)?, size(2)?, channels]
        }
        _ => return None,
    };
    Some((Kind::FixedShape, Extension { shape: Some(shape), ..Extension::default() }))
}
