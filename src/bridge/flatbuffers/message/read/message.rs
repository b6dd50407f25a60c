//! One message that has been walked, and the tensors that are made from it.

use std::io::{BufWriter, Write};
use std::sync::Arc;

use super::walk::{Leaf, Place, Walk};
use crate::base::{
    DecodeOptions, ErrorKind, Quoted, Remedy, Result, Storage, Warnings, error, to_usize,
};
use crate::bridge::flatbuffer_message::OFFSET_LEN;
use crate::bridge::flatbuffer_message::path::Path;
use crate::bridge::flatbuffer_message::schema::Root;
use crate::bridge::flatbuffers::table::{TableReader, Vector};
use crate::codec::{Contents, Listing, Member, Reading, no_member};
use crate::dtype::DType;
use crate::lazy::{LazyTensor, Packed, Unpack, unpack_offsets};
use crate::store::{Budget, Region};
use crate::tensor::elements::{Elements, VariableElements};
use crate::tensor::{Entry, Tensor};

/// A table takes at least its own offset to its vtable, and the one that points at it.
const LEAST_TABLE_BYTES: u64 = 8;

/// The tensors of a message or of a run of them, and their number.
pub(super) type Batch<'a> = (Box<dyn Contents<'a> + 'a>, usize);

pub(super) struct Message<'a> {
    pub bytes: MessageBytes<'a>,
    pub leaves: Vec<Leaf>,
    pub warnings: Warnings,
    /// Whether the walk has entered more tables than the bytes have room for.
    shares_tables: bool,
}

/// What the leaves of a message point into.
pub(super) struct MessageBytes<'a>(TableReader<'a>);

impl<'a> Message<'a> {
    /// Walks a message that `region` starts with.
    #[inline]
    pub fn plain(region: Region<'a>, options: &DecodeOptions) -> Result<Self> {
        Self::walk(region, 0, options)
    }

    /// Walks a message that, with its size, is all of `region`.
    #[inline]
    pub fn size_prefixed(region: Region<'a>, options: &DecodeOptions) -> Result<Self> {
        let size = region.len().saturating_sub(OFFSET_LEN as u64);
        Self::walk(region, OFFSET_LEN as u64, options).map_err(|error| match error.kind() {
            ErrorKind::Truncated => {
                error!(Malformed, "an offset points past its {size} bytes").at_byte(0)
            }
            _ if error.offset().is_none() => error.at_byte(0),
            _ => error,
        })
    }

    #[inline]
    fn walk(region: Region<'a>, start: u64, options: &DecodeOptions) -> Result<Self> {
        let Root { model, table, identifier } = Root::of(&options.message, Remedy::StateInputRoot)?;
        let mut reader = TableReader::new(region, options.limits);
        // Whoever names the root knows what the message is, so it needs no identifier.
        if let Some(identifier) = identifier.filter(|_| options.message.root.is_none())
            && reader.number(start + OFFSET_LEN as u64, 4)?
                != u64::from(u32::from_le_bytes(identifier))
        {
            let shown = identifier.escape_ascii();
            let error = error!(Malformed, "the message lacks the schema's identifier {shown}");
            return Err(error
                .at_byte(start + OFFSET_LEN as u64)
                .with_remedy(Remedy::StateInputRoot));
        }
        let (mut leaves, mut warnings) = (Vec::with_capacity(8), Warnings::default());
        let mut walk = Walk {
            model,
            reader: &mut reader,
            leaves: &mut leaves,
            warnings: &mut warnings,
            visits: 0,
        };
        walk.root(table, start, &Path::Root)?;
        let shares_tables = walk.visits > reader.region().len() / LEAST_TABLE_BYTES;
        Ok(Self { bytes: MessageBytes(reader), leaves, warnings, shares_tables })
    }

    /// The end of the last thing that the message points at.
    pub fn end(&self) -> u64 {
        self.bytes.0.end().min(self.bytes.region().len())
    }

    pub fn members(&self) -> Vec<Member> {
        self.leaves.iter().map(|leaf| Member { name: leaf.name(), column: None }).collect()
    }

    /// The message's bytes, and those that its tensors take of them. Any number may share one vector.
    fn expansion(&self) -> (usize, usize) {
        // The limit on a header applies to each message by itself. Counting the walk here bounds a whole log of them.
        let walked = if self.shares_tables { self.bytes.0.header_len() } else { 0 };
        let taken = self.leaves.iter().map(Leaf::stored_len).fold(walked, usize::saturating_add);
        (to_usize(self.bytes.region().len()), taken)
    }

    /// Counts the message toward the limits of its input, and passes on its warnings.
    pub fn account(&self, reading: &mut Reading) -> Result<()> {
        reading.warnings.extend(self.warnings.as_slice());
        let (stored, taken) = self.expansion();
        reading.expansion.add(stored, taken)
    }

    /// The message lies at `start` in its input. `as_rows` gives each tensor a first axis of length 1.
    pub fn into_contents(
        self,
        start: u64,
        as_rows: bool,
        reading: &mut Reading,
    ) -> Result<impl Contents<'a> + use<'a>> {
        self.account(reading)?;
        let (members, mut bytes) = (self.members(), self.bytes);
        let mut leaves = Vec::from_iter(self.leaves.into_iter().map(Some));
        Ok(Listing::new(members, move |index, reading: &mut Reading| {
            let leaf = leaves.get_mut(index).and_then(Option::take).ok_or_else(no_member)?;
            let tensor = bytes.lazy(leaf, start, reading.budget)?;
            if as_rows { tensor.insert_axis(0) } else { Ok(tensor) }
        }))
    }

    #[inline]
    pub fn into_tensors(mut self, options: &DecodeOptions) -> Result<Vec<Tensor<'a>>> {
        let (stored, taken) = self.expansion();
        options.limits.check_expansion(stored, taken)?;
        options.limits.check_count(self.leaves.len())?;
        let mut tensors = Vec::with_capacity(self.leaves.len());
        for leaf in self.leaves {
            options.limits.check_layout(&leaf.entry.layout)?;
            tensors.push(self.bytes.load(leaf)?);
        }
        Ok(tensors)
    }
}

impl Leaf {
    pub fn name(&self) -> Option<Arc<str>> {
        self.entry.labels.as_ref()?.name.clone()
    }

    /// The bytes of the message or of the schema that its elements lie in.
    pub fn stored_len(&self) -> usize {
        match &self.place {
            Place::At(_) => self.entry.layout.span().min(self.entry.layout.byte_len()),
            Place::Default(bytes) if self.entry.dtype == DType::String => bytes.len(),
            Place::String(bytes) | Place::Packed(bytes) => to_usize(bytes.len),
            Place::Strings(all) => to_usize(all.iter().map(|one| one.len + 4).sum::<u64>()),
            Place::Default(_) | Place::Refused(_) => 0,
        }
    }
}

impl<'a> MessageBytes<'a> {
    pub fn region(&self) -> &Region<'a> {
        self.0.region()
    }

    /// A leaf's tensor in memory. Numbers and single strings are shared.
    #[inline]
    pub fn load(&mut self, leaf: Leaf) -> Result<Tensor<'a>> {
        let (dtype, span) = (leaf.entry.dtype, leaf.entry.layout.span());
        let bytes = match (&leaf.place, self.region().in_memory()) {
            (Place::At(start), Some(all)) => all.clone().slice(to_usize(*start), span)?,
            (Place::Default(bytes), _) if dtype != DType::String => bytes.clone().into(),
            _ => {
                let name = leaf.name().unwrap_or_default();
                let loaded = self.lazy(leaf, 0, Budget::Heap).and_then(|tensor| tensor.load());
                return loaded
                    .map_err(|error| error.in_member(format_args!("field {}", Quoted(&name))));
            }
        };
        Tensor::from_parts(leaf.entry, Elements::fixed(dtype, bytes)?)
    }

    /// A leaf's tensor, whose elements are not read yet. Only a vector of strings is read, and copied.
    fn lazy(
        &mut self,
        Leaf { entry, place }: Leaf,
        start: u64,
        budget: Budget,
    ) -> Result<LazyTensor<'a>> {
        let unpack_one: Unpack = |bytes, _, dtype, _| VariableElements::single(bytes, dtype);
        let slice = |bytes: Vector| self.0.region().slice(bytes.start, bytes.len);
        Ok(match place {
            Place::Refused(error) => return Err(error.shifted(start)),
            Place::At(first) => {
                let span = slice(Vector { start: first, len: entry.layout.span() as u64 })?;
                LazyTensor::stored(entry, span)?
            }
            Place::Default(bytes) if entry.dtype == DType::String => {
                packed(entry, Storage::from(bytes).into(), unpack_one, start)
            }
            Place::Default(bytes) => LazyTensor::stored(entry, Storage::from(bytes).into())?,
            Place::String(bytes) => packed(entry, slice(bytes)?, unpack_one, start + bytes.start),
            Place::Packed(bytes) => {
                packed(entry, slice(bytes)?, unpack_offsets, start + bytes.start)
            }
            Place::Strings(all) => packed(entry, self.pack(&all, budget)?, unpack_offsets, start),
        })
    }

    /// Copies strings that lie apart to one place: their offsets, and then their bytes.
    fn pack(&mut self, strings: &[Vector], budget: Budget) -> Result<Region<'static>> {
        let (mut out, mut end) = (BufWriter::new(budget.spool()), 0u64);
        for len in [0].into_iter().chain(strings.iter().map(|string| string.len)) {
            end += len;
            out.write_all(&end.to_le_bytes())?;
        }
        strings.iter().try_for_each(|string| self.0.copy(*string, &mut out))?;
        out.into_inner().map_err(std::io::Error::from)?.finish()
    }
}

fn packed(entry: Entry, region: Region<'_>, unpack: Unpack, offset: u64) -> LazyTensor<'_> {
    let layout = entry.layout.clone();
    LazyTensor::packed(entry, Packed { region, layout, unpack, media_tags: None, offset })
}
