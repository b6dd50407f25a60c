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

pub(super) fn after_header<'a>(zip: &Region<'a>, header: u64, len: u64) -> Result<Region<'a>> {
    if zip.in_memory().is_some() {
        return find(zip, header, len);
    }
    zip.slice(header, len)?;
    let zip = zip.clone().into_owned()?;
    Ok(Region::of_blob(Arc::new(Unfound { zip, header, len, found: OnceLock::new() })))
}

fn find<'a>(zip: &Region<'a>, header: u64, len: u64) -> Result<Region<'a>> {
    let mut fixed = [0; FIXED_LEN];
    zip.read_at(header, &mut fixed)?;
    if !fixed.starts_with(SIGNATURE) {
        return Err(error!(Malformed, "the zip is damaged: a member has no header").at_byte(header));
    }
    let [.., a, b, c, d] = fixed;
    let [name, extra] = [[a, b], [c, d]].map(|len| u64::from(u16::from_le_bytes(len)));
    zip.slice(header + FIXED_LEN as u64 + name + extra, len)
}

struct Unfound {
    zip: Region<'static>,
    header: u64,
    len: u64,
    found: OnceLock<Region<'static>>,
}

impl Unfound {
    fn found(&self) -> Result<&Region<'static>> {
        if let Some(found) = self.found.get() {
            return Ok(found);
        }
        let found = find(&self.zip, self.header, self.len)?;
        Ok(self.found.get_or_init(|| found))
    }
}

impl Blob for Unfound {
    fn len(&self) -> u64 {
        self.len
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
                self.zip.will_read(self.header + range.start..self.header + range.end + USUAL_LEN)
            }
        }
    }

    fn is_remote(&self) -> bool {
        self.zip.is_remote()
    }
}
