//! From any arrays to the buffers of one column of one batch, in the layout of the output's type.

use std::io::{BufWriter, Write};
use std::ops::Range;

use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::{DataType, Field, UnionMode};

use crate::base::{Error, Remedy, Result, Storage, error, push, reserve};
use crate::bridge::arrow::rewrite::{Dictionary, Items, Meter, View, misfit};
use crate::bridge::arrow::types;
use crate::store::{Budget, Spool};

const MAX_INLINE_BYTES: usize = 12;

/// One array without its children.
pub(in crate::bridge::arrow) struct Built {
    pub len: usize,
    pub nulls: usize,
    pub has_views: bool,
    pub buffers: Vec<Storage<'static>>,
}

pub(super) struct Builder<'b> {
    data_type: &'b DataType,
    is_nullable: bool,
    dictionary: Option<&'b Dictionary>,
    children: Vec<Self>,
    validity: BooleanBufferBuilder,
    /// Fixed-width values, keys, the bytes of strings, or a union's ids.
    values: BufWriter<Spool>,
    values_len: usize,
    bools: BooleanBufferBuilder,
    /// Where each list, string or run ends, or where each item of a dense union lies.
    offsets: Vec<i64>,
    views: Vec<u8>,
}

impl<'b> Builder<'b> {
    /// It takes a dictionary for each one of the type, in order.
    pub fn new(
        field: &'b Field,
        dictionaries: &mut dyn Iterator<Item = &'b Dictionary>,
        budget: Budget,
    ) -> Self {
        let data_type = field.data_type();
        let dictionary =
            matches!(data_type, DataType::Dictionary(..)).then(|| dictionaries.next()).flatten();
        let children = types::children(data_type).into_iter();
        Self {
            data_type,
            is_nullable: field.is_nullable(),
            dictionary,
            children: children.map(|child| Self::new(child, dictionaries, budget)).collect(),
            validity: BooleanBufferBuilder::new(0),
            values: BufWriter::new(budget.spool()),
            values_len: 0,
            bools: BooleanBufferBuilder::new(0),
            offsets: Vec::new(),
            views: Vec::new(),
        }
    }

    fn len(&self) -> usize {
        self.validity.len()
    }

    pub fn add(
        &mut self,
        view: &View<'_>,
        items: Range<usize>,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        view.for_each_run(items, |run, is_valid| match is_valid {
            true => self.add_valid(&view.items, run, meter),
            false => self.add_blanks(run.len(), false, meter),
        })
    }

    fn add_valid(
        &mut self,
        items: &Items<'_>,
        run: Range<usize>,
        meter: &mut Meter<'_>,
    ) -> Result<()> {
        let data_type = self.data_type;
        match (items, data_type, self.children.as_mut_slice()) {
            (Items::Values(values), DataType::Dictionary(keys, value_type), _) => {
                for at in run.clone() {
                    let key =
                        self.dictionary.and_then(|all| all.find(values.get(at, value_type).ok()?));
                    let key = u64::from(key.ok_or_else(misfit)?).to_le_bytes();
                    self.put(key.split_at(types::width(keys).unwrap_or(0)).0, meter)?;
                }
            }
            (Items::Values(values), _, []) => {
                match types::width(data_type).and_then(|width| values.run(&run, width)) {
                    Some(bytes) => self.put(bytes, meter)?,
                    None => {
                        return run
                            .into_iter()
                            .try_for_each(|at| self.add_value(values.get(at, data_type)?, meter));
                    }
                }
            }
            (Items::Fields(views), DataType::Struct(_), children)
                if views.len() == children.len() =>
            {
                children
                    .iter_mut()
                    .zip(views)
                    .try_for_each(|(child, view)| child.add(view, run.clone(), meter))?;
            }
            (Items::Lists(view, range_of), _, [child])
                if !matches!(data_type, DataType::Struct(_)) =>
            {
                // Lists that follow one another are added together.
                let mut pending = 0..0;
                for range in run.clone().map(range_of) {
                    meter.add(1)?;
                    if range.start != pending.end {
                        child.add(view, pending.clone(), meter)?;
                        pending.start = range.start;
                    }
                    pending.end = range.end;
                    match data_type {
                        DataType::FixedSizeList(_, size) if *size as usize == range.len() => {}
                        DataType::FixedSizeList(..) => return Err(misfit()),
                        _ => push(&mut self.offsets, (child.len() + pending.len()) as i64)?,
                    }
                }
                child.add(view, pending, meter)?;
            }
            (Items::Union(union, members), DataType::Union(_, mode), _) => {
                for at in run.clone() {
                    let id = union.type_id(at);
                    self.put(&id.to_le_bytes(), meter)?;
                    for (child, (own, view)) in self.children.iter_mut().zip(members) {
                        if *mode == UnionMode::Sparse {
                            child.add(view, at..at + 1, meter)?;
                        } else if *own == id {
                            push(&mut self.offsets, child.len() as i64)?;
                            let item = union.value_offset(at);
                            child.add(view, item..item + 1, meter)?;
                        }
                    }
                }
            }
            (Items::Runs(view, value_of), DataType::RunEndEncoded(..), [_, values]) => {
                let mut last = None;
                for (at, end) in run.clone().zip(self.validity.len() as i64 + 1..) {
                    meter.add(1)?;
                    let value = value_of(at);
                    if last.replace(value) == Some(value) {
                        self.offsets.pop();
                    } else {
                        values.add(view, value..value + 1, meter)?;
                    }
                    push(&mut self.offsets, end)?;
                }
            }
            _ => return Err(misfit()),
        }
        self.validity.append_n(run.len(), true);
        Ok(())
    }

    /// Adds a bool, a number or a string.
    pub fn add_value(&mut self, value: &[u8], meter: &mut Meter<'_>) -> Result<()> {
        self.validity.append(true);
        self.put_value(value, meter)
    }

    fn put_value(&mut self, value: &[u8], meter: &mut Meter<'_>) -> Result<()> {
        use DataType::*;
        match self.data_type {
            Boolean => {
                self.bools.append(value.first().is_some_and(|byte| *byte != 0));
                meter.add(1)
            }
            Utf8 | Binary | LargeUtf8 | LargeBinary => {
                meter.add(size_of::<i32>())?;
                push(&mut self.offsets, (self.values_len + value.len()) as i64)?;
                self.put(value, meter)
            }
            Utf8View | BinaryView => {
                let (len, start) = (to_i32(value.len() as i64)?, to_i32(self.values_len as i64)?);
                let (mut view, is_inline) = ([0; 16], value.len() <= MAX_INLINE_BYTES);
                let mut room = view.as_mut_slice();
                room.write_all(&len.to_le_bytes())?;
                if is_inline {
                    room.write_all(value)?;
                } else {
                    room.write_all(&[value.split_at(4).0, &[0; 4], &start.to_le_bytes()].concat())?;
                    self.put(value, meter)?;
                }
                meter.add(view.len()).and_then(|()| reserve(&mut self.views, view.len()))?;
                Ok(self.views.write_all(&view)?)
            }
            _ => self.put(value, meter),
        }
    }

    fn put(&mut self, bytes: &[u8], meter: &mut Meter<'_>) -> Result<()> {
        meter.add(bytes.len())?;
        self.values_len += bytes.len();
        Ok(self.values.write_all(bytes)?)
    }

    /// Adds nulls. With `is_valid` it adds zeros and empty lists, which fill the room under a parent's nulls in a field that
    /// allows none.
    fn add_blanks(&mut self, count: usize, is_valid: bool, meter: &mut Meter<'_>) -> Result<()> {
        use DataType::*;
        meter.add(count)?;
        let mut under = |child: &mut Self, count| {
            let must_be_valid =
                !child.is_nullable && child.dictionary.is_none_or(|all| all.len() > 0);
            child.add_blanks(count, must_be_valid, meter)
        };
        match (self.data_type, self.children.as_mut_slice()) {
            (Null, _) => {}
            (FixedSizeList(_, size), [child]) => {
                under(child, count.saturating_mul(*size as usize))?
            }
            (Struct(_), children) => {
                children.iter_mut().try_for_each(|child| under(child, count))?
            }
            (RunEndEncoded(..), [_, values]) if count > 0 => {
                under(values, 1)?;
                push(&mut self.offsets, (self.validity.len() + count) as i64)?;
            }
            (Union(members, mode), children) => {
                let first_len = children.first().map_or(0, Self::len);
                let padded = if *mode == UnionMode::Dense { 1 } else { children.len() };
                children.iter_mut().take(padded).try_for_each(|child| under(child, count))?;
                for at in first_len..first_len + count {
                    self.put(&members.iter().next().map_or(0, |(id, _)| id).to_le_bytes(), meter)?;
                    push(&mut self.offsets, at as i64)?;
                }
            }
            (_, [child]) => {
                (0..count).try_for_each(|_| push(&mut self.offsets, child.len() as i64))?
            }
            (Dictionary(leaf, _), _) => self.put_zeros(count, leaf, meter)?,
            (leaf, _) => self.put_zeros(count, leaf, meter)?,
        }
        self.validity.append_n(count, is_valid);
        Ok(())
    }

    fn put_zeros(&mut self, count: usize, leaf: &DataType, meter: &mut Meter<'_>) -> Result<()> {
        static ZEROS: [u8; 4096] = [0; 4096];
        let Some(width) = types::width(leaf) else {
            return (0..count).try_for_each(|_| self.put_value(&[], meter));
        };
        let len = count.saturating_mul(width);
        (0..len)
            .step_by(ZEROS.len())
            .try_for_each(|done| self.put(ZEROS.split_at(ZEROS.len().min(len - done)).0, meter))
    }

    /// Adds this array to `all`, and then its children.
    pub fn finish(mut self, all: &mut Vec<Built>) -> Result<()> {
        use DataType::*;
        let (len, validity) = (self.len(), self.validity.finish());
        let nulls = len - validity.count_set_bits();
        let bits = |bits: arrow_buffer::BooleanBuffer| {
            Storage::from(bytes::Bytes::from(bits.into_inner()))
        };
        let validity = if nulls > 0 { bits(validity) } else { Vec::new().into() };
        let values = self.values.into_inner().map_err(std::io::Error::from)?.into_storage()?;
        let is_large =
            matches!(self.data_type, LargeList(_) | LargeListView(_) | LargeUtf8 | LargeBinary);
        let (width, ends) = (if is_large { 8 } else { 4 }, self.offsets.iter().copied());
        let starts = || [0].into_iter().chain(ends.clone());
        let mut children = self.children.into_iter();

        let buffers = match self.data_type {
            Null | RunEndEncoded(..) => Vec::new(),
            Boolean => vec![validity, bits(self.bools.finish())],
            Utf8 | Binary | LargeUtf8 | LargeBinary => {
                vec![validity, integers(starts(), width)?, values]
            }
            Utf8View | BinaryView => vec![validity, self.views.into(), values],
            List(_) | LargeList(_) | Map(..) => vec![validity, integers(starts(), width)?],
            ListView(_) | LargeListView(_) => {
                let sizes = starts().zip(ends.clone()).map(|(start, end)| end - start);
                vec![validity, integers(starts().take(len), width)?, integers(sizes, width)?]
            }
            FixedSizeList(..) | Struct(_) => vec![validity],
            Union(_, UnionMode::Sparse) => vec![values],
            Union(_, UnionMode::Dense) => vec![values, integers(ends.clone(), width)?],
            _ => vec![validity, values],
        };
        let nulls = match self.data_type {
            Null => len,
            Union(..) | RunEndEncoded(..) => 0,
            _ => nulls,
        };
        let has_views = matches!(self.data_type, Utf8View | BinaryView);
        all.push(Built { len, nulls, has_views, buffers });
        if let RunEndEncoded(run_ends, _) = self.data_type {
            let width = types::width(run_ends.data_type()).unwrap_or(0);
            let buffers = vec![Vec::new().into(), integers(ends, width)?];
            all.push(Built { len: self.offsets.len(), nulls: 0, has_views: false, buffers });
            children.next();
        }
        children.try_for_each(|child| child.finish(all))
    }
}

fn too_large() -> Error {
    error!(LimitExceeded, "a batch is too large for the offsets of its type")
        .with_remedy(Remedy::SmallerBatches)
}

fn to_i32(offset: i64) -> Result<i32> {
    offset.try_into().map_err(|_| too_large())
}

/// Signed integers of this many bytes.
fn integers(values: impl Iterator<Item = i64>, width: usize) -> Result<Storage<'static>> {
    let mut bytes = Vec::new();
    for value in values {
        if value >> (8 * width - 1) != 0 {
            return Err(too_large());
        }
        reserve(&mut bytes, width)?;
        bytes.extend_from_slice(value.to_le_bytes().split_at(width).0);
    }
    Ok(bytes.into())
}
