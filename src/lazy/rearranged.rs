//! Row-major blocks of elements that lie in another order, in bounded memory.

use std::io::{BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;

use super::{BLOCK_BYTES, Cursor, filling, in_pieces};
use crate::base::{Layout, MediaTags, Result, Storage, index_of, memory_share, resize};
use crate::dtype::DType;
use crate::kernels::gather::{Offsets, Strided};
use crate::store::Spool;
use crate::tensor::Entry;
use crate::tensor::elements::{Elements, ElementsBuilder, Mark, VariableElements};

/// The most of a source to hold, so that its elements can be picked in any order.
pub(super) fn window_bytes() -> usize {
    memory_share(32).min(4 << 20)
}

/// `storage` is the layout's span.
pub(super) fn gathering<'s>(storage: Storage<'s>, layout: Layout) -> Box<dyn Cursor + 's> {
    filling(layout.width(), move |elements, buffer| {
        // A transposition reads longer runs the larger its block is.
        let most = elements.len().min(memory_share(8) / layout.width());
        let window = layout.window(elements.start, most, usize::MAX)?;
        resize(buffer, window.layout.byte_len())?;
        Strided::new(&storage.bytes()[window.start..], &window.layout).gather_on_threads(buffer)?;
        Ok(window.first)
    })
}

/// `flat` gives the elements of the entry's span. If they can't be taken in that order, a window at a
/// time, they are spooled first.
pub(super) fn rearranging<'s>(
    mut flat: Box<dyn Cursor + 's>,
    entry: &Entry,
) -> Result<Box<dyn Cursor + 's>> {
    let (layout, width) = (entry.layout.clone(), entry.layout.width());
    if entry.dtype.width().is_none() {
        let elements = spooled_variable(flat.as_mut(), 0..layout.span(), entry.dtype)?;
        return Ok(picking_variable(elements, layout, entry.dtype));
    }
    if !layout.goes_forward(window_bytes()) {
        return Ok(gathering(spooled_fixed(flat.as_mut(), &layout)?, layout));
    }
    let mut held = Vec::new();
    Ok(filling(width, move |elements, buffer| {
        let window = layout.window(elements.start, window_bytes() / width, window_bytes())?;
        let (start, span) = (window.start, window.layout.span());
        resize(&mut held, span)?;
        flat.copy(start / width..(start + span) / width, &mut held)?;
        resize(buffer, window.layout.byte_len())?;
        Strided::new(&held, &window.layout).gather(buffer);
        Ok(window.first)
    }))
}

/// `elements` are in a packing that reaches any of them at once.
fn picking_variable<'s>(
    elements: VariableElements<'s>,
    layout: Layout,
    dtype: DType,
) -> Box<dyn Cursor + 's> {
    in_pieces(1, move |wanted| {
        let mut builder = ElementsBuilder::new(dtype.is_media());
        for position in Offsets::from_position(&layout, wanted.start).take(wanted.len()) {
            let element = elements.iter_from(position, &mut Mark::default()).next();
            element.map_or(Ok(()), |element| builder.push(element))?;
            if builder.byte_len() >= BLOCK_BYTES {
                break;
            }
        }
        Ok((wanted.start, Elements::Variable(Arc::new(builder.finish()))))
    })
}

/// The layout's span of fixed-width elements, in a spool.
pub(super) fn spooled_fixed(flat: &mut dyn Cursor, layout: &Layout) -> Result<Storage<'static>> {
    let mut spool = Spool::default();
    flat.for_each(0..layout.span() / layout.width(), |block| Ok(spool.write_all(block.bytes())?))?;
    spool.into_storage()
}

/// These elements of variable length, in a spool.
pub(crate) fn spooled_variable(
    cursor: &mut dyn Cursor,
    elements: Range<usize>,
    dtype: DType,
) -> Result<VariableElements<'static>> {
    let (count, tags) = (elements.len(), dtype.is_media().then_some(MediaTags::Prefixed));
    let (mut offsets, mut values) =
        (BufWriter::new(Spool::default()), BufWriter::new(Spool::default()));
    let mut end = 0;
    offsets.write_all(&0u64.to_le_bytes())?;
    cursor.for_each(elements, |block| {
        block.elements().try_for_each(|element| {
            element.pack(tags, |bytes| values.write_all(bytes))?;
            end += element.packed_len(tags) as u64;
            Ok(offsets.write_all(&end.to_le_bytes())?)
        })
    })?;
    let [offsets, values] = [offsets, values].map(|writer| -> Result<_> {
        writer.into_inner().map_err(|error| error.into_error())?.into_storage()
    });
    VariableElements::from_offsets(offsets?, values?, count, dtype, |at| index_of(&[count], at))
}
