//! From the views that a pickle describes to lazy tensors.

use std::sync::Arc;

use super::pickle::{Id, Pickle};
use super::storages::{Bytes, Storages};
use super::view::View;
use super::{NAMING, walk};
use crate::base::{Limits, Result, Warnings, error, to_usize};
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
    let mut saved = Saved::new(input, reading.options.limits)?;
    let members = saved.members(&mut reading.warnings);
    Ok(Container::new(Listing::new(members, move |index, reading| saved.open(index, reading))))
}

/// What one call of `torch.save` wrote.
struct Saved<'a> {
    pickle: Pickle,
    storages: Storages<'a>,
    tensors: Vec<(String, Id)>,
    warnings: Warnings,
    untaken: Untaken,
}

impl<'a> Saved<'a> {
    fn new(input: Input<'a>, limits: Limits) -> Result<Self> {
        let ((pickle, storages), mut warnings) =
            (Storages::read(input, limits)?, Warnings::default());
        let tensors = walk::tensors(&pickle, limits, &mut warnings)?;
        Ok(Self { pickle, untaken: Untaken::of(&storages.file), storages, tensors, warnings })
    }

    fn members(&self, warnings: &mut Warnings) -> Vec<Member> {
        warnings.extend(self.warnings.as_slice());
        self.tensors.iter().map(|(name, _)| Member::tensor(Some(name))).collect()
    }

    fn open(&mut self, index: usize, reading: &mut Reading) -> Result<LazyTensor<'a>> {
        let (name, id) = self.tensors.get(index).ok_or_else(no_member)?;
        let view = View::of(&self.pickle, *id)?;
        let (bytes, end) =
            (self.storages.get(view.storage.key)?, view.offset.saturating_add(view.layout.span()));
        let len = match &bytes {
            Bytes::Stored(region) => to_usize(region.len()),
            Bytes::Deflated(_, [_, len]) => *len,
        };
        if end > len {
            return Err(error!(Malformed, "it takes {end} bytes of a storage that has {len}"));
        }
        let dtype = if view.dtype == DType::F4E2M1 { DType::U8 } else { view.dtype };
        let all = Entry::new(dtype, [len / view.layout.width()][..].into())?;
        let storage = match bytes {
            Bytes::Stored(region) => {
                self.untaken.take(view.layout.span().min(view.layout.byte_len()), 0, reading)?;
                numbers(all, region, self.storages.is_big_endian)?
            }
            // Each view inflates the storage from its start.
            Bytes::Deflated(member, [stored, _]) => {
                self.untaken.take(stored, len, reading)?;
                numbers(all, member, self.storages.is_big_endian)?
            }
        };
        let entry = Entry { dtype, layout: view.layout.clone(), labels: None };
        let mut tensor = storage.viewed(entry, view.offset);
        if view.is_negated || view.is_conjugated {
            reading.expansion.add(view.layout.span(), view.layout.byte_len())?;
            tensor = with_signs(tensor, &view)?;
        }
        if view.dtype == DType::F4E2M1 {
            reading.expansion.add(view.layout.span(), view.layout.byte_len())?;
            let (last, others) = tensor.shape().split_last().unwrap_or((&1, &[]));
            let shape = others.iter().copied().chain([last.saturating_mul(2)]).collect();
            tensor = packed::unpacked(Entry::new(view.dtype, shape)?, tensor, reading)?;
        }
        Ok(tensor.with_name(name))
    }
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
        Self::new(input, limits)
    }

    fn stored_names(&self) -> impl Iterator<Item = &str> {
        self.tensors.iter().map(|(name, _)| name.as_str())
    }

    fn start(&mut self, _: Option<Arc<Metadata>>, warnings: &mut Warnings) -> Vec<Member> {
        self.members(warnings)
    }

    fn tensor(&mut self, index: usize, reading: &mut Reading) -> Result<LazyTensor<'static>> {
        self.open(index, reading)
    }
}
