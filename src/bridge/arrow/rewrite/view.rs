//! An array as its writers see it: nulls, lists, fields and bytes, however those are laid out.

use std::collections::HashMap;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UnionArray, downcast_run_array};
use arrow_buffer::bit_iterator::BitSliceIterator;
use arrow_buffer::{Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use crate::base::{Error, Remedy, Result, error};
use crate::bridge::arrow::read::leaf::{ElementAt, element_at, fixed_values};
use crate::bridge::arrow::read::lists::{RangeOf, list_parts};
use crate::bridge::arrow::types;

pub(in crate::bridge::arrow) struct View<'a> {
    nulls: Option<NullBuffer>,
    pub items: Items<'a>,
}

pub(in crate::bridge::arrow) enum Items<'a> {
    /// Every item is null, and so fits any type.
    Nulls,
    Values(Values<'a>),
    /// What the lists or maps hold, and which of it each one has.
    Lists(Box<View<'a>>, RangeOf<'a>),
    Fields(Vec<View<'a>>),
    /// The members of a union, each with its id.
    Union(&'a UnionArray, Vec<(i8, View<'a>)>),
    /// The values of runs, and which of them each item has.
    Runs(Box<View<'a>>, Box<dyn Fn(usize) -> usize + 'a>),
}

impl<'a> View<'a> {
    pub fn new(array: &'a ArrayRef) -> Self {
        let fields =
            |columns: &'a [ArrayRef]| Items::Fields(columns.iter().map(Self::new).collect());
        let items = match (array.data_type(), list_parts(array)) {
            (_, Some((values, range_of))) => Items::Lists(Self::new(values).into(), range_of),
            (DataType::Null, _) => Items::Nulls,
            (DataType::Struct(_), _) => fields(array.as_struct().columns()),
            (DataType::Map(..), _) => {
                let maps = array.as_map();
                let entries = Self { nulls: None, items: fields(maps.entries().columns()) };
                let start = |at: usize| maps.value_offsets().get(at).map_or(0, |own| *own as usize);
                Items::Lists(entries.into(), Box::new(move |at| start(at)..start(at + 1)))
            }
            (DataType::Union(members, _), _) => {
                let union = array.as_union();
                Items::Union(
                    union,
                    members.iter().map(|(id, _)| (id, Self::new(union.child(id)))).collect(),
                )
            }
            _ => Self::runs_or_values(array.as_ref()),
        };
        let nulls = if let Items::Values(_) = items {
            array.logical_nulls()
        } else {
            array.nulls().cloned()
        };
        Self { nulls: nulls.filter(|nulls| nulls.null_count() > 0), items }
    }

    fn runs_or_values(array: &'a dyn Array) -> Items<'a> {
        downcast_run_array! {
            array => Items::Runs(Self::new(array.values()).into(), Box::new(|at| array.get_physical_index(at))),
            other => {
                let side_by_side = types::width(other).map(|width| (fixed_values(array, width), width));
                Items::Values(Values { array, at: element_at(array), side_by_side })
            }
        }
    }

    /// Cuts the items into runs that are all valid or all null, and tells `visit` which.
    pub fn for_each_run(
        &self,
        items: Range<usize>,
        mut visit: impl FnMut(Range<usize>, bool) -> Result<()>,
    ) -> Result<()> {
        let mut visit = |run: Range<usize>, is_valid| {
            if run.is_empty() { Ok(()) } else { visit(run, is_valid) }
        };
        let Some(nulls) = &self.nulls else {
            return visit(items, !matches!(self.items, Items::Nulls));
        };
        let mut done = items.start;
        for (start, end) in
            BitSliceIterator::new(nulls.validity(), nulls.offset() + items.start, items.len())
        {
            visit(done..items.start + start, false)?;
            done = items.start + end;
            visit(items.start + start..done, true)?;
        }
        visit(done..items.end, false)
    }
}

/// The bytes of each item. A bool is one byte.
pub(in crate::bridge::arrow) struct Values<'a> {
    array: &'a dyn Array,
    at: ElementAt<'a>,
    side_by_side: Option<(Buffer, usize)>,
}

impl Values<'_> {
    pub fn len(&self) -> usize {
        self.array.len()
    }

    /// One item, if it can be of this type.
    pub fn get(&self, at: usize, data_type: &DataType) -> Result<&[u8]> {
        let value = (self.at)(at);
        if data_type.is_string() && simdutf8::basic::from_utf8(value).is_err() {
            return Err(error!(Malformed, "a string is not UTF-8"));
        }
        if types::width(data_type).is_none_or(|width| width == value.len()) {
            Ok(value)
        } else {
            Err(misfit())
        }
    }

    /// The bytes of these items, if they lie side by side at this width.
    pub fn run(&self, items: &Range<usize>, width: usize) -> Option<&[u8]> {
        let (bytes, _) = self.side_by_side.as_ref().filter(|(_, own)| *own == width)?;
        bytes.get(items.start * width..items.end * width)
    }
}

pub(in crate::bridge::arrow) fn misfit() -> Error {
    error!(Unsupported, "a row doesn't fit the type that the column has in the table's first part")
}

/// Distinct values, numbered as they came.
#[derive(Default)]
pub(in crate::bridge::arrow) struct Dictionary {
    keys: HashMap<Box<[u8]>, u32>,
    pub byte_len: usize,
    /// The categories that were added last.
    categories: Option<ArrayData>,
    /// Whether the order of the categories is their rank, and so must stay.
    pub is_ordered: bool,
}

impl Dictionary {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn find(&self, value: &[u8]) -> Option<u32> {
        self.keys.get(value).copied()
    }

    pub fn add(&mut self, value: &[u8]) -> u32 {
        self.find(value).unwrap_or_else(|| {
            let key = self.keys.len() as u32;
            self.keys.insert(value.into(), key);
            self.byte_len += size_of::<u32>() + value.len();
            key
        })
    }

    /// Adds the categories of an array that has a dictionary, in their order, which may be their rank. It tells whether
    /// the array has one.
    pub fn add_categories(
        &mut self,
        values: &Values<'_>,
        data_type: &DataType,
        check_len: impl Fn(usize) -> Result<()>,
    ) -> Result<bool> {
        let categories = match values.array.as_any_dictionary_opt() {
            Some(array) => array.values(),
            None if self.is_ordered => {
                let why = "its categories are ordered, and a filled value or a part without categories has no rank among them";
                return Err(error!(Unsupported, "{why}").with_remedy(Remedy::Select));
            }
            None => return Ok(false),
        };
        let data = categories.to_data();
        if self.categories.as_ref().is_some_and(|last| last.ptr_eq(&data)) {
            return Ok(true);
        }
        let (view, mut next_key) = (View::new(categories), 0);
        let is_valid = |at: &usize| view.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*at));
        if let Items::Values(values) = &view.items {
            for at in (0..values.len()).filter(is_valid) {
                let known = self.len() as u32;
                let key = self.add(values.get(at, data_type)?);
                // A new category has a rank only if it follows the last of those that are known.
                let has_rank = if key == known { key == next_key } else { key >= next_key };
                if self.is_ordered && !has_rank {
                    let why = "its parts differ in the order of their categories, or leave it open";
                    return Err(error!(Unsupported, "{why}"));
                }
                next_key = key + 1;
                check_len(self.byte_len)?;
            }
        }
        self.categories = Some(data);
        Ok(true)
    }

    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        let mut all = Vec::from_iter(&self.keys);
        all.sort_unstable_by_key(|(_, key)| **key);
        all.into_iter().map(|(value, _)| &**value)
    }
}
