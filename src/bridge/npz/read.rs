//! From a zip's directory to lazy tensors. The `zip` crate finds each member's bytes.

use std::io::{self, BufReader, Read};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::SUFFIX;
use crate::base::{Error, Result, error};
use crate::bridge::npy;
use crate::bridge::npy::read::{ArrayData, ReadAt};
use crate::codec::{Container, Input, Listing, Member, Reading};
use crate::lazy::LazyTensor;
use crate::store::{Region, RegionReader};

pub(super) fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let zip = input.into_rest()?;
    let mut archive = ZipArchive::new(BufReader::new(zip.reader())).map_err(damaged)?;
    let directory_len = zip
        .len()
        .saturating_sub(archive.central_directory_start().try_into().unwrap_or(usize::MAX));
    reading.options.limits.check_header(directory_len)?;
    let (mut members, mut places, mut untaken) = (Vec::new(), Vec::new(), zip.len());
    for index in 0..archive.len() {
        let name =
            archive.by_index_raw(index).map_err(damaged)?.name().map_err(damaged)?.into_owned();
        if name.ends_with("data.pkl") {
            return Err(error!(
                Unsupported,
                "this is a PyTorch archive, which is a pickle and is never read; save it as safetensors"
            ));
        } else if !name.ends_with('/') {
            members.push(Member::tensor(Some(name.strip_suffix(SUFFIX).unwrap_or(&name))));
            places.push((index, name.ends_with(SUFFIX)));
        }
    }
    Ok(Container::new(Listing::new(members.clone(), move |position, reading| {
        let Some(((index, true), member)) = places.get(position).zip(members.get(position)) else {
            return Err(error!(Unsupported, "the zip's member is no {SUFFIX} file"));
        };
        let file = archive.by_index_raw(*index).map_err(damaged)?;
        let size = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX);
        let (stored, len) = (
            zip.claim(size(file.data_start().unwrap_or(u64::MAX)), size(file.compressed_size()))?,
            size(file.size()),
        );
        // Members may overlap.
        reading.expansion.add(untaken.min(stored.len()), len.max(stored.len()))?;
        untaken = untaken.saturating_sub(stored.len());
        let tensor = match file.compression() {
            _ if file.encrypted() => Err(error!(Unsupported, "it is encrypted")),
            CompressionMethod::Stored => as_stored(stored, reading),
            CompressionMethod::Deflated => deflated(stored, len, file.crc32(), reading),
            other => Err(error!(Unsupported, "its compression is {other}, and numpy's is deflate")),
        };
        Ok(tensor?.with_name(member.name.as_deref().unwrap_or_default()))
    })))
}

fn damaged(cause: ZipError) -> Error {
    match cause {
        ZipError::Io(cause) if cause.raw_os_error().is_some() => cause.into(),
        _ => error!(Malformed, "the zip is damaged or cut short: {cause}"),
    }
}

fn as_stored<'a>(stored: Region<'a>, reading: &mut Reading) -> Result<LazyTensor<'a>> {
    let mut input = Input::whole(stored, reading.options.limits)?;
    let header = npy::header::read(&mut input, &reading.options.limits)?;
    let data = input.into_rest()?;
    header.check_fills(data.len())?;
    header.tensor(header.entry(&reading.options.limits)?, data)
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
        (npy::header::read(&mut input, &reading.options.limits)?, input.position());
    header.check_fills(len.saturating_sub(start))?;
    let entry = header.entry(&reading.options.limits)?;
    header.tensor(entry, Data { member, start })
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
struct Data<'a> {
    member: Deflated<'a>,
    start: usize,
}

impl<'a> ArrayData<'a> for Data<'a> {
    fn reader(&self) -> ReadAt<'_> {
        let mut inflating = self.member.inflating();
        Box::new(move |offset, out| {
            if self.member.len - inflating.left > self.start + offset {
                inflating = self.member.inflating();
            }
            let gap = self.start + offset - (self.member.len - inflating.left);
            io::copy(&mut inflating.by_ref().take(gap as u64), &mut io::sink())?;
            Ok(inflating.read_exact(out)?)
        })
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
            if cause.raw_os_error().is_some() {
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
