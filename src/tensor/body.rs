//! A tensor on its way into a format.

use std::sync::Arc;

use super::elements::VariableElements;
use super::{Entry, Part};
use crate::base::{EncodeOptions, Layout, MemoryOrder, Resources, Result, Storage};
use crate::kernels::gather::Strided;

/// A tensor to write, whether its elements are in memory or not.
pub(crate) trait Outgoing<'a> {
    fn entry(&self) -> &Entry;

    /// Fixed-width elements come in row-major order, or else as they lie, which must be without gaps.
    fn body(&self, as_it_lies: bool, options: &EncodeOptions) -> Result<Body<'a>>;
}

pub(crate) enum Body<'a> {
    Fixed(Part<'a>),
    Variable(Arc<VariableElements<'a>>),
}

/// The elements of `storage`, which is the layout's span, in row-major order: shared if they lie so.
#[inline]
pub(crate) fn row_major<'a>(
    storage: &Storage<'a>,
    layout: &Layout,
    options: &EncodeOptions,
) -> Result<Part<'a>> {
    if layout.order() == MemoryOrder::RowMajor {
        return Ok(Part::Ready(storage.clone()));
    }
    options.limits.check_expansion(layout.span(), layout.byte_len())?;
    Ok(gathered(storage.clone(), layout.clone(), options.resources.clone()))
}

fn gathered(storage: Storage<'_>, layout: Layout, resources: Resources) -> Part<'_> {
    Part::deferred(layout.byte_len(), move |sink| {
        let _entered = resources.enter();
        for block in Strided::new(storage.bytes(), &layout).blocks(sink.capacity()) {
            block.gather_on_threads(sink.reserve(block.byte_len())?)?;
        }
        Ok(())
    })
}
