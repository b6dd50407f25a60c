//! From the views that a pickle describes to lazy tensors.

use std::collections::HashMap;
use std::sync::Arc;

use super::nesting::{NESTING, Nesting};
use super::pickle::Pickle;
use super::storages::{Bytes, Storages};
use super::view::{Tensorlike, View};
use super::walk::{self, Found};
use super::{NAMING, distributed, numpy};
use crate::base::{Limits, Result, Warnings, error};
use crate::bridge::array_data::numbers;
use crate::bridge::mapped::mapped;
use crate::bridge::packed;
use crate::bridge::shards::Naming;
use crate::bridge::shards::index::{self, ShardFile};
use crate::codec::{Container, Input, Listing, Member, Reading, Untaken, no_member};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::tensor::{Entry, Metadata};

pub(super) fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    if let Some(place) = index::place_of(&input, NAMING) {
        let checkpoint = index::open::<Saved<'static>>(input, place, reading)?;
        return Ok(Container { shares_metadata: false, ..checkpoint });
    }
    if let Some(place) = input.location.clone().filter(|file| file.name() == distributed::INDEX) {
        return distributed::open(input, &place, reading);
    }
    let limits = reading.options.limits;
    let mut saved = Saved::new(input, "", limits)?;
    let (members, is_nested) = (saved.members(&mut reading.warnings), !saved.is_flat());
    let pickle = saved.pickle.stored.clone().into_owned()?;
    let rest = Nesting::of_one(pickle, is_nested, saved.warnings.clone(), limits).into_rest();
    let listing = Listing::new(members, move |index, reading| saved.open(index, reading));
    Ok(Container {
        unread: is_nested.then_some(NESTING),
        rest: Some(rest),
        ..Container::new(listing)
    })
}

/// What one call of `torch.save` wrote.
pub(super) struct Saved<'a> {
    pub pickle: Pickle<'a>,
    tensors: Vec<Found>,
    elements: StorageElements<'a>,
    warnings: Warnings,
}

impl<'a> Saved<'a> {
    /// The names of its tensors start with `path`.
    pub fn new(input: Input<'a>, path: &str, limits: Limits) -> Result<Self> {
        let mut warnings = Warnings::default();
        let (pickle, storages) = Storages::read(input, limits, &mut warnings)?;
        let tensors = walk::tensors(&pickle, path, limits, &mut warnings)?;
        let untaken = Untaken::of(&storages.file);
        let elements = StorageElements { storages, opened: HashMap::new(), untaken };
        Ok(Self { pickle, tensors, elements, warnings })
    }

    /// Whether it is one tensor, or a dict from names to tensors.
    fn is_flat(&self) -> bool {
        let pickle = &self.pickle;
        let is_tensor = |id| Tensorlike::of(pickle, id).is_some();
        let is_named_tensor =
            |&[key, value]: &[_; 2]| pickle.text(key).is_some() && is_tensor(value);
        is_tensor(pickle.root)
            || pickle
                .entries(pickle.root)
                .is_some_and(|entries| entries.iter().all(is_named_tensor))
    }

    pub fn members(&self, warnings: &mut Warnings) -> Vec<Member> {
        warnings.extend(self.warnings.as_slice());
        self.tensors.iter().map(|found| Member::tensor(Some(&found.name))).collect()
    }

    pub fn open(&mut self, index: usize, reading: &mut Reading) -> Result<LazyTensor<'a>> {
        let Found { name, id, name_fault } = self.tensors.get(index).ok_or_else(no_member)?;
        if let Some(fault) = name_fault {
            return Err(error!(Unsupported, "{fault}"));
        }
        let tensor = match Tensorlike::of(&self.pickle, *id) {
            Some(Tensorlike::NumpyArray(array)) => {
                numpy::tensor(&self.pickle, array, &mut self.elements.untaken, reading)?
            }
            _ => {
                let view = View::of(&self.pickle, *id)?;
                with_true_values(self.elements.of(&view, reading)?, &view, reading)?
            }
        };
        Ok(tensor.with_name(name))
    }
}

/// The elements in a file's storages.
struct StorageElements<'a> {
    storages: Storages<'a>,
    /// Each storage as one flat tensor, by its key and dtype. The number counts its inflated bytes that no view has used
    /// yet. Views that use more than those repeat elements, which counts as an expansion.
    opened: HashMap<(String, DType), (LazyTensor<'a>, usize)>,
    untaken: Untaken,
}

impl<'a> StorageElements<'a> {
    /// The view's elements as they are stored.
    fn of(&mut self, view: &View<'_>, reading: &Reading) -> Result<LazyTensor<'a>> {
        let bytes = self.storages.get(&view.storage)?;
        let (len, end) = (bytes.len(), view.offset.saturating_add(view.layout.span()));
        if end > len {
            return Err(error!(Malformed, "it takes {end} bytes of a storage that has {len}"));
        }
        let dtype = if view.dtype == DType::F4E2M1 { DType::U8 } else { view.dtype };
        let key = (view.storage.key.to_owned(), dtype);
        if !self.opened.contains_key(&key) {
            let all = Entry::new(dtype, [len / view.layout.width()][..].into())?;
            let (all, inflated) = match bytes {
                Bytes::Stored(region) => (numbers(all, region, self.storages.is_big_endian)?, 0),
                Bytes::Deflated(member, [stored, _]) => {
                    self.untaken.take(stored, len, reading)?;
                    (numbers(all, member, self.storages.is_big_endian)?, len)
                }
            };
            self.opened.insert(key.clone(), (all.for_many_views(), inflated));
        }
        let (all, inflated) = self.opened.get_mut(&key).ok_or_else(no_member)?;
        let taken = view.layout.span().min(view.layout.byte_len());
        self.untaken.take(taken.saturating_sub(*inflated), 0, reading)?;
        *inflated = inflated.saturating_sub(taken);
        Ok(all.viewed(Entry { dtype, layout: view.layout.clone(), labels: None }, view.offset))
    }
}

/// Applies the view's signs, and unpacks pairs of elements.
fn with_true_values<'a>(
    mut tensor: LazyTensor<'a>,
    view: &View<'_>,
    reading: &Reading,
) -> Result<LazyTensor<'a>> {
    if view.is_negated || view.is_conjugated {
        reading.expansion.add(view.layout.span(), view.layout.byte_len())?;
        tensor = with_signs(tensor, view)?;
    }
    if view.dtype == DType::F4E2M1 {
        reading.expansion.add(view.layout.span(), view.layout.byte_len())?;
        let (last, others) = tensor.shape().split_last().unwrap_or((&1, &[]));
        let shape = others.iter().copied().chain([last.saturating_mul(2)]).collect();
        tensor = packed::unpacked(Entry::new(view.dtype, shape)?, tensor, reading)?;
    }
    Ok(tensor)
}

fn with_signs<'a>(tensor: LazyTensor<'a>, view: &View<'_>) -> Result<LazyTensor<'a>> {
    let (dtype, width) = (view.dtype, view.layout.width());
    if width == 1 || !(dtype.is_float() || dtype.is_complex()) {
        return Err(error!(Unsupported, "it is a negated or conjugated view of {dtype}"));
    }
    // A number's sign is the top bit of its last byte.
    let flips = match dtype.is_complex() {
        true => {
            [(width / 2 - 1, view.is_negated), (width - 1, view.is_negated != view.is_conjugated)]
        }
        false => [(width - 1, view.is_negated), (0, false)],
    };
    Ok(mapped(Entry::new(dtype, tensor.shape().into())?, tensor, [1, 1], move |_, stored, out| {
        out.copy_from_slice(stored);
        for (byte, _) in flips.into_iter().filter(|(_, flips)| *flips) {
            out.iter_mut().skip(byte).step_by(width).for_each(|byte| *byte ^= 0x80);
        }
    }))
}

impl ShardFile for Saved<'static> {
    const NAMING: Naming = NAMING;

    fn read(input: Input<'static>, limits: Limits) -> Result<Self> {
        Self::new(input, "", limits)
    }

    fn stored_names(&self) -> impl Iterator<Item = &str> {
        self.tensors.iter().map(|found| found.name.as_str())
    }

    fn start(&mut self, _: Option<Arc<Metadata>>, warnings: &mut Warnings) -> Vec<Member> {
        self.members(warnings)
    }

    fn tensor(&mut self, index: usize, reading: &mut Reading) -> Result<LazyTensor<'static>> {
        self.open(index, reading)
    }
}
