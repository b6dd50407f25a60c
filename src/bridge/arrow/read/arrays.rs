//! From the buffers of one column of one batch to some of its rows, as a validated array. Only the
//! bytes of those rows are read.

use std::ops::Range;

use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, NullBuffer};
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::{DataType, IntervalUnit};

use crate::base::{Error, Result, Storage, error, to_usize};
use crate::bridge::arrow::types::{self, Node};
use crate::bridge::arrow::{malformed, without_panic};
use crate::store::{Budget, Region};

const VIEW_BYTES: usize = 16;
/// A longer value lies in another buffer, whose number and offset the view has.
const MAX_INLINE_BYTES: u32 = 12;

/// A parent comes before its children.
pub(in crate::bridge::arrow) struct Arrays {
    pub nodes: Vec<Node<Region<'static>>>,
    pub is_big_endian: bool,
    pub budget: Budget,
    pub copying: Copying,
}

/// Which buffers are copied before they are checked, because their owner may change them.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "arrow-60-ffi"), allow(dead_code))]
pub(in crate::bridge::arrow) enum Copying {
    Nothing,
    /// Those that say where elements lie, and which are null.
    Structure,
    /// The elements too.
    All,
}

impl Arrays {
    pub fn len(&self) -> usize {
        self.nodes.first().map_or(0, |node| node.len)
    }

    /// The bytes of all the buffers that are not in memory.
    pub fn unread_bytes(&self) -> u64 {
        let buffers = self.nodes.iter().flat_map(|node| &node.buffers);
        buffers
            .filter(|buffer| buffer.in_memory().is_none())
            .map(Region::len)
            .fold(0, u64::saturating_add)
    }

    /// The bytes of the values, if they are all that the column has: no nulls, and no offsets.
    pub fn values(&self, mut data_type: &DataType) -> Option<Region<'static>> {
        let mut len = self.len();
        for node in &self.nodes {
            (node.validity.is_none() && node.len >= len).then_some(())?;
            let DataType::FixedSizeList(item, size) = data_type else {
                return node
                    .buffers
                    .first()?
                    .slice(0, len.checked_mul(types::width(data_type)?)?)
                    .ok();
            };
            (data_type, len) = (item.data_type(), len.checked_mul(*size as usize)?);
        }
        None
    }

    /// `dictionaries` has the values of each of the type's dictionaries.
    pub fn rows(
        &mut self,
        data_type: &DataType,
        rows: Range<usize>,
        dictionaries: Vec<ArrayData>,
    ) -> Result<ArrayData> {
        let (is_big_endian, budget, copying) = (self.is_big_endian, self.budget, self.copying);
        let (nodes, dictionaries) = (self.nodes.iter_mut(), dictionaries.into_iter());
        without_panic(|| {
            ArrayReader { nodes, dictionaries, is_big_endian, budget, copying }
                .array(data_type, Some(rows))
        })
    }
}

struct ArrayReader<'r> {
    nodes: std::slice::IterMut<'r, Node<Region<'static>>>,
    dictionaries: std::vec::IntoIter<ArrayData>,
    is_big_endian: bool,
    budget: Budget,
    copying: Copying,
}

/// What a buffer holds.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Structure,
    Elements,
}

fn too_short() -> Error {
    error!(Malformed, "an array or a buffer is shorter than its parent needs")
}

impl ArrayReader<'_> {
    /// These items of the next array, or else all of them.
    fn array(&mut self, data_type: &DataType, items: Option<Range<usize>>) -> Result<ArrayData> {
        use DataType::*;
        let node = self.nodes.next().ok_or_else(too_short)?;
        let items = items.unwrap_or(0..node.len);
        if items.end > node.len {
            return Err(too_short());
        }
        let nulls = node
            .validity
            .as_ref()
            .filter(|_| *data_type != Null)
            .map(|bits| self.bits(bits, &items));
        let builder = ArrayData::builder(data_type.clone())
            .len(items.len())
            .nulls(nulls.transpose()?.map(NullBuffer::new));
        let builder = match (data_type, node.buffers.as_mut_slice()) {
            (Null, _) => builder,
            (Boolean, [values]) => {
                let values = self.bits(values, &items)?;
                builder.offset(values.offset()).add_buffer(values.into_inner())
            }
            (Binary | List(_) | Map(..), buffers) => {
                self.with_offsets::<i32>(builder, data_type, buffers, &items)?
            }
            (LargeBinary | LargeList(_), buffers) => {
                self.with_offsets::<i64>(builder, data_type, buffers, &items)?
            }
            (BinaryView, [views, values @ ..]) => {
                let views = self.items(views, &items, VIEW_BYTES, swap_view, Role::Structure)?;
                let mut builder = builder.add_buffer(views);
                for buffer in values {
                    // Any view may point anywhere, so these are read whole, and only once. What a view shows
                    // is copied before it is checked, when it becomes an element.
                    *buffer = self.spooled(buffer)?.into();
                    builder = builder.add_buffer(buffer.load()?.into_bytes().into());
                }
                builder
            }
            (ListView(item) | LargeListView(item), [offsets, sizes]) => {
                let width = if matches!(data_type, ListView(_)) { 4 } else { 8 };
                builder
                    .add_buffer(self.positions(offsets, &items, width)?)
                    .add_buffer(self.positions(sizes, &items, width)?)
                    .add_child_data(self.array(item.data_type(), None)?)
            }
            (FixedSizeList(item, size), _) => {
                let [start, end] =
                    [items.start, items.end].map(|at| at.saturating_mul(*size as usize));
                builder.add_child_data(self.array(item.data_type(), Some(start..end))?)
            }
            (Struct(children), _) => {
                let children =
                    children.iter().map(|child| self.array(child.data_type(), Some(items.clone())));
                builder.child_data(children.collect::<Result<_>>()?)
            }
            (Union(children, _), [ids, offsets @ ..]) => {
                let mut builder =
                    builder.add_buffer(self.positions(ids, &items, size_of::<i8>())?);
                // A dense union's offsets may point anywhere in its children.
                let of_children = offsets.is_empty().then(|| items.clone());
                for offsets in offsets {
                    builder =
                        builder.add_buffer(self.positions(offsets, &items, size_of::<i32>())?);
                }
                let children = children
                    .iter()
                    .map(|(_, child)| self.array(child.data_type(), of_children.clone()));
                builder.child_data(children.collect::<Result<_>>()?)
            }
            (RunEndEncoded(ends, values), _) => builder
                .offset(items.start)
                .add_child_data(self.array(ends.data_type(), None)?)
                .add_child_data(self.array(values.data_type(), None)?),
            (Dictionary(keys, _), [indexes]) => {
                let values = self.dictionaries.next().ok_or_else(too_short)?;
                builder
                    .add_buffer(self.positions(
                        indexes,
                        &items,
                        types::width(keys).ok_or_else(too_short)?,
                    )?)
                    .add_child_data(values)
            }
            (_, [values]) => {
                let width = types::width(data_type).ok_or_else(too_short)?;
                builder.add_buffer(self.items(
                    values,
                    &items,
                    width,
                    swap_of(data_type),
                    Role::Elements,
                )?)
            }
            _ => return Err(too_short()),
        };
        builder.align_buffers(true).build().map_err(malformed)
    }

    /// Lists or strings, whose offsets then start at 0.
    fn with_offsets<O: ArrowNativeType>(
        &mut self,
        builder: ArrayDataBuilder,
        data_type: &DataType,
        buffers: &[Region<'static>],
        items: &Range<usize>,
    ) -> Result<ArrayDataBuilder> {
        let stored = buffers.first().ok_or_else(too_short)?;
        // An array without items may lack even its one offset.
        let mut offsets = match items.is_empty() {
            true => Buffer::from_slice_ref([O::default()]),
            false => self.positions(stored, &(items.start..items.end + 1), size_of::<O>())?,
        };
        if !offsets.as_ptr().cast::<O>().is_aligned() {
            offsets = Buffer::from_slice_ref(offsets.as_slice());
        }
        let all = offsets.typed_data::<O>();
        let ends = all
            .first()
            .and_then(|first| first.to_usize())
            .zip(all.last().and_then(|last| last.to_usize()));
        let (start, end) = ends.filter(|(start, end)| start <= end).ok_or_else(too_short)?;
        if start > 0 {
            offsets = all
                .iter()
                .map(|offset| O::usize_as(offset.as_usize().wrapping_sub(start)))
                .collect();
        }
        let builder = builder.add_buffer(offsets);
        if let Some(item) = types::children(data_type).first() {
            return Ok(builder.add_child_data(self.array(item.data_type(), Some(start..end))?));
        }
        let values = buffers.get(1).ok_or_else(too_short)?;
        Ok(builder.add_buffer(self.items(values, &(start..end), 1, |_| {}, Role::Elements)?))
    }

    /// Integers of this width that say where values lie: offsets, sizes, keys, a union's ids, or bytes of bits.
    fn positions(
        &self,
        buffer: &Region<'static>,
        items: &Range<usize>,
        width: usize,
    ) -> Result<Buffer> {
        self.items(buffer, items, width, <[u8]>::reverse, Role::Structure)
    }

    fn bits(&self, bits: &Region<'static>, items: &Range<usize>) -> Result<BooleanBuffer> {
        let bytes = self.positions(bits, &(items.start / 8..items.end.div_ceil(8)), 1)?;
        Ok(BooleanBuffer::new(bytes, items.start % 8, items.len()))
    }

    /// `swap` makes one big-endian item little-endian.
    fn items(
        &self,
        buffer: &Region<'static>,
        items: &Range<usize>,
        width: usize,
        swap: fn(&mut [u8]),
        role: Role,
    ) -> Result<Buffer> {
        let [start, len] = [items.start, items.len()].map(|count| count.saturating_mul(width));
        let region = buffer.slice(start, len).map_err(|_| too_short())?;
        let is_copied = self.copying == Copying::All
            || (self.copying == Copying::Structure && role == Role::Structure);
        let len = to_usize(region.len());
        let bytes = if self.is_big_endian && width > 1 {
            self.budget.filled(len, |bytes| {
                region.read_at(0, bytes).map(|()| bytes.chunks_exact_mut(width).for_each(swap))
            })?
        } else if is_copied {
            self.budget.filled(len, |bytes| region.read_at(0, bytes))?
        } else {
            region.hold()?
        };
        Ok(bytes.into_bytes().into())
    }

    /// A column may have any number of small buffers, so even those count against the budget.
    fn spooled(&self, buffer: &Region<'static>) -> Result<Storage<'static>> {
        match buffer.in_memory() {
            Some(storage) => Ok(storage.clone()),
            None => self.budget.filled(to_usize(buffer.len()), |bytes| buffer.read_at(0, bytes)),
        }
    }
}

/// What makes one big-endian value of a type little-endian. Some intervals are several integers in a row.
fn swap_of(data_type: &DataType) -> fn(&mut [u8]) {
    match data_type {
        DataType::FixedSizeBinary(_) => |_| {},
        DataType::Interval(IntervalUnit::DayTime | IntervalUnit::MonthDayNano) => |value| {
            let (two_i32, nanoseconds) = value.split_at_mut(8);
            two_i32.chunks_mut(4).for_each(<[u8]>::reverse);
            nanoseconds.reverse();
        },
        _ => <[u8]>::reverse,
    }
}

fn swap_view(view: &mut [u8]) {
    if let [len, _prefix, number, offset] = view.as_chunks_mut::<4>().0 {
        if u32::from_be_bytes(*len) > MAX_INLINE_BYTES {
            number.reverse();
            offset.reverse();
        }
        len.reverse();
    }
}

#[test]
fn each_integer_of_a_big_endian_interval_keeps_its_place() {
    let mut value = [&1i32.to_be_bytes()[..], &2i32.to_be_bytes(), &3i64.to_be_bytes()].concat();
    swap_of(&DataType::Interval(IntervalUnit::MonthDayNano))(&mut value);
    assert_eq!(value, [&1i32.to_le_bytes()[..], &2i32.to_le_bytes(), &3i64.to_le_bytes()].concat());
}
