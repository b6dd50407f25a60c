//! A deflated member, which is inflated as it is read and tested against its checksum at its end.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;

use super::is_of_region;
use crate::base::{Result, error};
use crate::bridge::array_data::{ArrayData, ReadAt};
use crate::store::{Region, RegionReader};

#[derive(Clone)]
pub(in crate::bridge) struct Deflated<'a> {
    stored: Region<'a>,
    len: usize,
    crc: Option<u32>,
    /// Where the array starts among the inflated bytes.
    pub start: usize,
    is_verified: Arc<AtomicBool>,
}

impl<'a> Deflated<'a> {
    pub fn new(stored: Region<'a>, len: usize, crc: Option<u32>) -> Self {
        Self { stored, len, crc, start: 0, is_verified: Arc::new(crc.is_none().into()) }
    }

    /// All that it inflates to.
    #[cfg(any(feature = "pytorch", feature = "hdf5", feature = "zarr"))]
    pub fn spooled(&self, limits: crate::base::Limits) -> Result<Region<'static>> {
        limits.check_inflation(crate::base::to_usize(self.stored.len()), self.len)?;
        let mut spool = crate::store::Spool::default();
        spool.read_from(&mut self.inflating(), self.len)?;
        spool.finish()
    }

    pub fn inflating(&self) -> Inflating<'a> {
        let stored = BufReader::with_capacity(64 << 10, self.stored.reader());
        Inflating {
            decoder: CrcReader::new(DeflateDecoder::new(stored)),
            left: self.len,
            crc: self.crc,
        }
    }
}

impl<'a> ArrayData<'a> for Deflated<'a> {
    fn reader(&self) -> ReadAt<'_> {
        self.stored.will_read(0..u64::MAX);
        let mut inflating = self.inflating();
        Box::new(move |offset, out| {
            if self.len - inflating.left > self.start + offset {
                inflating = self.inflating();
            }
            let gap = self.start + offset - (self.len - inflating.left);
            io::copy(&mut inflating.by_ref().take(gap as u64), &mut io::sink())?;
            inflating.read_exact(out)?;
            self.is_verified.fetch_or(inflating.left == 0, Ordering::Relaxed);
            Ok(())
        })
    }

    fn verify(&self) -> Result<()> {
        if !self.is_verified.load(Ordering::Relaxed) {
            io::copy(&mut self.inflating(), &mut io::sink())?;
            self.is_verified.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    fn region(&self) -> Option<&Region<'a>> {
        None
    }
}

pub(in crate::bridge) struct Inflating<'a> {
    decoder: CrcReader<DeflateDecoder<BufReader<RegionReader<'a>>>>,
    left: usize,
    crc: Option<u32>,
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
        if self.left == 0 && self.crc.is_some_and(|crc| crc != self.decoder.crc().sum()) {
            return Err(error!(Malformed, "the deflated array fails its checksum").into());
        }
        Ok(len)
    }
}
