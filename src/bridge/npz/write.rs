//! Writes the zip. A member's sizes and checksum stand before its bytes, which readers that go from
//! the start need. The `zip` crate can do that only where it can seek.

use std::io::{self, Write};

use byteorder::{LittleEndian, WriteBytesExt};
use flate2::CrcWriter;
use flate2::write::DeflateEncoder;

use super::{NAME_COMMENT, SUFFIX, safe_name};
use crate::base::{Compression, EncodeOptions, Remedy, Result, WarningKind, error};
use crate::bridge::npy;
use crate::codec::{Output, names};
use crate::lazy::LazyTensor;
use crate::store::Spool;
use crate::tensor::Part;

const ALIGNMENT: usize = 64;
const ZIP64_FIELD: u16 = 1;
const ALIGNMENT_FIELD: u16 = 0xa11e;
/// What a field of 32 bits holds if the value is in the zip64 field.
const ELSEWHERE: u64 = u32::MAX as u64;
const ZIP64_VERSION: u16 = 45;
const MADE_ON_UNIX: u16 = 3 << 8;

pub(super) fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let tensors = names::without_duplicates(tensors, options, &mut out.warnings)?;
    let safely_named = |tensor: &LazyTensor<'a>| match tensor.name().and_then(safe_name) {
        Some(name) => tensor.clone().with_name(name),
        None => tensor.clone(),
    };
    let names = names::distinct(&Vec::from_iter(tensors.iter().map(safely_named)), &[]);
    let (start, mut directory, mut scratch) = (out.len(), Vec::new(), Vec::new());
    for (index, (tensor, name)) in tensors.iter().zip(names).enumerate() {
        let real_name = tensor.name().filter(|own| *own != name);
        let unsafe_name = real_name.filter(|own| safe_name(own).is_some());
        out.warnings.add_about(WarningKind::NameMadeSafe, unsafe_name);
        if name.len() + NAME_COMMENT.len() > u16::MAX.into() {
            let error = error!(WouldLoseData, "the name is too long for a zip");
            return Err(tensor.locate_as(index, error.with_remedy(Remedy::Rename)));
        }

        let frame =
            npy::encode_one(tensor, options).map_err(|error| tensor.locate_as(index, error))?;
        let (len, offset) = (frame.len() as u64, (out.len() - start) as u64);
        let mut member = ZipEntry {
            name: name + SUFFIX,
            is_deflated: false,
            crc: 0,
            len,
            stored_len: len,
            offset,
        };
        if options.compression == Some(Compression::Deflate) {
            let mut deflating = CrcWriter::new(DeflateEncoder::new(
                Spool::default(),
                flate2::Compression::default(),
            ));
            frame.write_through(&mut deflating, &mut scratch)?;
            member.crc = deflating.crc().sum();
            let deflated = deflating.into_inner().finish()?.into_storage()?;
            (member.is_deflated, member.stored_len) = (true, deflated.len() as u64);
            out.warnings.extend(frame.warnings());
            out.write_all(&member.local_header()?)?;
            out.put(Part::Ready(deflated))?;
        } else {
            let mut hashing = CrcWriter::new(io::sink());
            frame.write_through(&mut hashing, &mut scratch)?;
            member.crc = hashing.crc().sum();
            out.write_all(&member.local_header()?)?;
            out.put_frame(frame)?;
        }
        let comment = real_name.map(|name| format!("{NAME_COMMENT}{name}"));
        member.write_entry(&comment.unwrap_or_default(), &mut directory)?;
    }
    write_end(tensors.len() as u64, (out.len() - start) as u64, &mut directory)?;
    Ok(out.write_all(&directory)?)
}

struct ZipEntry {
    name: String,
    is_deflated: bool,
    crc: u32,
    len: u64,
    stored_len: u64,
    offset: u64,
}

impl ZipEntry {
    fn local_header(&self) -> io::Result<Vec<u8>> {
        const FIXED_LEN: usize = 30;
        const ALIGNMENT_FIELD_LEN: usize = 6;
        let is_large = self.len.max(self.stored_len) >= ELSEWHERE;
        let mut extra =
            if is_large { zip64_field(&[self.len, self.stored_len])? } else { Vec::new() };
        if !self.is_deflated {
            let before = FIXED_LEN + self.name.len() + extra.len() + ALIGNMENT_FIELD_LEN;
            let padding = (self.offset as usize + before).wrapping_neg() % ALIGNMENT;
            put_u16s(&[ALIGNMENT_FIELD, 2 + padding as u16, ALIGNMENT as u16], &mut extra)?;
            extra.resize(extra.len() + padding, 0);
        }
        let mut header = b"PK\x03\x04".to_vec();
        self.write_common(is_large, extra.len(), &mut header)?;
        Ok([header, self.name.clone().into(), extra].concat())
    }

    /// Writes the member's entry in the central directory.
    fn write_entry(&self, comment: &str, out: &mut Vec<u8>) -> io::Result<()> {
        const REGULAR_FILE: u32 = 0o100_644 << 16;
        let is_large = self.len.max(self.stored_len).max(self.offset) >= ELSEWHERE;
        let extra = if is_large {
            zip64_field(&[self.len, self.stored_len, self.offset])?
        } else {
            Vec::new()
        };
        out.extend(b"PK\x01\x02");
        put_u16s(&[MADE_ON_UNIX | ZIP64_VERSION], out)?;
        self.write_common(is_large, extra.len(), out)?;
        put_u16s(&[comment.len() as u16, 0, 0], out)?;
        put_u32s(&[REGULAR_FILE.into(), if is_large { ELSEWHERE } else { self.offset }], out)?;
        out.extend([self.name.as_bytes(), &extra, comment.as_bytes()].concat());
        Ok(())
    }

    /// Writes the fields that both headers have.
    fn write_common(&self, is_large: bool, extra_len: usize, out: &mut Vec<u8>) -> io::Result<()> {
        const UTF8_NAME: u16 = 1 << 11;
        const FIRST_DAY_OF_1980: u16 = 0x21;
        let (version, method) =
            (if is_large { ZIP64_VERSION } else { 20 }, if self.is_deflated { 8 } else { 0 });
        put_u16s(&[version, UTF8_NAME, method, 0, FIRST_DAY_OF_1980], out)?;
        let [stored_len, len] = if is_large { [ELSEWHERE; 2] } else { [self.stored_len, self.len] };
        put_u32s(&[self.crc.into(), stored_len, len], out)?;
        put_u16s(&[self.name.len() as u16, extra_len as u16], out)
    }
}

fn zip64_field(values: &[u64]) -> io::Result<Vec<u8>> {
    let mut field = Vec::new();
    put_u16s(&[ZIP64_FIELD, size_of_val(values) as u16], &mut field)?;
    put_u64s(values, &mut field).map(|()| field)
}

/// Ends the central directory, which is all that `out` holds and starts at `offset` in the zip.
fn write_end(members: u64, offset: u64, out: &mut Vec<u8>) -> io::Result<()> {
    let len = out.len() as u64;
    if members >= u64::from(u16::MAX) || offset.max(len) >= ELSEWHERE {
        const RECORD_LEN: u64 = 44;
        out.extend(b"PK\x06\x06");
        put_u64s(&[RECORD_LEN], out)?;
        put_u16s(&[MADE_ON_UNIX | ZIP64_VERSION, ZIP64_VERSION, 0, 0, 0, 0], out)?;
        put_u64s(&[members, members, len, offset], out)?;
        out.extend(b"PK\x06\x07\0\0\0\0");
        put_u64s(&[offset + len], out)?;
        put_u32s(&[1], out)?;
    }
    let members = members.try_into().unwrap_or(u16::MAX);
    out.extend(b"PK\x05\x06");
    put_u16s(&[0, 0, members, members], out)?;
    put_u32s(&[len, offset], out)?;
    put_u16s(&[0], out)
}

fn put_u16s(values: &[u16], out: &mut Vec<u8>) -> io::Result<()> {
    values.iter().try_for_each(|value| out.write_u16::<LittleEndian>(*value))
}

fn put_u32s(values: &[u64], out: &mut Vec<u8>) -> io::Result<()> {
    values.iter().try_for_each(|value| out.write_u32::<LittleEndian>(ELSEWHERE.min(*value) as u32))
}

fn put_u64s(values: &[u64], out: &mut Vec<u8>) -> io::Result<()> {
    values.iter().try_for_each(|value| out.write_u64::<LittleEndian>(*value))
}
