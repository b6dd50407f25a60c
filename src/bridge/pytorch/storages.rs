//! Where a file has its pickle and its storages: in a zip, or one after another.

use std::collections::{HashMap, HashSet};

use super::pickle::Pickle;
use super::view::Storage;
use crate::base::{Limits, Quoted, Result, WarningKind, Warnings, error, to_usize};
use crate::bridge::zip::{Deflated, Zip, ZipMember, refuse_other_kinds};
use crate::codec::Input;
use crate::store::{Checksummed, Region};

/// What `torch.save` puts in a zip besides the storages.
const USUAL_MEMBERS: &[&str] = &[
    "data.pkl",
    "byteorder",
    "version",
    ".format_version",
    ".storage_alignment",
    ".data/version",
    ".data/serialization_id",
];

/// The integer that is the first pickle of the form from before 1.6, behind its opcode and its length.
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

pub(super) fn is_legacy(start: &[u8]) -> bool {
    match start {
        // From protocol 4 on, a frame's opcode and length come first.
        [0x80, 4 | 5, 0x95, _, _, _, _, _, _, _, _, rest @ ..] => {
            rest.starts_with(LEGACY_MAGIC.split_at(5).0)
        }
        [0x80, _, rest @ ..] => rest.starts_with(LEGACY_MAGIC),
        _ => false,
    }
}

#[derive(Clone)]
pub(super) enum Bytes<'a> {
    Stored(Region<'a>),
    /// With the lengths that it has in the file, and inflated.
    Deflated(Deflated<'a>, [usize; 2]),
}

impl Bytes<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Stored(region) => to_usize(region.len()),
            Self::Deflated(_, [_, len]) => *len,
        }
    }
}

pub(super) struct Storages<'a> {
    pub file: Region<'a>,
    pub is_big_endian: bool,
    /// A zip, with the member of each key. The other form has all its storages in `found`.
    zip: Option<(Zip<'a>, HashMap<String, usize>)>,
    /// The views of one storage share the test of its checksum.
    found: HashMap<String, Bytes<'a>>,
}

impl<'a> Storages<'a> {
    pub fn read(
        mut input: Input<'a>,
        limits: Limits,
        warnings: &mut Warnings,
    ) -> Result<(Pickle<'a>, Self)> {
        // A `.distcp` with one piece in it looks just like a saved tensor, and only its name tells them apart.
        let name = input.location.as_ref().map(|file| file.name()).unwrap_or_default();
        if name.ends_with(super::distributed::EXTENSION) {
            return Err(error!(
                Unsupported,
                "this is a .distcp, which has pieces of a torch.distributed.checkpoint; name its folder"
            ));
        }
        match input.peek(16)? {
            start if is_legacy(start) => Self::of_legacy(input.into_rest()?, limits),
            [0x80, 2..=5, ..] => {
                Err(error!(Unsupported, "this is a pickle that torch.save didn't write"))
            }
            _ => Self::of_zip(Zip::open(input.into_rest()?, &limits)?, limits, warnings),
        }
    }

    pub fn get(&mut self, storage: &Storage<'_>) -> Result<Bytes<'a>> {
        let key = storage.key;
        if let Some(found) = self.found.get(key) {
            return Ok(found.clone());
        }
        let member = self.zip.as_ref().and_then(|(zip, keys)| Some(zip.member(*keys.get(key)?)));
        let member =
            member.ok_or_else(|| error!(Malformed, "the storage {} is missing", Quoted(key)))?;
        let (bytes, [_, stated]) = (bytes_of(member?)?, storage.size());
        if bytes.len() != stated {
            let (key, len) = (Quoted(key), bytes.len());
            return Err(error!(Malformed, "the storage {key} has {len} bytes, and not {stated}"));
        }
        Ok(self.found.entry(key.into()).or_insert(bytes).clone())
    }

    fn of_zip(zip: Zip<'a>, limits: Limits, warnings: &mut Warnings) -> Result<(Pickle<'a>, Self)> {
        let files = zip.files()?;
        refuse_other_kinds(&files)?;
        let roots = files.iter().filter_map(|file| file.name.strip_suffix("data.pkl"));
        let root = roots
            .filter(|root| root.is_empty() || root.ends_with('/'))
            .min_by_key(|root| root.len());
        let root = root.ok_or_else(|| error!(Malformed, "the zip has no data.pkl"))?;
        let open = |name: &str| {
            let file = files.iter().find(|file| file.name.strip_prefix(root) == Some(name));
            file.map(|file| region_of(zip.member(file.index)?, limits)).transpose()
        };
        let is_big_endian = open("byteorder")?.map_or(Ok(false), says_big_endian)?;
        let stored = open("data.pkl")?.ok_or_else(crate::codec::no_member)?;
        let pickle = Pickle::read(&stored, limits)?;
        stored.verify()?;
        if pickle.stored.len() < stored.len() {
            return Err(error!(Malformed, "bytes follow the pickle"));
        }

        let used: HashSet<&str> = storages_of(&pickle).map(|storage| storage.key).collect();
        let mut keys = HashMap::new();
        for file in &files {
            let name = file.name.strip_prefix(root).unwrap_or_default();
            if let Some(key) = name.strip_prefix("data/").filter(|key| used.contains(key)) {
                keys.insert(key.to_owned(), file.index);
            } else if !USUAL_MEMBERS.contains(&name) {
                warnings.add_about(WarningKind::MemberLeftOut, [&file.name]);
            }
        }
        let file = zip.region.clone();
        Ok((pickle, Self { file, is_big_endian, zip: Some((zip, keys)), found: HashMap::new() }))
    }

    /// Three pickles about the file, the object, and the keys of the storages that follow. Each of those is
    /// little-endian, behind the number of its elements.
    fn of_legacy(file: Region<'a>, limits: Limits) -> Result<(Pickle<'a>, Self)> {
        let mut position = 0;
        let mut next_pickle = || -> Result<Pickle<'a>> {
            let pickle = Pickle::read(&file.slice(position, file.len() - position)?, limits);
            let pickle = pickle.map_err(|error| error.shifted(position))?;
            position += pickle.stored.len();
            Ok(pickle)
        };
        (0..3).try_for_each(|_| next_pickle().map(drop))?;
        let (pickle, keys) = (next_pickle()?, next_pickle()?);
        let sizes: HashMap<_, _> =
            storages_of(&pickle).map(|storage| (storage.key, storage.size())).collect();
        let wrong = || error!(Malformed, "its storages are not those of its pickle");
        let mut found = HashMap::new();
        for key in keys.items(keys.root).ok_or_else(wrong)? {
            let key = keys.text(*key).filter(|key| !found.contains_key(*key)).ok_or_else(wrong)?;
            let [count, len] = *sizes.get(key).ok_or_else(wrong)?;
            // Behind a URL, this would be a request for each storage.
            if !file.is_remote() {
                let mut stored = [0; 8];
                file.read_at(position, &mut stored)?;
                (u64::from_le_bytes(stored) == count as u64).then_some(()).ok_or_else(wrong)?;
            }
            found.insert(key.to_string(), Bytes::Stored(file.slice(position + 8, len)?));
            position += 8 + len as u64;
        }
        if position < file.len() {
            return Err(error!(Malformed, "bytes follow the last storage").at_byte(position));
        }
        Ok((pickle, Self { file, is_big_endian: false, zip: None, found }))
    }
}

fn storages_of<'p>(pickle: &'p Pickle<'_>) -> impl Iterator<Item = Storage<'p>> {
    pickle.ids().filter_map(|id| Storage::of(pickle, id))
}

fn says_big_endian(byteorder: Region<'_>) -> Result<bool> {
    match byteorder.slice(0, byteorder.len().min(8))?.load()?.bytes() {
        b"little" => Ok(false),
        b"big" => Ok(true),
        _ => Err(error!(Malformed, "its byte order is neither little nor big")),
    }
}

/// PyTorch can be told to compute no checksums, and then writes 0.
fn bytes_of(ZipMember { stored, inflated_len, crc }: ZipMember<'_>) -> Result<Bytes<'_>> {
    Ok(match (inflated_len, Some(crc).filter(|crc| *crc != 0)) {
        (Some(len), crc) => {
            let lens = [to_usize(stored.len()), len];
            Bytes::Deflated(Deflated::new(stored, len, crc), lens)
        }
        (None, Some(crc)) => Bytes::Stored(Checksummed::wrap(stored, crc)?),
        (None, None) => Bytes::Stored(stored),
    })
}

/// A member that is needed whole. The arrays in a pickle are read later, so a deflated one is spooled.
fn region_of(member: ZipMember<'_>, limits: Limits) -> Result<Region<'_>> {
    match bytes_of(member)? {
        Bytes::Stored(region) => {
            region.will_read(0..u64::MAX);
            Ok(region)
        }
        Bytes::Deflated(member, _) => member.spooled(limits),
    }
}
