//! Checks that a zip is all of its file. The `zip` crate, like every reader of zips, passes over any bytes
//! around one, and keeps only the last of the members that have one name.

use std::collections::HashSet;

use byteorder::{ByteOrder, LittleEndian};

use crate::base::{Error, Limits, Quoted, Result, error, to_usize};
use crate::codec::Input;
use crate::store::Region;

const ENTRY: &[u8] = b"PK\x01\x02";
const ENTRY_LEN: usize = 46;
const ZIP64_END: &[u8] = b"PK\x06\x06";
const ZIP64_LOCATOR: &[u8] = b"PK\x06\x07";
const END: &[u8] = b"PK\x05\x06";

/// Walks the records from the directory's `start`. They must list `members` different names, and end with the file.
///
/// If names `may_repeat`, it gives where each record's member starts, since the crate forgets the replaced ones.
pub(super) fn check(
    zip: &Region<'_>,
    start: u64,
    members: usize,
    may_repeat: bool,
    limits: Limits,
) -> Result<Vec<u64>> {
    let mut input = Input::whole(zip.clone(), limits)?;
    input.skip(start)?;
    let (mut names, mut starts) = (HashSet::new(), Vec::new());
    while input.peek(4)?.starts_with(ENTRY) {
        let name_len = to_usize(number(&mut input, 28, 2)?);
        let others_len = number(&mut input, 30, 2)? + number(&mut input, 32, 2)?;
        // All ones stand for a larger number, which is stated elsewhere.
        starts
            .extend(Some(number(&mut input, 42, 4)?).filter(|at| may_repeat && *at < 0xffff_ffff));
        input.skip(ENTRY_LEN)?;
        let name = input.peek_exact(name_len)?;
        if !names.insert(name.to_vec()) && !may_repeat {
            let name = String::from_utf8_lossy(name);
            return Err(error!(Malformed, "the zip has two members called {}", Quoted(&name)));
        }
        input.skip(name_len as u64 + others_len)?;
        limits.check_header(to_usize(input.position() - start))?;
    }
    if input.peek(4)?.starts_with(ZIP64_END) {
        let len = number(&mut input, 4, 8)?;
        input.skip(len.saturating_add(12))?;
    }
    if input.peek(4)?.starts_with(ZIP64_LOCATOR) {
        input.skip(20)?;
    }
    if names.len() != members || !input.peek(4)?.starts_with(END) {
        return Err(error!(Malformed, "the zip is damaged: its directory doesn't end as stated"));
    }
    let comment_len = number(&mut input, 20, 2)?;
    input.skip(22 + comment_len)?;
    if input.is_at_end()? {
        Ok(starts)
    } else {
        Err(stray_bytes(zip, input.position(), "follow the zip"))
    }
}

/// The field at this offset in the record that comes next.
fn number(input: &mut Input<'_>, offset: usize, width: usize) -> Result<u64> {
    let field = input.peek_exact(offset + width)?.split_at(offset).1;
    Ok(LittleEndian::read_uint(field, width))
}

/// The error for bytes at this position that are no part of the zip.
pub(super) fn stray_bytes(zip: &Region<'_>, position: u64, place: &str) -> Error {
    let mut start = [0; 4];
    match zip.read_at(position, &mut start) {
        Ok(()) if start == super::stored::SIGNATURE => error!(
            Malformed,
            "it is several zips in a row, as a .distcp is, or a file that was saved to twice; \
             save each to a file of its own"
        ),
        _ => error!(Malformed, "stray bytes {place}").at_byte(position),
    }
}
