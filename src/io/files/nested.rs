//! Python's nested dicts, for the format that can hold them.

use std::collections::BTreeMap;

use super::TensorWriter;
use crate::base::{Result, Storage, WarningKind, Warnings};
use crate::bridge::pytorch;
use crate::codec::{DroppedKeys, Globs, KeptRest};
use crate::io::Format;
use crate::lazy::LazyTensor;
use crate::ops::Changes;

#[doc(hidden)]
impl<'a> TensorWriter<'a> {
    /// The format that is written.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether [`write_nested`](Self::write_nested) keeps more than the arrays.
    pub fn keeps_nesting(&self) -> bool {
        self.format == Format::Pytorch
    }

    /// Writes a pickle in which each array stands as the persistent id `("storage", index, is_parameter, requires_grad)`.
    ///
    /// # Errors
    ///
    /// As for [`convert`](Self::convert).
    pub fn write_nested(
        &mut self,
        pickle: Vec<u8>,
        arrays: Vec<LazyTensor<'a>>,
        changes: &Changes,
    ) -> Result<()> {
        let (pickle, mut warnings) = (Storage::from(pickle).into(), Warnings::default());
        let (tensors, rest) = pytorch::named(pickle, arrays, self.options.limits, &mut warnings)?;
        if self.keeps_nesting() {
            let dropped_keys = DroppedKeys(Globs::new(&[])?).into();
            self.encoder.rests.push(KeptRest { rest, takes_all: true, dropped_keys });
            warnings.remove(WarningKind::ValueLeftOut);
        }
        self.sink.warnings.extend(warnings.as_slice());
        self.convert_tensors(tensors, &BTreeMap::new(), changes)
    }
}
