//! From a verified table to a description. The verifier checks structure; sizes are checked here.

use std::ops::Range;

use flatbuffers::{ForwardsUOffset, InvalidFlatbuffer, Vector, VerifierOptions};

use super::{ArrowType, NATIVE, arrow_type};
use crate::base::{Error, Layout, Limits, Result, claimed_shape, error};
use crate::bridge::flatbuffers::schema;
use crate::codec::Member;
use crate::codec::wire::{self, Description, Refused};
use crate::dtype::DType;
use crate::lazy::{offsets_len, unpack_offsets};
use crate::tensor::{Entry, Labels};

type Entries<'h> = Vector<'h, ForwardsUOffset<schema::KeyValue<'h>>>;

/// Many fields of a FlatBuffer may point at one long string. This bounds their sum by the header's
/// own size, with room for the shared vtables that honest writers use.
#[inline]
pub(crate) fn verifier_options(header_len: usize) -> VerifierOptions {
    let max_apparent_size = header_len.saturating_mul(8).saturating_add(1 << 16);
    VerifierOptions { max_apparent_size, max_tables: usize::MAX, ..VerifierOptions::default() }
}

/// The error for a FlatBuffer that starts at byte `start` and that the verifier refused.
#[cold]
pub(crate) fn invalid(cause: &InvalidFlatbuffer, start: usize) -> Error {
    let cause = cause.to_string();
    let cause = cause.lines().next().unwrap_or_default().trim_end_matches('.');
    error!(Malformed, "the header is not a valid FlatBuffer: {cause}").at_byte(start)
}

/// The part of the body that the table gives to its cells.
#[inline]
pub(crate) fn data_range(table: schema::Tensor<'_>) -> Result<Range<usize>> {
    let (offset, length) = (table.data().offset(), table.data().length());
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
    envelope_metadata: Option<Entries<'_>>,
    counted_len: usize,
) -> Result<Description, Box<Refused>> {
    let refused = |error| Box::new(Refused { member: member(table), error });
    if table.cells().is_some() {
        return Err(refused(error!(
            Unsupported,
            "the table has `cells`, which only a bundle or your own table may; here its body follows it"
        )));
    }
    describe(table, envelope_metadata, counted_len).map_err(refused)
}

/// Describes a tensor that carries its body, and gives where that lies in `buffer`.
pub(crate) fn describe_with_cells(
    table: schema::Tensor<'_>,
    buffer: &[u8],
    limits: &Limits,
) -> Result<(Description, Range<usize>)> {
    let (cells, end) = (table.cells().map(|cells| cells.bytes()), data_range(table)?.end);
    let body = match cells {
        Some(cells) if end > cells.len() => {
            return Err(error!(
                Malformed,
                "the data ends at {end}, in `cells` of {} bytes",
                cells.len()
            ));
        }
        None if end > 0 => {
            return Err(error!(Malformed, "the table has no `cells`, so its body lies elsewhere"));
        }
        _ => cells.unwrap_or(buffer.split_at(0).0),
    };
    let description = wire::admit(Ok(describe(table, None, end)?), limits)?;
    limits.check_header(description.entry.label_bytes())?;
    let start = body.as_ptr().addr() - buffer.as_ptr().addr();
    Ok((description, start..start + body.len()))
}

pub(crate) fn entries<'h>(
    entries: Option<Entries<'h>>,
) -> impl Iterator<Item = (&'h str, &'h str)> {
    entries
        .into_iter()
        .flatten()
        .map(|entry| (entry.key().unwrap_or(""), entry.value().unwrap_or("")))
}

pub(crate) fn member(table: schema::Tensor<'_>) -> Member {
    Member::tensor(table.extension().and_then(|extension| extension.name()))
}

#[inline(always)]
fn describe(
    table: schema::Tensor<'_>,
    envelope_metadata: Option<Entries<'_>>,
    counted_len: usize,
) -> Result<Description> {
    let extension = table.extension();
    let dtype = dtype(table, extension.and_then(|extension| extension.dtype()))?;

    let mut labels = Labels::default();
    let sizes = table.shape().iter().map(|dim| {
        labels.dim_names.push(dim.name().unwrap_or_default());
        dim.size()
    });
    let layout = Layout::row_major(claimed_shape(sizes)?, dtype.width().unwrap_or(1))?;
    let layout = with_strides(layout, dtype, table.strides().unwrap_or_default())?;

    if extension.is_some() || envelope_metadata.is_some() {
        labels.set_name(extension.and_then(|extension| extension.name()));
        let own_metadata = extension.and_then(|extension| extension.metadata());
        labels.set_metadata(entries(envelope_metadata).chain(entries(own_metadata)));
    }

    let Range { start, end } = data_range(table)?;
    let least = if dtype.width().is_some() { layout.span() } else { offsets_len(&layout) };
    if least > end - start {
        let length = end - start;
        return Err(error!(Malformed, "the cells need {least} bytes, but the data has {length}"));
    }
    let data = start..if dtype.width().is_some() { start + least } else { end };
    let entry = Entry { dtype, layout, labels: labels.shared() };
    Ok(Description { entry, data, counted_len, unpack: unpack_offsets })
}

#[inline]
fn dtype(table: schema::Tensor<'_>, stated: Option<&str>) -> Result<DType> {
    let stored = if let Some(float) = table.type__as_floating_point() {
        ArrowType::Float(float.precision())
    } else if let Some(int) = table.type__as_int() {
        ArrowType::Int { bits: int.bitWidth(), signed: int.is_signed() }
    } else if let Some(binary) = table.type__as_fixed_size_binary() {
        ArrowType::FixedSizeBinary(binary.byteWidth())
    } else {
        match table.type_type() {
            schema::Type::LargeBinary => ArrowType::LargeBinary,
            schema::Type::LargeUtf8 => ArrowType::LargeUtf8,
            schema::Type::Bool if matches!(stated, None | Some("" | "bool")) => {
                return Ok(DType::Bool);
            }
            other => return Err(error!(Unsupported, "a tensor can't have {}", type_name(other))),
        }
    };
    match stated.filter(|name| !name.is_empty()).map(DType::from_stored).transpose()? {
        Some(dtype) if arrow_type(dtype) == stored => Ok(dtype),
        Some(dtype) => Err(error!(Malformed, "the dtype {dtype} doesn't fit {}", shown(stored))),
        None => DType::with_code(&stored, NATIVE)
            .ok_or_else(|| error!(Unsupported, "{} has no dtype", shown(stored))),
    }
}

fn type_name(code: schema::Type) -> String {
    const NAMES: &str = "NONE Null Int FloatingPoint Binary Utf8 Bool Decimal Date Time Timestamp \
        Interval List Struct Union FixedSizeBinary FixedSizeList Map Duration LargeBinary \
        LargeUtf8 LargeList RunEndEncoded BinaryView Utf8View ListView LargeListView";
    match NAMES.split(' ').nth(code.0.into()) {
        Some(name) => format!("the Arrow type {name}"),
        None => format!("the Arrow type number {}", code.0),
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

#[inline]
fn with_strides(
    layout: Layout,
    dtype: DType,
    strides: Vector<'_, schema::Stride>,
) -> Result<Layout> {
    if strides.is_empty() {
        return Ok(layout);
    }
    if dtype.width().is_none() {
        return Err(error!(Malformed, "{dtype} cells can't have strides"));
    }
    if let Some(axis) = strides.iter().position(|stride| stride.bytes() < 0) {
        return Err(error!(Malformed, "the stride is negative").at_axis(axis));
    }
    layout
        .with_strides(strides.iter().map(|stride| stride.bytes().try_into().unwrap_or(isize::MAX)))
}
