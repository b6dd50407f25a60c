//! From the headers of a model's files to lazy tensors.

use std::sync::Arc;

use super::header::{Header, Info};
use super::types::{EXACT, Quantized, quantized};
use super::{NAMING, part_beside};
use crate::base::{Error, Limits, Quoted, Remedy, Result, WarningKind, error};
use crate::bridge::mapped::mapped;
use crate::codec::{Container, Input, Listing, Member, Reading, Untaken, no_member};
use crate::dtype::DType;
use crate::lazy::{Cursor, LazyTensor, Source};
use crate::store::{Ahead, Location, Region};
use crate::tensor::{Entry, Labels, metadata_of};

pub(super) fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let (place, limits) = (input.location.clone(), reading.options.limits);
    let first = Header::read(input, limits)?;
    let name = place.as_ref().map(Location::name).unwrap_or_default();
    let later = later_parts(&first, place, limits)?;
    reading.siblings.extend((2..).take(later.len()).filter_map(|part| part_beside(&name, part)));
    reading.warnings.add_about(WarningKind::InputMetadataLeftOut, &first.left_out);
    for part in &later {
        let is_own = |(key, value): &(&String, &String)| {
            !key.starts_with("split.") && first.metadata.get(*key) != Some(value)
        };
        let own = part.metadata.iter().filter(is_own).map(|(key, _)| key);
        reading.warnings.add_about(WarningKind::InputMetadataLeftOut, own.chain(&part.left_out));
    }
    // These keys would be wrong of any other file.
    let metadata = metadata_of(first.metadata.iter().filter(|(key, _)| !key.starts_with("split.")));
    let (mut tensors, mut files) = (Vec::new(), Vec::new());
    for (part, header) in [first].into_iter().chain(later).enumerate() {
        tensors.extend(header.tensors.into_iter().map(|info| (part, info)));
        files.push((Untaken::of(&header.data), header.data));
    }
    let members = tensors.iter().map(|(_, info)| Member::tensor(Some(&info.name))).collect();
    let (shares_metadata, shared) = (!tensors.is_empty(), metadata.clone());
    let listing = Listing::new(members, move |index, reading| {
        let (part, info) = tensors.get(index).ok_or_else(no_member)?;
        let (untaken, data) = files.get_mut(*part).ok_or_else(no_member)?;
        let mut tensor = tensor(info, data, untaken, reading)?;
        let name = Some(Arc::from(info.name.as_str())).filter(|name: &Arc<str>| !name.is_empty());
        let labels =
            Labels { name, metadata: shared.clone(), is_files_metadata: true, ..Labels::default() };
        tensor.entry_mut().labels = labels.shared();
        Ok(tensor)
    });
    Ok(Container { metadata, shares_metadata, ..Container::new(listing) })
}

fn split_key(header: &Header<'_>, key: &str) -> Option<u64> {
    header.metadata.get(&format!("split.{key}"))?.parse().ok()
}

fn later_parts<'a>(
    first: &Header<'_>,
    place: Option<Location>,
    limits: Limits,
) -> Result<Vec<Header<'a>>> {
    let Some(count) = split_key(first, "count").filter(|count| *count > 1) else {
        return Ok(Vec::new());
    };
    let number = split_key(first, "no").unwrap_or(0).saturating_add(1);
    let is_first = |place: &Location| {
        let name = place.name();
        number == 1
            && NAMING.numbered(&name).is_some_and(|(series, own)| (series.count, own) == (count, 1))
    };
    let Some(place) = place.filter(is_first).filter(|_| count <= u16::MAX.into()) else {
        return Err(error!(
            InvalidArgument,
            "it is part {number} of {count} of a model; open that by the path of its first part, which \
             ends in -00001-of-{count:05}.gguf"
        ));
    };
    let mut opening = Ahead::new();
    for number in 2..=count {
        let (place, name) = (place.clone(), part_beside(&place.name(), number).unwrap_or_default());
        opening.push(place.is_remote(), move || {
            let file = place.open_sibling(&name).map_err(|error| error.within("the part"))?;
            let header =
                Header::read(Input::whole(file, limits)?, limits).and_then(
                    |header| match split_key(&header, "no") == Some(number - 1) {
                        true => Ok(header),
                        false => Err(error!(Malformed, "it has another number than its name")),
                    },
                );
            header.map_err(|error| error.within(format_args!("the part {}", Quoted(&name))))
        });
    }
    let later = std::iter::from_fn(|| opening.next()).collect::<Result<Vec<Header<'static>>>>()?;
    let found = later.iter().fold(first.tensors.len(), |count, part| count + part.tensors.len());
    match split_key(first, "tensors.count") {
        Some(stated) if stated != found as u64 => {
            Err(error!(Malformed, "its parts have {found} tensors, and it states {stated}"))
        }
        _ => Ok(later),
    }
}

fn tensor<'a>(
    info: &Info,
    data: &Region<'a>,
    untaken: &mut Untaken,
    reading: &Reading,
) -> Result<LazyTensor<'a>> {
    let mut take = |len| {
        let stored = data.slice(info.offset, len)?;
        untaken.take(len, 0, reading).map(|()| stored)
    };
    if let Some(dtype) = DType::with_code(&info.code, EXACT) {
        let entry = Entry::new(dtype, info.shape.clone())?;
        let stored = take(entry.layout.byte_len())?;
        return LazyTensor::stored(entry, stored);
    }
    let kind = quantized(info.code)
        .ok_or_else(|| error!(Unsupported, "ggml's type {} is not supported", info.code))?;
    let entry = Entry::new(DType::F32, info.shape.clone())?;
    if !info.shape.last().is_some_and(|row| row.is_multiple_of(kind.elements)) {
        return Err(error!(Malformed, "its rows are no whole blocks of {}", kind.name));
    }
    let len = entry.layout.element_count() / kind.elements * kind.bytes;
    let (stored, options) = (take(len)?, &reading.options);
    if let Some(dequantize) = kind.dequantize.filter(|_| options.dequantize) {
        // The values take at most 13 times their blocks, so only the limit on a tensor applies.
        let blocks = LazyTensor::stored(Entry::new(DType::U8, [len][..].into())?, stored)?;
        return Ok(mapped(entry, blocks, [kind.bytes, kind.elements], move |_, blocks, out| {
            dequantize(blocks, out)
        }));
    }
    let unread = Unread { kind, shape: info.shape.to_vec(), len };
    if options.list_quantized {
        Ok(LazyTensor::computed(entry, unread))
    } else {
        Err(unread.refusal())
    }
}

/// A quantized tensor that is only listed.
struct Unread {
    kind: Quantized,
    shape: Vec<usize>,
    len: usize,
}

impl Unread {
    fn refusal(&self) -> Error {
        let error = error!(Unsupported, "it is quantized, as {} {:?}", self.kind.name, self.shape);
        match self.kind.dequantize {
            Some(_) => error.with_remedy(Remedy::Dequantize),
            None => error!(Unsupported, "{error}, which is a type that we can't dequantize"),
        }
    }
}

impl Source for Unread {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        Err(self.refusal())
    }

    fn quantized(&self) -> Option<(&'static str, usize)> {
        Some((self.kind.name, self.len))
    }
}
