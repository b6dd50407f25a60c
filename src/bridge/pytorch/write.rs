//! Writes what `torch.load` takes with `weights_only` and `mmap`: protocol 2, and a storage for each tensor.

use super::{DTYPES, STORAGES};
use crate::base::{EncodeOptions, Layout, Remedy, Result, error};
use crate::bridge::packed;
use crate::bridge::zip::{Packing, ZipWriter};
use crate::codec::{Output, names};
use crate::dtype::DType;
use crate::lazy::{LazyTensor, computed_ahead};
use crate::tensor::{Body, Entry, Frame, Outgoing, Part};

const MARK: u8 = b'(';
const TUPLE: u8 = b't';
const REDUCE: u8 = b'R';

pub(super) fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let tensors = names::without_duplicates(tensors, options, &mut out.warnings)?;
    let pickle = pickle(&tensors)?;
    options.limits.check_header(pickle.len())?;
    // A frame shares the elements, which a streamed member would copy into it.
    let packing = if out.is_frame() { Packing::Stored } else { Packing::Streamed };
    let mut zip = ZipWriter::new(out);
    let mut add = |name: &str, part: Part<'a>, packing| {
        let mut frame = Frame::new();
        frame.push(part);
        zip.add(format!("archive/{name}"), "", frame, packing)
    };
    add("data.pkl", Part::Ready(pickle.into()), Packing::Stored)?;
    add("byteorder", Part::Ready(b"little".into()), Packing::Stored)?;
    computed_ahead(tensors.iter(), |key, tensor| {
        match tensor.body(false, options).map_err(|error| tensor.locate_as(key, error))? {
            Body::Fixed(elements) => {
                add(&format!("data/{key}"), packed::pack(elements, tensor.entry()), packing)
            }
            Body::Variable(_) => Err(super::SPEC.no_such_dtype(tensor.dtype())),
        }
    })?;
    add("version", Part::Ready(b"3\n".into()), Packing::Stored)?;
    zip.finish()
}

fn pickle(tensors: &[LazyTensor<'_>]) -> Result<Vec<u8>> {
    const PROTOCOL_2: [u8; 2] = [0x80, 2];
    const EMPTY_DICT: u8 = b'}';
    const SETITEM: u8 = b's';
    const STOP: u8 = b'.';
    let is_dict = !matches!(tensors, [only] if only.name().is_none());
    let mut out = Vec::from(PROTOCOL_2);
    out.extend(is_dict.then_some(EMPTY_DICT));
    for (key, (tensor, name)) in tensors.iter().zip(names::distinct(tensors, &[])).enumerate() {
        if name.len() > super::pickle::MAX_TEXT_BYTES {
            let error = error!(WouldLoseData, "the name is too long for a checkpoint");
            return Err(tensor.locate_as(key, error.with_remedy(Remedy::Rename)));
        } else if is_dict {
            put_text(&name, &mut out);
        }
        put_tensor(key, tensor.entry(), &mut out).map_err(|error| tensor.locate_as(key, error))?;
        out.extend(is_dict.then_some(SETITEM));
    }
    out.push(STOP);
    Ok(out)
}

fn put_tensor(key: usize, entry: &Entry, out: &mut Vec<u8>) -> Result<()> {
    const BINPERSID: u8 = b'Q';
    const NEWFALSE: u8 = 0x89;
    const EMPTY_TUPLE: u8 = b')';
    let (layout, class) = (stored_layout(entry)?, entry.dtype.code_in(STORAGES));
    let rebuild = if class.is_some() { "_rebuild_tensor_v2" } else { "_rebuild_tensor_v3" };
    put_global("torch._utils", rebuild, out);
    out.extend([MARK, MARK]);
    put_text("storage", out);
    match class {
        Some(class) => put_global("torch", class, out),
        None => put_global("torch.storage", "UntypedStorage", out),
    }
    put_text(&key.to_string(), out);
    put_text("cpu", out);
    put_int(if class.is_some() { layout.element_count() } else { layout.byte_len() }, out);
    out.extend([TUPLE, BINPERSID]);

    let strides = layout.strides().into_iter().map(|bytes| bytes as usize / layout.width());
    put_int(0, out);
    put_ints(layout.shape().iter().copied(), out);
    put_ints(strides, out);
    // It needs no gradient, and has no hooks.
    out.push(NEWFALSE);
    put_global("collections", "OrderedDict", out);
    out.extend([EMPTY_TUPLE, REDUCE]);
    if let (None, Some(dtype)) = (class, entry.dtype.code_in(DTYPES)) {
        put_global("torch", dtype, out);
    }
    out.extend([TUPLE, REDUCE]);
    Ok(())
}

fn stored_layout(entry: &Entry) -> Result<Layout> {
    match entry.shape().split_last() {
        _ if entry.dtype != DType::F4E2M1 => Ok(entry.layout.gathered()),
        Some((last, others)) if last % 2 == 0 => {
            Layout::row_major(others.iter().copied().chain([last / 2]).collect(), 1)
        }
        _ => {
            let error =
                error!(WouldLoseData, "PyTorch has f4e2m1 only in pairs along the last axis");
            Err(error.with_remedy(Remedy::Cast))
        }
    }
}

fn put_global(module: &str, name: &str, out: &mut Vec<u8>) {
    out.extend(format!("c{module}\n{name}\n").bytes());
}

fn put_text(text: &str, out: &mut Vec<u8>) {
    const BINUNICODE: u8 = b'X';
    out.push(BINUNICODE);
    out.extend((text.len() as u32).to_le_bytes().into_iter().chain(text.bytes()));
}

fn put_int(int: usize, out: &mut Vec<u8>) {
    const BININT: u8 = b'J';
    const LONG1: u8 = 0x8a;
    match i32::try_from(int) {
        Ok(small) => out.extend([BININT].into_iter().chain(small.to_le_bytes())),
        Err(_) => out.extend([LONG1, 8].into_iter().chain((int as u64).to_le_bytes())),
    }
}

fn put_ints(ints: impl Iterator<Item = usize>, out: &mut Vec<u8>) {
    out.push(MARK);
    ints.for_each(|int| put_int(int, out));
    out.push(TUPLE);
}
