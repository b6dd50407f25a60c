//! Holds a footer against its file. One that leaves out a row group, or that belongs to the last of several
//! files in a row, would give the wrong rows.

use std::ops::Range;

use super::super::MAGIC;
use super::footer::{Chunk, Footer, Reach};
use super::pages::PageHeader;
use crate::base::{Result, WarningKind, Warnings, error};
use crate::store::Region;

/// Where one file ends and the next begins.
const SEAM: &[u8] = b"PAR1PAR1";
/// The most bytes to look at in one read.
const WINDOW_BYTES: u64 = 64 << 10;

/// `body` is all that lies before the footer.
pub(super) fn check(body: &Region<'_>, footer: &Footer<'_>, warnings: &mut Warnings) -> Result<()> {
    // Behind a URL this would be one more request for each part, and the footer's offsets tell as much.
    if !body.is_remote()
        && body.slice(0, body.len().min(MAGIC.len() as u64))?.load()?.bytes() != MAGIC
    {
        return Err(error!(Malformed, "it ends as a Parquet file, but doesn't start as one"));
    }
    refuse_joined_files(body, footer.listed_end.max(MAGIC.len() as u64))?;

    let is_here = |chunk: &&Chunk| chunk.reach == Reach::Here && chunk.stored_len > 0;
    let mut extents = Vec::from_iter(footer.chunks.iter().filter(is_here).map(Chunk::extent));
    extents.sort_unstable_by_key(|extent| extent.start);
    if !extents.is_sorted_by(|one, next| one.end <= next.start) {
        return Err(error!(Malformed, "the footer lists the same pages twice"));
    } else if footer.chunks.iter().any(|chunk| chunk.reach != Reach::Here) {
        // The pages of an encrypted chunk can't be told from other bytes.
        return Ok(());
    }

    extents.extend_from_slice(&footer.extras);
    extents.push(body.len()..u64::MAX);
    extents.sort_by_key(|extent| extent.start);
    let mut covered = MAGIC.len() as u64;
    for extent in extents {
        if extent.start > covered {
            check_gap(body, covered..extent.start, warnings)?;
        }
        covered = covered.max(extent.end);
    }
    Ok(())
}

/// A footer's offsets count from the start of its own file. So if other files come before that, what it
/// lists ends too early by at least their length.
fn refuse_joined_files(body: &Region<'_>, listed_end: u64) -> Result<()> {
    let unlisted = body.len().saturating_sub(listed_end);
    let mut end = unlisted + MAGIC.len() as u64;
    while end >= SEAM.len() as u64 {
        let start = end.saturating_sub(WINDOW_BYTES);
        let window = body.slice(start, end - start)?.load()?;
        if let Some(at) = window.bytes().windows(SEAM.len()).rposition(|bytes| bytes == SEAM) {
            let why = "another Parquet file starts here. Files can't be joined end to end; put them \
                       in a folder instead";
            return Err(error!(Malformed, "{why}").at_byte(start + (at + MAGIC.len()) as u64));
        }
        end = start + SEAM.len() as u64 - 1;
    }
    Ok(())
}

/// Writers leave padding and Thrift structs between chunks. A zero parses as an empty struct.
fn check_gap(body: &Region<'_>, gap: Range<u64>, warnings: &mut Warnings) -> Result<()> {
    let window = body.slice(gap.start, (gap.end - gap.start).min(WINDOW_BYTES))?.load()?;
    let mut rest = window.bytes();
    while !rest.is_empty() {
        let Ok((header, len)) = PageHeader::parse(rest) else {
            let stray = format!("bytes {} to {}", gap.start, gap.end);
            warnings.add_about(WarningKind::PartLeftOut, [stray]);
            break;
        };
        if header.values > 0 {
            let error = error!(Malformed, "the file has pages that its footer doesn't list");
            return Err(error.at_byte(gap.start + (window.len() - rest.len()) as u64));
        }
        rest = rest.split_at(len).1;
    }
    Ok(())
}
