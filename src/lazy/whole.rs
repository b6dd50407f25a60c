//! All of a tensor's elements at once: in memory, in a spool, or as the body of an output.

use std::sync::Arc;

use super::backing::{Backing, Packed, Unpack, unpack_offsets};
use super::{Block, LazyTensor, rearranged, spooled_variable};
use crate::base::{EncodeOptions, MemoryOrder, Result};
use crate::store::Spool;
use crate::tensor::elements::{Elements, ElementsBuilder, VariableElements};
use crate::tensor::{Body, Entry, Outgoing, Part, Tensor};

impl<'a> LazyTensor<'a> {
    pub(super) fn load_unlocated(&self) -> Result<Tensor<'a>> {
        if let Some(tensor) = self.ready() {
            return Ok(tensor);
        }
        self.verify_if_partial()?;
        let is_dense = self.entry.layout.order() != MemoryOrder::Strided;
        if (is_dense || (self.dtype().width().is_some() && !self.has_gaps()))
            && let Some(elements) = self.backing.whole(self.dtype(), self.span())?
        {
            return Tensor::from_parts(self.entry.clone(), elements);
        }
        let (layout, source) = match is_dense {
            true => (self.entry.layout.clone(), self.flat()?),
            false => (self.entry.layout.gathered(), self.clone()),
        };
        self.check_size()?;
        let elements = if self.dtype().width().is_some() {
            let bytes =
                self.dtype().storage(layout.byte_len(), |out| source.copy(0..self.len(), out))?;
            Elements::fixed(self.dtype(), bytes)?
        } else {
            let mut builder = ElementsBuilder::new(self.dtype().is_media());
            let push =
                |block: &Block<'_>| block.elements().try_for_each(|element| builder.push(element));
            source.cursor()?.for_each(0..self.len(), push)?;
            Elements::Variable(Arc::new(builder.finish()))
        };
        Tensor::from_parts(Entry { layout, ..self.entry.clone() }, elements)
    }

    /// The same tensor, in a form in which any few of its elements are cheap to read.
    pub(crate) fn materialized(&self) -> Result<Self> {
        let (dtype, is_fixed) = (self.dtype(), self.dtype().width().is_some());
        if is_fixed && self.ready().is_some() {
            return Ok(self.clone());
        }
        let (layout, mut cursor) = match is_fixed && !self.has_gaps() {
            true => (self.layout().clone(), self.flat_cursor()?),
            false => (self.layout().gathered(), self.cursor()?),
        };
        let elements = match is_fixed {
            true => Elements::fixed(dtype, rearranged::spooled_fixed(cursor.as_mut(), &layout)?)?,
            false => Elements::Variable(Arc::new(spooled_variable(
                cursor.as_mut(),
                0..self.len(),
                dtype,
            )?)),
        };
        Ok(self.successor(Entry { layout, ..self.entry.clone() }, Backing::Ready(elements)))
    }

    /// The same tensor, with its elements in a spool of their own.
    pub(crate) fn spooled(&self) -> Result<LazyTensor<'static>> {
        let mut spool = Spool::default();
        let is_dense = self.layout().order() != MemoryOrder::Strided;
        let lazy = match self.body(is_dense, &EncodeOptions::without_limit())? {
            Body::Fixed(elements) => {
                elements.write_to(&mut spool)?;
                let entry = if is_dense { self.entry.clone() } else { self.entry.gathered() };
                LazyTensor::stored(entry, spool.finish()?)?
            }
            Body::Variable(elements) => {
                // The compact packing is in one piece, and keeps a dialect that was read.
                let media_tags = elements.compact_dialect();
                let unpack: Unpack = if media_tags.is_some() {
                    elements.to_lengths(media_tags).write_to(&mut spool)?;
                    |data, layout, dtype, tags| {
                        VariableElements::from_lengths(data, layout, dtype, tags)
                    }
                } else {
                    for part in elements.to_offsets() {
                        part.write_to(&mut spool)?;
                    }
                    unpack_offsets
                };
                let (region, layout) = (spool.finish()?, self.layout().gathered());
                let packed = Packed { region, layout, unpack, media_tags, offset: 0 };
                LazyTensor::packed(self.entry.gathered(), packed)
            }
        };
        Ok(lazy.with_origin(self.origin.clone()))
    }
}

impl<'a> Outgoing<'a> for LazyTensor<'a> {
    fn entry(&self) -> &Entry {
        &self.entry
    }

    fn body(&self, as_it_lies: bool, options: &EncodeOptions) -> Result<Body<'a>> {
        if let Some(tensor) = self.ready() {
            let options = EncodeOptions {
                resources: self.resources.or(&options.resources),
                limits: options.limits,
                ..EncodeOptions::new()
            };
            return tensor.body(as_it_lies, &options);
        }
        if self.dtype().width().is_none() {
            if let Backing::Packed(packed) = &self.backing
                && packed.layout.element_count() == self.len()
                && self.layout().order() == MemoryOrder::RowMajor
            {
                let elements =
                    packed.region.hold().and_then(|stored| packed.elements(stored, self.dtype()));
                let elements = elements.map_err(|error| self.locate(error))?;
                return Tensor::from_parts(self.entry.clone(), elements)?.body(as_it_lies, options);
            }
            let elements =
                rearranged::spooled_variable(self.cursor()?.as_mut(), 0..self.len(), self.dtype())?;
            return Ok(Body::Variable(Arc::new(elements)));
        }
        options.limits.check_expansion(self.layout().span(), self.layout().byte_len())?;
        self.check_size()?;
        let tensor = if as_it_lies { self.flat()? } else { self.clone() };
        let resources = self.resources.or(&options.resources);
        Ok(Body::Fixed(Part::deferred(self.layout().byte_len(), move |sink| {
            let (_entered, all) = (resources.enter(), 0..tensor.len());
            if sink.is_in_place() {
                return Ok(tensor.copy(all, sink.reserve(tensor.layout().byte_len())?)?);
            }
            Ok(tensor.for_each_run(all, &mut |bytes| Ok(sink.pass(bytes)?))?)
        })))
    }
}
