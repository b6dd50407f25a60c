//! From a zip's directory to lazy tensors.

use super::{NAME_COMMENT, SUFFIX, safe_name};
use crate::base::{Remedy, Result, WarningKind, error, to_usize};
use crate::bridge::npy;
use crate::bridge::zip::{Deflated, Listed, Zip, ZipMember, is_zarr_document, refuse_other_kinds};
use crate::codec::{Container, Input, Listing, Member, Reading, Untaken, names, no_member};
use crate::lazy::LazyTensor;
use crate::store::{Checksummed, Region};

pub(super) fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let zip = Zip::open(input.into_rest()?, &reading.options.limits)?;
    let (mut members, mut indexes, mut others) = (Vec::new(), Vec::new(), Vec::new());
    let files = zip.files()?;
    if !files.iter().any(|file| file.name.ends_with(SUFFIX)) {
        check_is_empty(&files)?;
    }
    for file in files {
        match file.name.strip_suffix(SUFFIX) {
            Some(stored) => {
                members.push(Member::tensor(Some(real_name(stored, &file.comment))));
                indexes.push(file.index);
            }
            None => others.push(file.name),
        }
    }
    reading.warnings.add_about(WarningKind::MemberLeftOut, others);

    let mut untaken = Untaken::of(&zip.region);
    Ok(Container::new(Listing::new(members.clone(), move |position, reading| {
        let (index, member) =
            indexes.get(position).zip(members.get(position)).ok_or_else(no_member)?;
        let ZipMember { stored, inflated_len, crc } = zip.member(*index)?;
        untaken.take(to_usize(stored.len()), inflated_len.unwrap_or(0), reading)?;
        let tensor = match inflated_len {
            None => as_stored(stored, crc, reading),
            Some(len) => deflated(Deflated::new(stored, len, Some(crc)), len, reading),
        };
        Ok(tensor?.with_name(member.name.as_deref().unwrap_or_default()))
    })))
}

/// A zip without an array is npz only if it has nothing else.
fn check_is_empty(files: &[Listed]) -> Result<()> {
    refuse_other_kinds(files)?;
    let format_of = |file: &Listed| match &file.name {
        name if name.ends_with("/data.pkl") => Some("pytorch"),
        name => is_zarr_document(name).then_some("zarr"),
    };
    if let Some(format) = files.iter().find_map(format_of) {
        let error = error!(Unsupported, "this is not npz, and looks like {format}");
        return Err(error.with_remedy(Remedy::ChooseFormat));
    } else if !files.is_empty() {
        return Err(error!(Unsupported, "the zip has no {SUFFIX} file"));
    }
    Ok(())
}

/// The name in the member's comment, unless someone has renamed the member since.
fn real_name<'n>(stored: &'n str, comment: &'n str) -> &'n str {
    let fits =
        |real: &&str| names::is_made_up(stored, Some(safe_name(real).as_deref().unwrap_or(real)));
    comment.strip_prefix(NAME_COMMENT).filter(fits).unwrap_or(stored)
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
    mut member: Deflated<'a>,
    len: usize,
    reading: &mut Reading,
) -> Result<LazyTensor<'a>> {
    let mut input = Input::pipe(member.inflating(), reading.options.limits);
    let header = npy::header::read(&mut input, &reading.options.limits)?;
    member.start = to_usize(input.position());
    header.check_fills(len.saturating_sub(member.start))?;
    header.tensor(header.entry(&reading.options)?, member)
}
