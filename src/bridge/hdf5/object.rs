//! The header of a group or a dataset, which is a list of messages.

use std::collections::HashSet;

use super::fields::Fields;
use super::file::{File, OVERHEAD};
use super::{damaged, unsupported};
use crate::base::{Error, Result, to_usize};

pub(super) const DATASPACE: u8 = 1;
pub(super) const LINK_INFO: u8 = 2;
pub(super) const DATATYPE: u8 = 3;
pub(super) const OLD_FILL_VALUE: u8 = 4;
pub(super) const FILL_VALUE: u8 = 5;
pub(super) const LINK: u8 = 6;
pub(super) const EXTERNAL_FILES: u8 = 7;
pub(super) const LAYOUT: u8 = 8;
pub(super) const FILTERS: u8 = 11;
pub(super) const ATTRIBUTE: u8 = 12;
const CONTINUATION: u64 = 16;
pub(super) const SYMBOL_TABLE: u8 = 17;
pub(super) const ATTRIBUTE_INFO: u8 = 21;
const LAST_KNOWN: u64 = 24;

/// The flags of a message.
pub(super) const IS_SHARED: u8 = 2;
const MUST_BE_KNOWN: u8 = 128;

pub(super) struct Header(Vec<Message>);

struct Message {
    kind: u8,
    flags: u8,
    fields: Fields,
}

impl Header {
    pub fn read(file: &File<'_>, address: u64) -> Result<Self> {
        let mut start = file.start_of(address)?;
        let (is_old, all) = (!start.starts_with(b"OHDR"), start.len());
        // The bytes between a message's flags and its fields.
        let (gap, first) = if is_old {
            if start.byte()? != 1 {
                return Err(damaged("a header").at_byte(address));
            }
            let len = start.skip(7)?.small(4)?;
            (3, file.read(address, len.saturating_add(16), "")?.at(16)?)
        } else {
            let flags = start.skip(5)?.byte()?;
            let if_set = |flag: u8, len: usize| if flags & flag != 0 { len } else { 0 };
            let len = start.skip(if_set(32, 16) + if_set(16, 4))?.small(1 << (flags & 3))?;
            let prefix = all - start.len();
            let block = file.checked(address, len.saturating_add(prefix), "OHDR")?;
            (if_set(4, 2), block.at(prefix - 4)?)
        };
        let (mut messages, mut due, mut seen) = (Vec::new(), vec![first], HashSet::new());
        let kind_len = if is_old { 2 } else { 1 };
        while let Some(mut block) = due.pop() {
            while block.len() >= kind_len + 3 + gap {
                let (kind, len, flags) = (block.number(kind_len)?, block.small(2)?, block.byte()?);
                let mut fields = block.skip(gap)?.take(len)?;
                file.count(len + OVERHEAD)?;
                if kind == CONTINUATION {
                    let (next, len) = (fields.pointer()?, to_usize(fields.length()?));
                    if !seen.insert(next) {
                        return Err(damaged("a header").at_byte(address));
                    }
                    file.count(len.min(to_usize(file.region.len())))?;
                    due.push(match is_old {
                        true => file.read(next, len, "")?,
                        false => file.checked(next, len.saturating_sub(4), "OCHK")?,
                    });
                } else if kind <= LAST_KNOWN {
                    messages.push(Message { kind: kind as u8, flags, fields });
                } else if flags & MUST_BE_KNOWN != 0 {
                    return Err(unsupported(format_args!("the message {kind} of a header")));
                }
            }
        }
        Ok(Self(messages))
    }

    pub fn has(&self, kind: u8) -> bool {
        self.0.iter().any(|message| message.kind == kind)
    }

    pub fn all(&self, file: &File<'_>, kind: u8) -> impl Iterator<Item = Result<Fields>> {
        let own = self.0.iter().filter(move |message| message.kind == kind);
        own.map(move |one| resolved(file, kind, one.fields.clone(), one.flags & IS_SHARED != 0))
    }

    pub fn find(&self, file: &File<'_>, kind: u8) -> Result<Option<Fields>> {
        self.all(file, kind).next().transpose()
    }

    pub fn required(&self, file: &File<'_>, kind: u8) -> Result<Fields> {
        self.find(file, kind)?.ok_or_else(|| damaged("its header"))
    }
}

/// A shared message only points to the real one, as to a datatype that has a name.
pub(super) fn resolved(
    file: &File<'_>,
    kind: u8,
    mut fields: Fields,
    is_shared: bool,
) -> Result<Fields> {
    if !is_shared {
        return Ok(fields);
    }
    let address = match (fields.byte()?, fields.byte()?) {
        (1, _) => fields.skip(6 + file.sizes.length)?.pointer()?,
        (2, _) | (3, 2) => fields.pointer()?,
        _ => return Err(shared_in_a_table()),
    };
    let mut messages = Header::read(file, address)?.0.into_iter();
    let real = messages.find(|one| one.kind == kind && one.flags & IS_SHARED == 0);
    real.map(|real| real.fields).ok_or_else(|| damaged("a shared message"))
}

pub(super) fn shared_in_a_table() -> Error {
    unsupported("a table of shared messages")
}
