//! Where a file has its pickle and its storages: in a zip, or one after another.

use std::collections::HashMap;

use super::pickle::{Id, Pickle, Value};
use super::view::Storage;
use crate::base::{Limits, Quoted, Result, error, to_usize};
use crate::bridge::zip::{Deflated, Zip, ZipMember};
use crate::codec::Input;
use crate::store::{Checksummed, Region};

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

pub(super) struct Storages<'a> {
    pub file: Region<'a>,
    pub is_big_endian: bool,
    /// A zip, with the member of each key. The other form has all its storages in `found`.
    zip: Option<(Zip<'a>, HashMap<String, usize>)>,
    /// The views of one storage share the test of its checksum.
    found: HashMap<String, Bytes<'a>>,
}

impl<'a> Storages<'a> {
    pub fn read(mut input: Input<'a>, limits: Limits) -> Result<(Pickle, Self)> {
        match input.peek(16)? {
            start if is_legacy(start) => Self::of_legacy(input.into_rest()?, limits),
            [0x80, 2..=5, ..] => {
                Err(error!(Unsupported, "this is a pickle that torch.save didn't write"))
            }
            _ => Self::of_zip(Zip::open(input.into_rest()?, &limits)?, limits),
        }
    }

    pub fn get(&mut self, key: &str) -> Result<Bytes<'a>> {
        if let Some(found) = self.found.get(key) {
            return Ok(found.clone());
        }
        let member = self.zip.as_ref().and_then(|(zip, keys)| Some(zip.member(*keys.get(key)?)));
        let member =
            member.ok_or_else(|| error!(Malformed, "the storage {} is missing", Quoted(key)))?;
        Ok(self.found.entry(key.into()).or_insert(bytes_of(member?)?).clone())
    }

    fn of_zip(zip: Zip<'a>, limits: Limits) -> Result<(Pickle, Self)> {
        let files = zip.files()?;
        crate::bridge::zip::refuse_other_kinds(&files)?;
        let roots = files.iter().filter_map(|file| file.name.strip_suffix("data.pkl"));
        let root = roots
            .filter(|root| root.is_empty() || root.ends_with('/'))
            .min_by_key(|root| root.len());
        let root = root.ok_or_else(|| error!(Malformed, "the zip has no data.pkl"))?;
        let inside =
            || files.iter().filter_map(|file| Some((file.name.strip_prefix(root)?, file.index)));
        let open = |wanted: &str| {
            let index = inside().find(|(name, _)| *name == wanted).map(|(_, index)| index);
            index.map(|index| input_of(zip.member(index)?, limits)).transpose()
        };
        let is_big_endian =
            match open("byteorder")?.as_mut().map(|input| input.peek(8)).transpose()? {
                None | Some(b"little") => false,
                Some(b"big") => true,
                Some(_) => {
                    return Err(error!(Malformed, "its byte order is neither little nor big"));
                }
            };
        let mut input = open("data.pkl")?.ok_or_else(crate::codec::no_member)?;
        let pickle = Pickle::read(&mut input, limits)?;
        // Reading the last byte tests the checksum.
        if !input.peek(1)?.is_empty() {
            return Err(error!(Malformed, "bytes follow the pickle"));
        }
        let keys =
            inside().filter_map(|(name, index)| Some((name.strip_prefix("data/")?.into(), index)));
        let (file, keys) = (zip.region.clone(), keys.collect());
        Ok((pickle, Self { file, is_big_endian, zip: Some((zip, keys)), found: HashMap::new() }))
    }

    /// Three pickles about the file, the object, and the keys of the storages that follow. Each of those is
    /// little-endian, behind the number of its elements.
    fn of_legacy(file: Region<'a>, limits: Limits) -> Result<(Pickle, Self)> {
        let mut input = Input::whole(file.clone(), limits)?;
        (0..3).try_for_each(|_| Pickle::read(&mut input, limits).map(drop))?;
        let (pickle, keys) = (Pickle::read(&mut input, limits)?, Pickle::read(&mut input, limits)?);
        let ids = (0..pickle.values.len() as u32).map(Id);
        let stated = ids.filter_map(|id| Storage::of(&pickle, id));
        let sizes: HashMap<_, _> = stated.map(|storage| (storage.key, storage.size())).collect();
        let wrong = || error!(Malformed, "its storages are not those of its pickle");
        let (mut found, mut position) = (HashMap::new(), input.position());
        for key in keys.items(keys.root).ok_or_else(wrong)? {
            let Value::Text(key) = keys.get(*key) else { return Err(wrong()) };
            let [count, len] = *sizes.get(&**key).ok_or_else(wrong)?;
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

fn input_of(member: ZipMember<'_>, limits: Limits) -> Result<Input<'_>> {
    match bytes_of(member)? {
        Bytes::Stored(region) => {
            region.will_read(0..u64::MAX);
            Input::whole(region, limits)
        }
        Bytes::Deflated(member, [stored, len]) => {
            limits.check_expansion(stored, len)?;
            Ok(Input::pipe(member.inflating(), limits))
        }
    }
}
