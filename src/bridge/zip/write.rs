//! Writes a zip. The `zip` crate can put a member's sizes and checksum before its bytes, which readers
//! that go from the start need, only where it can seek.

use std::io::{self, Write};

use flate2::CrcWriter;

use super::deflating::Deflating;
use crate::base::Result;
use crate::codec::Output;
use crate::tensor::{Frame, Part};

const ALIGNMENT: usize = 64;
const ZIP64_FIELD: u16 = 1;
const ALIGNMENT_FIELD: u16 = 0xa11e;
/// What a field of 32 bits holds if the value is in the zip64 field.
const ELSEWHERE: u64 = u32::MAX as u64;
const ZIP64_VERSION: u16 = 45;
const MADE_ON_UNIX: u16 = 3 << 8;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::bridge) enum Packing {
    /// As it is, and aligned. It is read twice, since its checksum comes first.
    Stored,
    /// The same with the checksum behind it, so that it is read once.
    Streamed,
    Deflated,
}

pub(in crate::bridge) struct ZipWriter<'w, 'o, 'a> {
    pub out: &'w mut Output<'o, 'a>,
    start: usize,
    members: u64,
    directory: Vec<u8>,
    scratch: Vec<u8>,
}

impl<'w, 'o, 'a> ZipWriter<'w, 'o, 'a> {
    pub fn new(out: &'w mut Output<'o, 'a>) -> Self {
        Self { start: out.len(), out, members: 0, directory: Vec::new(), scratch: Vec::new() }
    }

    /// The name and the comment must each be shorter than 64 KiB.
    pub fn add(
        &mut self,
        name: String,
        comment: &str,
        frame: Frame<'a>,
        packing: Packing,
    ) -> Result<()> {
        let (len, offset) = (frame.len() as u64, (self.out.len() - self.start) as u64);
        let mut member = ZipEntry { name, packing, crc: 0, len, stored_len: len, offset };
        self.out.warnings.extend(frame.warnings());
        match packing {
            Packing::Stored => {
                let mut hashing = CrcWriter::new(io::sink());
                frame.write_through(&mut hashing, &mut self.scratch)?;
                member.crc = hashing.crc().sum();
                self.out.write_all(&member.local_header())?;
                self.out.put_frame(frame)?;
            }
            Packing::Streamed => {
                self.out.write_all(&member.local_header())?;
                let mut hashing = CrcWriter::new(&mut *self.out);
                frame.write_through(&mut hashing, &mut self.scratch)?;
                member.crc = hashing.crc().sum();
                self.out.write_all(&member.descriptor())?;
            }
            Packing::Deflated => {
                let mut deflating = Deflating::default();
                frame.write_through(&mut deflating, &mut self.scratch)?;
                let (deflated, crc) = deflating.finish()?;
                member.crc = crc;
                member.stored_len = deflated.len() as u64;
                self.out.write_all(&member.local_header())?;
                self.out.put(Part::Ready(deflated))?;
            }
        }
        self.members += 1;
        member.write_entry(comment, &mut self.directory);
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        write_end(self.members, (self.out.len() - self.start) as u64, &mut self.directory);
        Ok(self.out.write_all(&self.directory)?)
    }
}

struct ZipEntry {
    name: String,
    packing: Packing,
    crc: u32,
    len: u64,
    stored_len: u64,
    offset: u64,
}

impl ZipEntry {
    fn local_header(&self) -> Vec<u8> {
        const FIXED_LEN: usize = 30;
        const ALIGNMENT_FIELD_LEN: usize = 6;
        let is_large = self.len.max(self.stored_len) >= ELSEWHERE;
        let mut extra =
            if is_large { zip64_field(&[self.len, self.stored_len]) } else { Vec::new() };
        if self.packing != Packing::Deflated {
            let before = FIXED_LEN + self.name.len() + extra.len() + ALIGNMENT_FIELD_LEN;
            let padding = (self.offset as usize + before).wrapping_neg() % ALIGNMENT;
            put_u16s(&[ALIGNMENT_FIELD, 2 + padding as u16, ALIGNMENT as u16], &mut extra);
            extra.resize(extra.len() + padding, 0);
        }
        let mut header = b"PK\x03\x04".to_vec();
        self.write_common(is_large, extra.len(), &mut header);
        [header, self.name.clone().into(), extra].concat()
    }

    /// What follows a streamed member.
    fn descriptor(&self) -> Vec<u8> {
        let mut descriptor = b"PK\x07\x08".to_vec();
        put_u32s(&[self.crc.into()], &mut descriptor);
        let put = if self.len >= ELSEWHERE { put_u64s } else { put_u32s };
        put(&[self.stored_len, self.len], &mut descriptor);
        descriptor
    }

    /// Writes the member's entry in the central directory.
    fn write_entry(&self, comment: &str, out: &mut Vec<u8>) {
        const REGULAR_FILE: u32 = 0o100_644 << 16;
        let is_large = self.len.max(self.stored_len).max(self.offset) >= ELSEWHERE;
        let extra = if is_large {
            zip64_field(&[self.len, self.stored_len, self.offset])
        } else {
            Vec::new()
        };
        out.extend(b"PK\x01\x02");
        put_u16s(&[MADE_ON_UNIX | ZIP64_VERSION], out);
        self.write_common(is_large, extra.len(), out);
        put_u16s(&[comment.len() as u16, 0, 0], out);
        put_u32s(&[REGULAR_FILE.into(), if is_large { ELSEWHERE } else { self.offset }], out);
        out.extend([self.name.as_bytes(), &extra, comment.as_bytes()].concat());
    }

    /// Writes the fields that both headers have.
    fn write_common(&self, is_large: bool, extra_len: usize, out: &mut Vec<u8>) {
        const UTF8_NAME: u16 = 1 << 11;
        const FIRST_DAY_OF_1980: u16 = 0x21;
        const HAS_DESCRIPTOR: u16 = 1 << 3;
        let version = if is_large { ZIP64_VERSION } else { 20 };
        let (flags, method) = match self.packing {
            Packing::Stored => (UTF8_NAME, 0),
            Packing::Streamed => (UTF8_NAME | HAS_DESCRIPTOR, 0),
            Packing::Deflated => (UTF8_NAME, 8),
        };
        put_u16s(&[version, flags, method, 0, FIRST_DAY_OF_1980], out);
        let [stored_len, len] = if is_large { [ELSEWHERE; 2] } else { [self.stored_len, self.len] };
        put_u32s(&[self.crc.into(), stored_len, len], out);
        put_u16s(&[self.name.len() as u16, extra_len as u16], out);
    }
}

fn zip64_field(values: &[u64]) -> Vec<u8> {
    let mut field = Vec::new();
    put_u16s(&[ZIP64_FIELD, size_of_val(values) as u16], &mut field);
    put_u64s(values, &mut field);
    field
}

/// Ends the central directory, which is all that `out` holds and starts at `offset` in the zip.
fn write_end(members: u64, offset: u64, out: &mut Vec<u8>) {
    let len = out.len() as u64;
    if members >= u64::from(u16::MAX) || offset.max(len) >= ELSEWHERE {
        const RECORD_LEN: u64 = 44;
        out.extend(b"PK\x06\x06");
        put_u64s(&[RECORD_LEN], out);
        put_u16s(&[MADE_ON_UNIX | ZIP64_VERSION, ZIP64_VERSION, 0, 0, 0, 0], out);
        put_u64s(&[members, members, len, offset], out);
        out.extend(b"PK\x06\x07\0\0\0\0");
        put_u64s(&[offset + len], out);
        put_u32s(&[1], out);
    }
    let members = members.try_into().unwrap_or(u16::MAX);
    out.extend(b"PK\x05\x06");
    put_u16s(&[0, 0, members, members], out);
    put_u32s(&[len, offset], out);
    put_u16s(&[0], out);
}

fn put_u16s(values: &[u16], out: &mut Vec<u8>) {
    out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
}

fn put_u32s(values: &[u64], out: &mut Vec<u8>) {
    out.extend(values.iter().flat_map(|value| (ELSEWHERE.min(*value) as u32).to_le_bytes()));
}

fn put_u64s(values: &[u64], out: &mut Vec<u8>) {
    out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
}
