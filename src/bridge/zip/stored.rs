//! Finds a member's bytes. They follow a header whose length only that header tells, so it is read
//! with them and not for a listing.

use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::base::{Result, error};
use crate::store::{Blob, Region};

pub(super) const SIGNATURE: &[u8] = b"PK\x03\x04";
const FIXED_LEN: usize = 30;
/// More than the header takes with a usual name and padding.
const USUAL_LEN: u64 = 512;
/// A member may be followed by a signature, its checksum, and two sizes of 8 bytes.
const MAX_DESCRIPTOR_LEN: u64 = 24;

/// What the directory tells of where a member lies.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub header: u64,
    /// Of its stored bytes.
    pub len: u64,
    /// Where the next member starts, or the directory.
    pub next: u64,
}

impl Place {
    pub fn bytes_in<'a>(self, zip: &Region<'a>) -> Result<Region<'a>> {
        if zip.in_memory().is_some() {
            return self.find(zip);
        }
        zip.slice(self.header, self.len)?;
        let zip = zip.clone().into_owned()?;
        Ok(Region::of_blob(Arc::new(Unfound { zip, place: self, found: OnceLock::new() })))
    }

    fn find<'a>(self, zip: &Region<'a>) -> Result<Region<'a>> {
        let damaged = |what, at| error!(Malformed, "the zip is damaged: {what}").at_byte(at);
        let mut fixed = [0; FIXED_LEN];
        zip.read_at(self.header, &mut fixed)?;
        if !fixed.starts_with(SIGNATURE) {
            return Err(damaged("a member has no header", self.header));
        }
        let [.., a, b, c, d] = fixed;
        let [name, extra] = [[a, b], [c, d]].map(|len| u64::from(u16::from_le_bytes(len)));
        let start = self.header + FIXED_LEN as u64 + name + extra;
        let bytes = zip.slice(start, self.len)?;
        match self.next.checked_sub(start + self.len) {
            Some(..=MAX_DESCRIPTOR_LEN) => Ok(bytes),
            Some(_) => Err(damaged("stray bytes follow a member", start + self.len)),
            None => Err(damaged("a member runs into the next", self.next)),
        }
    }
}

/// A member's bytes, whose header is read when they first are.
struct Unfound {
    zip: Region<'static>,
    place: Place,
    found: OnceLock<Region<'static>>,
}

impl Unfound {
    fn found(&self) -> Result<&Region<'static>> {
        if let Some(found) = self.found.get() {
            return Ok(found);
        }
        let found = self.place.find(&self.zip)?;
        Ok(self.found.get_or_init(|| found))
    }
}

impl Blob for Unfound {
    fn len(&self) -> u64 {
        self.place.len
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        Ok(self.found()?.read_at(offset, into)?)
    }

    fn read_each(&self, reads: &mut dyn Iterator<Item = (u64, &mut [u8])>) -> io::Result<()> {
        Ok(self.found()?.read_each(reads)?)
    }

    fn will_read(&self, range: Range<u64>) {
        match self.found.get() {
            Some(found) => found.will_read(range),
            None if range.is_empty() => {}
            None => {
                let header = self.place.header;
                self.zip.will_read(header + range.start..header + range.end + USUAL_LEN)
            }
        }
    }

    fn is_remote(&self) -> bool {
        self.zip.is_remote()
    }
}
