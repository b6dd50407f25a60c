//! The zip around npz, PyTorch and Keras files, and Zarr stores. The `zip` crate reads its directory.

mod deflated;
mod deflating;
mod directory;
mod kinds;
mod stored;
mod write;

use std::io::{self, BufReader};
use std::sync::Arc;

use ::zip::read::ZipArchiveMetadata;
use ::zip::result::ZipError;
use ::zip::{CompressionMethod, ZipArchive};
pub(super) use deflated::Deflated;
pub(super) use kinds::{
    is_of_keras, is_of_pytorch, is_of_zarr, is_zarr_document, refuse_other_kinds,
};
use stored::Place;
pub(super) use write::{Packing, ZipWriter};

use crate::base::{Error, Limits, Result, error, to_usize};
use crate::store::Region;

pub(super) struct Zip<'a> {
    pub region: Region<'a>,
    directory: Arc<ZipArchiveMetadata>,
    /// Where each member starts, in rising order, and then the directory.
    starts: Vec<u64>,
}

/// A member as the directory has it.
pub(super) struct Listed {
    pub index: usize,
    pub name: String,
    pub comment: String,
}

/// A member's bytes, of which none has been read.
pub(super) struct ZipMember<'a> {
    pub stored: Region<'a>,
    /// The bytes that it inflates to, if it is deflated.
    pub inflated_len: Option<usize>,
    pub crc: u32,
}

impl<'a> Zip<'a> {
    /// The zip must be all of the region.
    pub fn open(region: Region<'a>, limits: &Limits) -> Result<Self> {
        Self::open_with(region, limits, false)
    }

    /// As [`open`](Self::open), for a zip whose writer replaces a member by adding another of its name.
    pub fn open_appended(region: Region<'a>, limits: &Limits) -> Result<Self> {
        Self::open_with(region, limits, true)
    }

    fn open_with(region: Region<'a>, limits: &Limits, may_repeat: bool) -> Result<Self> {
        let archive = ZipArchive::new(BufReader::new(region.reader())).map_err(damaged)?;
        let (directory, directory_start) = (archive.metadata(), archive.central_directory_start());
        let mut starts =
            directory::check(&region, directory_start, directory.len(), may_repeat, *limits)?;
        starts.push(directory_start);
        for index in 0..directory.len() {
            starts.push(directory.entry(index).map_err(damaged)?.header_start());
        }
        starts.sort_unstable();
        if starts.first() != Some(&0) {
            return Err(directory::stray_bytes(&region, 0, "come before the zip"));
        }
        Ok(Self { region, directory, starts })
    }

    /// The members that are files.
    pub fn files(&self) -> Result<Vec<Listed>> {
        let mut files = Vec::new();
        for index in 0..self.directory.len() {
            let entry = self.directory.entry(index).map_err(damaged)?;
            let name = entry.name().map_err(damaged)?;
            // macOS adds a twin of each file, which has its name and none of its content.
            if !name.ends_with('/') && !name.starts_with("__MACOSX/") {
                files.push(Listed { index, name: name.into(), comment: entry.comment().into() });
            }
        }
        Ok(files)
    }

    pub fn member(&self, index: usize) -> Result<ZipMember<'a>> {
        let entry = self.directory.entry(index).map_err(damaged)?;
        let inflated_len = match entry.compression() {
            _ if entry.encrypted() => return Err(error!(Unsupported, "it is encrypted")),
            CompressionMethod::Stored => None,
            CompressionMethod::Deflated => Some(to_usize(entry.size())),
            other => {
                return Err(error!(Unsupported, "its compression is {other}, and not deflate"));
            }
        };
        let header = entry.header_start();
        let next = self.starts.get(self.starts.partition_point(|start| *start <= header));
        let next = next.copied().unwrap_or(header);
        let stored = Place { header, len: entry.compressed_size(), next }.bytes_in(&self.region)?;
        Ok(ZipMember { stored, inflated_len, crc: entry.crc32() })
    }
}

impl<'a> ZipMember<'a> {
    /// The bytes, for reading at any offset. A deflated member is spooled.
    #[cfg(any(feature = "hdf5", feature = "zarr"))]
    pub fn into_region(self, limits: Limits) -> Result<Region<'a>> {
        let Some(len) = self.inflated_len else {
            return crate::store::Checksummed::wrap(self.stored, self.crc);
        };
        Deflated::new(self.stored, len, Some(self.crc)).spooled(limits)
    }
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
