//! From a zip's directory to lazy tensors. The `zip` crate finds each member's bytes.

use std::io::{self, BufReader, Read};
use std::sync::atomic::{AtomicBool, Ordering};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::{NAME_COMMENT, SUFFIX, safe_name};
use crate::base::{Error, Result, WarningKind, error, to_usize};
use crate::bridge::npy;
use crate::bridge::npy::read::{ArrayData, ReadAt};
use crate::codec::{Container, Input, Listing, Member, Reading, names};
use crate::lazy::LazyTensor;
use crate::store::{Checksummed, Region, RegionReader};

pub(super) fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let zip = input.into_rest()?;
    let mut archive = ZipArchive::new(BufReader::new(zip.reader())).map_err(damaged)?;
    let directory_len = zip.len().saturating_sub(archive.central_directory_start());
    reading.options.limits.check_header(to_usize(directory_len))?;
    let (mut members, mut indexes, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for index in 0..archive.len() {
        let file = archive.by_index_raw(index).map_err(damaged)?;
        let name = file.name().map_err(damaged)?;
        match name.strip_suffix(SUFFIX) {
            // macOS adds a twin of each file, which has its name and none of its content.
            _ if name.ends_with('/') || name.starts_with("__MACOSX/") => {}
            Some(stored) => {
                members.push(Member::tensor(Some(real_name(stored, file.comment()))));
                indexes.push(index);
            }
            None => others.push(name.into_owned()),
        }
    }
    if members.is_empty() && others.iter().any(|name| name.ends_with("/data.pkl")) {
        return Err(error!(
            Unsupported,
            "this is a PyTorch archive, which is a pickle and is never read; save it as safetensors"
        ));
    } else if members.is_empty() && !others.is_empty() {
        return Err(error!(Unsupported, "the zip has no {SUFFIX} file"));
    }
    reading.warnings.add_about(WarningKind::MemberLeftOut, others);

    let mut untaken = to_usize(zip.len());
    Ok(Container::new(Listing::new(members.clone(), move |position, reading| {
        let (index, member) =
            indexes.get(position).zip(members.get(position)).ok_or_else(crate::codec::no_member)?;
        let file = archive.by_index_raw(*index).map_err(damaged)?;
        let stored = zip.slice(file.data_start().unwrap_or(u64::MAX), file.compressed_size())?;
        let (stored_len, len) = (to_usize(stored.len()), to_usize(file.size()));
        // Members may overlap.
        reading.expansion.add(untaken.min(stored_len), len.max(stored_len))?;
        untaken = untaken.saturating_sub(stored_len);
        let tensor = match file.compression() {
            _ if file.encrypted() => Err(error!(Unsupported, "it is encrypted")),
            CompressionMethod::Stored => as_stored(stored, file.crc32(), reading),
            CompressionMethod::Deflated => deflated(stored, len, file.crc32(), reading),
            other => Err(error!(Unsupported, "its compression is {other}, and numpy's is deflate")),
        };
        Ok(tensor?.with_name(member.name.as_deref().unwrap_or_default()))
    })))
}

/// The name in the member's comment, unless someone has renamed the member since.
fn real_name<'n>(stored: &'n str, comment: &'n str) -> &'n str {
    let fits =
        |real: &&str| names::is_made_up(stored, Some(safe_name(real).as_deref().unwrap_or(real)));
    comment.strip_prefix(NAME_COMMENT).filter(fits).unwrap_or(stored)
}

/// A region's own errors come through the crate's reader as they are.
fn damaged(cause: ZipError) -> Error {
    match cause {
        ZipError::Io(cause) if is_of_region(&cause) => cause.into(),
        _ => error!(Malformed, "the zip is damaged or cut short: {cause}"),
    }
}

fn is_of_region(cause: &io::Error) -> bool {
    cause.get_ref().is_some_and(|inner| inner.is::<Error>())
}

fn as_stored<'a>(stored: Region<'a>, crc: u32, reading: &mut Reading) -> Result<LazyTensor<'a>> {
    let mut input = Input::whole(stored.clone(), reading.options.limits)?;
    let (header, start) =
        (npy::header::read(&mut input, &reading.options.limits)?, input.position());
    header.check_fills(to_usize(stored.len() - start))?;
    let entry = header.entry(&reading.options)?;
    let checked = Checksummed::wrap(stored, crc)?;
    // With the header hashed, one pass over the elements is all that the checksum needs.
    checked.read_at(0, &mut vec![0; to_usize(start)])?;
    header.tensor(entry, checked.slice(start, checked.len() - start)?)
}

fn deflated<'a>(
    stored: Region<'a>,
    len: usize,
    crc: u32,
    reading: &mut Reading,
) -> Result<LazyTensor<'a>> {
    let member = Deflated { stored, len, crc };
    let mut input = Input::pipe(member.inflating(), reading.options.limits);
    let (header, start) =
        (npy::header::read(&mut input, &reading.options.limits)?, to_usize(input.position()));
    header.check_fills(len.saturating_sub(start))?;
    let entry = header.entry(&reading.options)?;
    header.tensor(entry, DeflatedData { member, start, is_verified: AtomicBool::new(false) })
}

#[derive(Clone)]
struct Deflated<'a> {
    stored: Region<'a>,
    len: usize,
    crc: u32,
}

impl<'a> Deflated<'a> {
    fn inflating(&self) -> Inflating<'a> {
        let decoder = CrcReader::new(DeflateDecoder::new(BufReader::with_capacity(
            64 << 10,
            self.stored.reader(),
        )));
        Inflating { decoder, left: self.len, crc: self.crc }
    }
}

/// What follows the header of a deflated member.
struct DeflatedData<'a> {
    member: Deflated<'a>,
    start: usize,
    is_verified: AtomicBool,
}

impl<'a> ArrayData<'a> for DeflatedData<'a> {
    fn reader(&self) -> ReadAt<'_> {
        self.member.stored.will_read(0..u64::MAX);
        let mut inflating = self.member.inflating();
        Box::new(move |offset, out| {
            if self.member.len - inflating.left > self.start + offset {
                inflating = self.member.inflating();
            }
            let gap = self.start + offset - (self.member.len - inflating.left);
            io::copy(&mut inflating.by_ref().take(gap as u64), &mut io::sink())?;
            inflating.read_exact(out)?;
            self.is_verified.fetch_or(inflating.left == 0, Ordering::Relaxed);
            Ok(())
        })
    }

    fn verify(&self) -> Result<()> {
        if !self.is_verified.load(Ordering::Relaxed) {
            io::copy(&mut self.member.inflating(), &mut io::sink())?;
            self.is_verified.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    fn region(&self) -> Option<&Region<'a>> {
        None
    }
}

struct Inflating<'a> {
    decoder: CrcReader<DeflateDecoder<BufReader<RegionReader<'a>>>>,
    left: usize,
    crc: u32,
}

impl Read for Inflating<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = out.len().min(self.left);
        let inflated = self.decoder.read_exact(out.split_at_mut(len).0);
        inflated.map_err(|cause| {
            if is_of_region(&cause) {
                cause
            } else {
                error!(Malformed, "the deflated array is damaged: {cause}").into()
            }
        })?;
        self.left -= len;
        if self.left == 0 && self.decoder.crc().sum() != self.crc {
            return Err(error!(Malformed, "the deflated array fails its checksum").into());
        }
        Ok(len)
    }
}
