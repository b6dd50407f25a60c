//! How MATLAB 7.3 stores its arrays in HDF5.

use super::attributes::Attributes;
use super::datatype::{Class, Datatype};
use super::{damaged, unsupported};
use crate::base::{Result, Storage, stated_shape};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::tensor::Entry;

/// The groups that cells and objects point into.
pub(super) const INNER_GROUPS: [&str; 2] = ["#refs#", "#subsystem#"];
const CLASS: &str = "MATLAB_class";
const CLASSES: [(DType, &str); 12] = [
    (DType::F64, "double"),
    (DType::F32, "single"),
    (DType::I8, "int8"),
    (DType::I16, "int16"),
    (DType::I32, "int32"),
    (DType::I64, "int64"),
    (DType::U8, "uint8"),
    (DType::U16, "uint16"),
    (DType::U32, "uint32"),
    (DType::U64, "uint64"),
    (DType::Bool, "logical"),
    (DType::U16, "char"),
];

/// The first 8 bytes tell it from the older versions.
pub(super) fn is_header(start: &[u8]) -> bool {
    start.starts_with(b"MATLAB 7")
}

pub(super) fn is_sparse(attributes: &Attributes) -> bool {
    attributes.values.contains_key("MATLAB_sparse")
}

/// Only the class of text stays, since nothing else shows that its numbers are UTF-16.
pub(super) fn remove_bookkeeping(attributes: &mut Attributes) {
    let is_text = attributes.is(CLASS, "char");
    attributes.remove_if(|key| {
        (key.starts_with("MATLAB_") && !(is_text && key == CLASS)) || key == "H5PATH"
    });
}

/// An array of MATLAB's.
#[derive(Clone, Copy)]
pub(super) struct Variable {
    dtype: DType,
    is_empty: bool,
}

impl Variable {
    /// The numbers of a string, a table or any other object are only a handle.
    pub fn of(attributes: &Attributes) -> Result<Option<Self>> {
        let Some(class) = attributes.get::<String>(CLASS) else { return Ok(None) };
        let dtype = DType::with_code(&class.as_str(), &CLASSES);
        let dtype = dtype.ok_or_else(|| unsupported(format_args!("MATLAB's class {class:.40}")))?;
        Ok(Some(Self {
            dtype,
            is_empty: attributes.get::<u64>("MATLAB_empty").is_some_and(|flag| flag != 0),
        }))
    }

    pub fn refine(self, datatype: &mut Datatype) {
        if self.dtype == DType::Bool && datatype.class == Class::Number(DType::U8) {
            datatype.class = Class::Number(DType::Bool);
        }
    }

    /// The array as MATLAB shows it. Its axes are stored in reverse, and an empty one stores its shape for elements.
    pub fn shown<'a>(self, stored: LazyTensor<'a>) -> Result<LazyTensor<'a>> {
        if !self.is_empty {
            return stored.transpose(&Vec::from_iter((0..stored.rank()).rev()));
        } else if stored.dtype() != DType::U64 || stored.len() > 32 {
            return Err(damaged("its shape"));
        }
        let entry =
            Entry::new(self.dtype, stated_shape(stored.load()?.to_vec::<u64>()?.into_iter())?)?;
        if entry.layout.element_count() > 0 {
            return Err(damaged("its shape"));
        }
        let empty = LazyTensor::stored(entry, Storage::from(Vec::new()).into())?;
        Ok(empty.with_name(stored.name().unwrap_or_default()))
    }
}
