//! From nested Arrow lists to their lengths and their elements.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, GenericListArray, GenericListViewArray, OffsetSizeTrait, make_array,
};
use arrow_data::transform::MutableArrayData;
use arrow_schema::DataType;

use crate::base::{Error, Limits, Remedy, Result, error, reserved_vec};
use crate::bridge::arrow::{malformed, types};

pub(in crate::bridge::arrow) fn in_row(error: Error, row: usize) -> Error {
    error.within(format_args!("row {row}"))
}

/// A way down through lists that have one length at each level.
pub(in crate::bridge::arrow) struct Descent {
    /// The length of the lists at each level. Where it is `None`, the first list of that level sets it.
    pub lens: Vec<Option<usize>>,
    /// Whether the input has stated the lengths, so that a list of another length is malformed, and not just ragged.
    pub is_stated: bool,
    /// Whether an element may be null. A list never may.
    pub takes_null_elements: bool,
    pub limits: Limits,
}

/// An error, and the position of the item that it is about.
type Fault = (Error, usize);

impl Descent {
    /// The elements of `rows`, the first of which is `first_row` of its column.
    pub fn leaf(&mut self, rows: &ArrayRef, first_row: usize) -> Result<ArrayRef> {
        let (mut array, mut items_a_row) = (Arc::clone(rows), 1usize);
        for level in 0..=self.lens.len() {
            let locate =
                |(error, item): Fault| in_row(error, first_row + item / items_a_row.max(1));
            if level < self.lens.len() || !self.takes_null_elements {
                refuse_nulls(&array).map_err(locate)?;
            }
            let Some(mut len) = self.lens.get(level).copied() else { break };
            array = self.values(&array, &mut len).map_err(locate)?;
            items_a_row = items_a_row.saturating_mul(len.unwrap_or(0));
            self.lens.splice(level..=level, [len]);
        }
        Ok(array)
    }

    /// Takes the lengths that are still unknown from the first lists that are not null. It refuses
    /// nothing, since the rows at fault may never be read.
    pub fn learn(&mut self, rows: &ArrayRef) {
        let mut pending = vec![(rows, 0, 0..rows.len())];
        while let Some((lists, level, mut items)) =
            pending.pop().filter(|_| self.lens.contains(&None))
        {
            let (Some((values, range_of)), Some(len)) =
                (list_parts(lists), self.lens.get_mut(level))
            else {
                continue;
            };
            if let Some(range) = items.find(|at| lists.is_valid(*at)).map(range_of) {
                len.get_or_insert(range.len());
                pending.extend([(lists, level, items), (values, level + 1, range)]);
            }
        }
    }

    /// Whether a list of each level has been seen, down to one that is empty.
    pub fn is_known(&self) -> bool {
        !self.lens.iter().take_while(|len| **len != Some(0)).any(Option::is_none)
    }

    /// A level that had no list has the length 0.
    pub fn shape(&self) -> Vec<usize> {
        self.lens.iter().map(|len| len.unwrap_or(0)).collect()
    }

    fn values(&self, lists: &ArrayRef, len: &mut Option<usize>) -> Result<ArrayRef, Fault> {
        match lists.data_type() {
            DataType::FixedSizeList(..) => {
                let lists = lists.as_fixed_size_list();
                let size = self.one_length([lists.value_length() as usize], len)?;
                Ok(lists.values().slice(0, lists.len() * size))
            }
            DataType::List(_) => self.of_lists(lists.as_list::<i32>(), len),
            DataType::LargeList(_) => self.of_lists(lists.as_list::<i64>(), len),
            DataType::ListView(_) => self.of_views(lists.as_list_view::<i32>(), len),
            DataType::LargeListView(_) => self.of_views(lists.as_list_view::<i64>(), len),
            other => Err((error!(Malformed, "{other} is no list"), 0)),
        }
    }

    fn of_lists<O: OffsetSizeTrait>(
        &self,
        lists: &GenericListArray<O>,
        len: &mut Option<usize>,
    ) -> Result<ArrayRef, Fault> {
        let len = self.one_length(lists.offsets().lengths(), len)?;
        let start = lists.value_offsets().first().map_or(0, |start| start.as_usize());
        Ok(lists.values().slice(start, lists.len() * len))
    }

    /// Views may lie in any order, and any number of them may show the same values.
    fn of_views<O: OffsetSizeTrait>(
        &self,
        lists: &GenericListViewArray<O>,
        len: &mut Option<usize>,
    ) -> Result<ArrayRef, Fault> {
        let len = self.one_length(lists.sizes().iter().map(|size| size.as_usize()), len)?;
        let starts = lists.offsets().iter().map(|start| start.as_usize());
        let first = starts.clone().next().filter(|_| len > 0).unwrap_or(0);
        if len == 0 || starts.clone().eq((first..).step_by(len).take(lists.len())) {
            return Ok(lists.values().slice(first, lists.len() * len));
        }
        self.gathered(lists.values(), starts, len).map_err(|error| (error, 0))
    }

    fn gathered(
        &self,
        values: &ArrayRef,
        starts: impl Iterator<Item = usize> + Clone,
        len: usize,
    ) -> Result<ArrayRef> {
        let mut bytes = 0usize;
        for start in starts.clone() {
            bytes = bytes.saturating_add(copied_bytes(&values.slice(start, len))?);
            self.limits.check_expansion(values.get_buffer_memory_size(), bytes)?;
        }
        // arrow-rs would abort if it got no memory.
        reserved_vec::<u8>(bytes)?;
        copy_of_runs(values, starts.map(|start| start..start + len))
    }

    /// The length that all these lists have, which must be `len` if that is known.
    pub fn one_length(
        &self,
        lengths: impl IntoIterator<Item = usize>,
        len: &mut Option<usize>,
    ) -> Result<usize, Fault> {
        let Some((item, own)) =
            lengths.into_iter().enumerate().find(|(_, own)| *own != *len.get_or_insert(*own))
        else {
            return Ok(len.unwrap_or(0));
        };
        let len = len.unwrap_or(0);
        let error = match self.is_stated {
            true => error!(Malformed, "a list has {own} items, where the stated shape has {len}"),
            false => error!(Unsupported, "the lists are ragged: {own} items after {len}")
                .with_remedy(Remedy::AllowRagged),
        };
        Err((error, item))
    }
}

/// A new array that has these items of an array, one run after another.
pub(in crate::bridge::arrow) fn copy_of_runs(
    array: &ArrayRef,
    runs: impl Iterator<Item = Range<usize>>,
) -> Result<ArrayRef> {
    let data = array.to_data();
    let mut copy = MutableArrayData::try_new(vec![&data], false, 0).map_err(malformed)?;
    for run in runs {
        copy.try_extend(0, run.start, run.end).map_err(malformed)?;
    }
    Ok(make_array(copy.freeze()))
}

/// At least the bytes that a copy of the array takes.
fn copied_bytes(array: &ArrayRef) -> Result<usize> {
    let is_view =
        |own: &DataType| matches!(own, DataType::ListView(_) | DataType::LargeListView(_));
    if types::any_type(array.data_type(), is_view) {
        return Err(error!(
            Unsupported,
            "list views within list views must lie in the order of their rows"
        ));
    }
    array.to_data().get_slice_memory_size().map_err(malformed)
}

pub(in crate::bridge::arrow) fn refuse_nulls(array: &dyn Array) -> Result<(), Fault> {
    let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    match nulls.and_then(|nulls| nulls.iter().position(|is_valid| !is_valid)) {
        Some(item) => Err((
            error!(Unsupported, "a tensor can't hold a null").with_remedy(Remedy::HandleNulls),
            item,
        )),
        None => Ok(()),
    }
}

/// Tells which values a list has, from its position.
pub(in crate::bridge::arrow) type RangeOf<'a> = Box<dyn Fn(usize) -> Range<usize> + 'a>;

/// The values of an array of lists, and which of them each list has.
pub(in crate::bridge::arrow) fn list_parts(lists: &ArrayRef) -> Option<(&ArrayRef, RangeOf<'_>)> {
    fn of_lists<O: OffsetSizeTrait>(lists: &GenericListArray<O>) -> (&ArrayRef, RangeOf<'_>) {
        let start = |at| lists.value_offsets().get(at).map_or(0, |offset: &O| offset.as_usize());
        (lists.values(), Box::new(move |at| start(at)..start(at + 1)))
    }
    fn of_views<O: OffsetSizeTrait>(lists: &GenericListViewArray<O>) -> (&ArrayRef, RangeOf<'_>) {
        let start = |at| lists.value_offset(at).as_usize();
        (lists.values(), Box::new(move |at| start(at)..start(at) + lists.value_size(at).as_usize()))
    }
    Some(match lists.data_type() {
        DataType::FixedSizeList(_, size) => {
            let size = *size as usize;
            (lists.as_fixed_size_list().values(), Box::new(move |at| at * size..(at + 1) * size))
        }
        DataType::List(_) => of_lists(lists.as_list::<i32>()),
        DataType::LargeList(_) => of_lists(lists.as_list::<i64>()),
        DataType::ListView(_) => of_views(lists.as_list_view::<i32>()),
        DataType::LargeListView(_) => of_views(lists.as_list_view::<i64>()),
        _ => return None,
    })
}
