//! From a verified table to a description. The verifier checks structure; sizes are checked here.

use std::ops::Range;

use flatbuffers::{ForwardsUOffset, InvalidFlatbuffer, Vector, VerifierOptions};

use super::{ArrowType, NATIVE, arrow_type};
use crate::base::{Error, Layout, MemoryOrder, Result, error, stated_shape};
use crate::bridge::flatbuffers::arrow_type::type_name;
use crate::bridge::flatbuffers::schema;
use crate::bridge::repeated::refuse_repeated;
use crate::codec::Member;
use crate::codec::wire::{Description, Refused};
use crate::dtype::DType;
use crate::lazy::{offsets_len, unpack_offsets};
use crate::tensor::{Entry, Labels};

type KeyValues<'h> = Vector<'h, ForwardsUOffset<schema::KeyValue<'h>>>;

/// Many fields of a FlatBuffer may point at one long string. This bounds their sum by the header's
/// own size, with room for the shared vtables that honest writers use.
#[inline]
pub(crate) fn verifier_options(header_len: usize) -> VerifierOptions {
    let max_apparent_size = header_len.saturating_mul(8).saturating_add(1 << 16);
    VerifierOptions { max_apparent_size, max_tables: usize::MAX, ..VerifierOptions::default() }
}

/// The error for a FlatBuffer that starts at byte `start` and that the verifier refused.
#[cold]
pub(crate) fn invalid(cause: &InvalidFlatbuffer, start: impl TryInto<u64>) -> Error {
    let cause = cause.to_string();
    let cause = cause.lines().next().unwrap_or_default().trim_end_matches('.');
    error!(Malformed, "the header is not a valid FlatBuffer: {cause}").at_byte(start)
}

/// The part of the body that the table gives to its elements.
#[inline]
pub(crate) fn data_range(table: schema::Tensor<'_>) -> Result<Range<usize>> {
    checked_range(table.data().offset(), table.data().length())
}

#[inline]
pub(super) fn checked_range(offset: i64, length: i64) -> Result<Range<usize>> {
    let range = usize::try_from(offset).ok().zip(usize::try_from(length).ok());
    let range = range.and_then(|(start, len)| Some(start..start.checked_add(len)?));
    range.ok_or_else(|| {
        error!(Malformed, "the data has the offset {offset} and the length {length}")
    })
}

/// Describes a tensor whose body follows its table. The table's own metadata wins over the
/// envelope's.
#[inline]
pub(crate) fn describe_head(
    table: schema::Tensor<'_>,
    envelope_metadata: Option<KeyValues<'_>>,
    counted_len: usize,
) -> Result<Description, Box<Refused>> {
    let refused =
        |error: Error| Box::new(Refused { member: member(table), error: error.skippable() });
    if table.cells().is_some() {
        return Err(refused(error!(
            Unsupported,
            "the table has `cells`, which only a bundle or your own table may; here its body follows it"
        )));
    }
    let vtable = table._tab.vtable();
    let known = usize::from(schema::Tensor::VT_CELLS) / 2 - 1;
    if (known..vtable.num_fields()).any(|index| vtable.get_field(index) != 0) {
        return Err(refused(unknown_field()));
    }
    describe(table, envelope_metadata, counted_len).map_err(refused)
}

/// The error for a table that has a field from a later schema than ours.
#[cold]
pub(crate) fn unknown_field() -> Error {
    error!(Unsupported, "its table has an unknown field, which may change its values")
}

fn entries<'h>(entries: Option<KeyValues<'h>>) -> impl Iterator<Item = (&'h str, &'h str)> {
    entries
        .into_iter()
        .flatten()
        .map(|entry| (entry.key().unwrap_or(""), entry.value().unwrap_or("")))
}

fn member(table: schema::Tensor<'_>) -> Member {
    Member::tensor(table.extension().and_then(|extension| extension.name()))
}

#[inline(always)]
fn describe(
    table: schema::Tensor<'_>,
    envelope_metadata: Option<KeyValues<'_>>,
    counted_len: usize,
) -> Result<Description> {
    let extension = table.extension();
    let dtype = dtype_of(arrow_type_of(table), extension.and_then(|extension| extension.dtype()))?;
    let stated = Stated { dtype, data: data_range(table)?, counted_len, is_carried: false };
    let mut labels = Labels::default();
    let sizes = table.shape().iter().map(|dim| {
        labels.dim_names.push(dim.name().unwrap_or_default());
        dim.size()
    });
    let strides = table.strides().unwrap_or_default();
    let layout = stated.layout(sizes, strides.iter().map(|stride| stride.bytes()))?;

    if extension.is_some() || envelope_metadata.is_some() {
        labels.set_name(extension.and_then(|extension| extension.name()));
        let own_metadata = extension.and_then(|extension| extension.metadata());
        for metadata in [envelope_metadata, own_metadata] {
            refuse_repeated(entries(metadata).map(|(key, _)| key))?;
        }
        labels.set_metadata(entries(envelope_metadata).chain(entries(own_metadata)));
    }

    stated.describe(layout, labels)
}

/// What a table says of its elements.
pub(super) struct Stated {
    pub dtype: DType,
    pub data: Range<usize>,
    pub counted_len: usize,
    /// Whether the elements are in `cells`, where nothing pads them.
    pub is_carried: bool,
}

impl Stated {
    #[inline(always)]
    pub fn layout(
        &self,
        sizes: impl ExactSizeIterator<Item = i64>,
        strides: impl DoubleEndedIterator<Item = i64> + ExactSizeIterator + Clone,
    ) -> Result<Layout> {
        let dtype = self.dtype;
        let layout = Layout::row_major(stated_shape(sizes)?, dtype.width().unwrap_or(1))?;
        if strides.len() == 0 {
            return Ok(layout);
        } else if dtype.width().is_none() {
            return Err(error!(Malformed, "{dtype} elements can't have strides"));
        } else if let Some(axis) = strides.clone().position(|stride| stride < 0) {
            return Err(error!(Malformed, "the stride is negative").at_axis(axis));
        }
        layout.with_strides(strides.map(|stride| stride.try_into().unwrap_or(isize::MAX)))
    }

    #[inline(always)]
    pub fn describe(self, layout: Layout, labels: Labels) -> Result<Description> {
        let Self { dtype, data: Range { start, end }, counted_len, is_carried } = self;
        let (length, is_fixed) = (end - start, dtype.width().is_some());
        let least = if is_fixed { layout.span() } else { offsets_len(&layout) };
        // Spare bytes in `cells` mean a wrong dtype or shape. Arrow lets a body have any.
        let may_have_spare = !is_carried || layout.order() == MemoryOrder::Strided;
        if least > length || (is_fixed && least < length && !may_have_spare) {
            return Err(error!(
                Malformed,
                "the elements need {least} bytes, but the data has {length}"
            ));
        }
        let data = start..if is_fixed { start + least } else { end };
        let entry = Entry { dtype, layout, labels: labels.shared() };
        Ok(Description { entry, data, counted_len, unpack: unpack_offsets })
    }
}

/// The error is the code of a type that has no `ArrowType`.
#[inline]
fn arrow_type_of(table: schema::Tensor<'_>) -> Result<ArrowType, schema::Type> {
    if let Some(float) = table.type__as_floating_point() {
        Ok(ArrowType::Float(float.precision()))
    } else if let Some(int) = table.type__as_int() {
        Ok(ArrowType::Int { bits: int.bitWidth(), signed: int.is_signed() })
    } else if let Some(binary) = table.type__as_fixed_size_binary() {
        Ok(ArrowType::FixedSizeBinary(binary.byteWidth()))
    } else {
        match table.type_type() {
            schema::Type::LargeBinary => Ok(ArrowType::LargeBinary),
            schema::Type::LargeUtf8 => Ok(ArrowType::LargeUtf8),
            other => Err(other),
        }
    }
}

#[inline]
pub(super) fn dtype_of(
    stored: Result<ArrowType, schema::Type>,
    stated: Option<&str>,
) -> Result<DType> {
    let stored = match stored {
        Ok(stored) => stored,
        Err(schema::Type::Bool) if matches!(stated, None | Some("" | "bool")) => {
            return Ok(DType::Bool);
        }
        Err(other) => {
            return Err(error!(Unsupported, "a tensor can't have {}", type_name(other.0)));
        }
    };
    match stated.filter(|name| !name.is_empty()).map(DType::from_stored).transpose()? {
        Some(dtype) if arrow_type(dtype) == stored => Ok(dtype),
        Some(dtype) => Err(error!(Malformed, "the dtype {dtype} doesn't fit {}", shown(stored))),
        None => DType::with_code(&stored, NATIVE)
            .ok_or_else(|| error!(Unsupported, "{} has no dtype", shown(stored))),
    }
}

fn shown(stored: ArrowType) -> String {
    match stored {
        ArrowType::Int { bits, signed: true } => format!("a signed Int of {bits} bits"),
        ArrowType::Int { bits, signed: false } => format!("an unsigned Int of {bits} bits"),
        ArrowType::Float(precision) => format!("a FloatingPoint of precision {precision:?}"),
        ArrowType::FixedSizeBinary(width) => format!("a FixedSizeBinary of {width} bytes"),
        ArrowType::LargeBinary => "a LargeBinary".into(),
        ArrowType::LargeUtf8 => "a LargeUtf8".into(),
    }
}
