//! What can be done with a tensor, whatever its dtype and wherever it came from.
//!
//! Each operation is written once, for a [`LazyTensor`]. A [`Tensor`] has it by becoming lazy,
//! which is free, and loading the result.

mod cast;
mod cast_marks;
mod changes;
mod compare;
mod construct;
#[cfg(feature = "digest")]
mod digest;
mod inspect;
mod join;
mod mismatch;
mod name_or_number;
mod ownership;
mod pairs;
pub(crate) mod pass;
mod raw;
mod reduction;
mod renames;
mod row_change;
mod runs;
mod scope;
mod slice;
mod stats;
mod values;
mod view;

pub use changes::Changes;
pub use compare::{DiffOptions, Difference};
pub use inspect::Inspection;
pub use join::Join;
pub(crate) use join::Joiner;
pub use name_or_number::NameOrNumber;
pub use pairs::diff_all;
pub use reduction::Reduction;
pub(crate) use row_change::RowChange;
pub(crate) use scope::Scope;
pub(crate) use slice::Cut;
pub use slice::Slice;
pub use stats::Stats;
pub use values::{Histogram, Landmark, Summary, Values};

pub use crate::base::{MemoryOrder, interruptible};
use crate::lazy::LazyTensor;
use crate::tensor::Tensor;

impl<'a> Tensor<'a> {
    /// The same tensor as a [`LazyTensor`], which is free. Operations on that are only planned, so
    /// a chain of them makes no copy between its steps.
    pub fn lazy(&self) -> LazyTensor<'a> {
        self.clone().into()
    }
}
