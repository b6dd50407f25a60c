//! From a file's list to lazy tensors.

use std::collections::HashSet;

use byteorder::{ByteOrder, LittleEndian};

use super::{DTYPES, DimOrder, HEADER_LEN, HEADER_MAGIC, IDENTIFIER, fb};
use crate::base::{Layout, Quoted, Rest, Result, WarningKind, error, push, stated_shape};
use crate::bridge::flatbuffers::table::{TableReader, Vector, unknown_field};
use crate::codec::{Container, Input, Listing, Member, Reading, Untaken, no_member};
use crate::dtype::DType;
use crate::lazy::LazyTensor;
use crate::store::Region;
use crate::tensor::Entry;

/// About what a tensor takes in a listing, besides its name.
const MEMBER_BYTES: usize = 128;

pub(super) fn open<'a>(mut input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let (start, header) = input.peek_exact(8 + HEADER_LEN)?.split_at(8);
    if !start.ends_with(IDENTIFIER.as_bytes()) || !header.starts_with(HEADER_MAGIC) {
        return Err(error!(Malformed, "it lacks the identifier {IDENTIFIER} and its header"));
    }
    let [data_start, data_len] = [24, 32].map(|at| LittleEndian::read_u64(header.split_at(at).1));
    let file = input.into_rest()?;
    // A file without bytes of tensors may end before their padding.
    let data = file.slice(if data_len > 0 { data_start } else { 0 }, data_len)?;
    let end = data_start.saturating_add(data_len);
    if data_start > 0 && end < file.len() {
        return Err(error!(Malformed, "bytes follow the last segment").at_byte(end));
    }
    let mut reader = TableReader::new(file, reading.options.limits);
    let root = reader.follow(0)?;
    match reader.scalar(root, fb::FlatTensor::VT_VERSION, 4)? {
        0 => {}
        version => return Err(error!(Unsupported, "it has version {version}, and not 0")),
    }
    let segments = reader.vector_or_none(root, fb::FlatTensor::VT_SEGMENTS, 4)?;
    let (mut named, mut used) = (Vec::new(), HashSet::new());
    for position in reader.vector_or_none(root, fb::FlatTensor::VT_NAMED, 4)?.positions(4) {
        reader.count(MEMBER_BYTES)?;
        let table = reader.follow(position)?;
        push(&mut named, (table, reader.text(table, fb::Named::VT_KEY)?))?;
        used.insert(reader.scalar(table, fb::Named::VT_SEGMENT, 4)?);
    }
    let unused = (0..segments.len).filter(|index| !used.contains(index));
    let unused = unused.map(|index| format!("segment {index}"));
    reading.warnings.add_about(WarningKind::PartLeftOut, unused);
    let members = named.iter().map(|(_, name)| Member::tensor(Some(name))).collect();
    let mut untaken = Untaken::of(&data);
    Ok(Container::new(Listing::new(members, move |index, reading| {
        let (table, name) = named.get(index).ok_or_else(no_member)?;
        let (entry, segment) =
            (entry(&mut reader, *table)?, segment(&mut reader, *table, segments, &data)?);
        let (need, have) = (entry.layout.byte_len(), segment.len());
        if need as u64 > have {
            return Err(error!(
                Malformed,
                "{} {:?} takes {need} bytes, not {have}",
                entry.dtype,
                entry.shape()
            ));
        }
        if (need as u64) < have {
            let spare = format!("{} bytes after {}", have - need as u64, Quoted(name));
            reading.warnings.add_about(WarningKind::PartLeftOut, [spare]);
        }
        untaken.take(need, 0, reading)?;
        Ok(LazyTensor::stored(entry, segment.slice(0, need)?)?.with_name(name))
    })))
}

fn entry(reader: &mut TableReader<'_>, named: u64) -> Result<Entry> {
    let table = reader.table(named, fb::Named::VT_LAYOUT)?.ok_or_else(|| {
        error!(Unsupported, "it is bytes of a backend's own, without a dtype or a shape")
    })?;
    if reader.has_field_after(named, fb::Named::VT_LAYOUT)?
        || reader.has_field_after(table, fb::Layout::VT_DIM_ORDER)?
    {
        return Err(unknown_field());
    }
    let code = reader.scalar(table, fb::Layout::VT_SCALAR_TYPE, 1)? as i8;
    let dtype = DType::with_code(&code, DTYPES)
        .ok_or_else(|| error!(Unsupported, "ExecuTorch's type {code} is not supported"))?;
    let sizes = reader.per_axis(table, fb::Layout::VT_SIZES, 4)?;
    let mut entry = Entry::new(dtype, stated_shape(sizes.into_iter().map(|size| size as i32))?)?;

    let order = reader.per_axis(table, fb::Layout::VT_DIM_ORDER, 1)?;
    let places = (0..entry.rank() as u64).map(|axis| order.iter().position(|own| *own == axis));
    let places = places.collect::<Option<Vec<_>>>().filter(|places| places.len() == order.len());
    let places = places.ok_or_else(|| error!(Malformed, "{order:?} is no order of its axes"))?;
    let stored = order.iter().filter_map(|axis| entry.shape().get(*axis as usize).copied());
    entry.layout = Layout::row_major(stored.collect(), entry.layout.width())?.permuted(&places)?;
    if !order.is_sorted() {
        let order = DimOrder(order.iter().map(|axis| *axis as usize).collect());
        entry.relabel(|labels| labels.rest = Some(Rest::new(order)));
    }
    Ok(entry)
}

fn segment<'a>(
    reader: &mut TableReader<'_>,
    named: u64,
    all: Vector,
    data: &Region<'a>,
) -> Result<Region<'a>> {
    let index = reader.scalar(named, fb::Named::VT_SEGMENT, 4)?;
    if index >= all.len {
        return Err(error!(Malformed, "it lies in segment {index} of {}", all.len));
    }
    let table = reader.follow(all.start + 4 * index)?;
    match reader.scalar(table, fb::Segment::VT_SIZE, 8)? {
        0 => data.slice(0, 0),
        len => data.slice(reader.scalar(table, fb::Segment::VT_OFFSET, 8)?, len),
    }
}
