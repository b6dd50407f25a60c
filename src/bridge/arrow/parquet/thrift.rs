//! Just enough of Thrift's compact protocol to check what the `parquet` crate would trust.

use std::collections::BTreeSet;

use crate::base::{Result, error};

const MAX_DEPTH: usize = 16;
/// The crate recurses through a schema, whose lists take two levels each.
const MAX_SCHEMA_DEPTH: usize = 80;

/// Calls `visit` with the path of field numbers to each integer and each struct's start, for which
/// the value is 0. Gives the bytes that the outer struct takes.
pub(super) fn walk(bytes: &[u8], visit: &mut dyn FnMut(&[i64], i64)) -> Result<usize> {
    let mut walk = Walk { rest: bytes, path: Vec::new(), visit };
    walk.value(STRUCT, 0)?;
    Ok(bytes.len() - walk.rest.len())
}

/// Gives the leaf columns that are encrypted.
pub(super) fn check_footer(footer: &[u8]) -> Result<BTreeSet<usize>> {
    let (mut open, mut is_sound, mut leaf, mut encrypted) =
        (Vec::<i64>::new(), true, 0usize, BTreeSet::new());
    walk(footer, &mut |path, value| match path {
        // An element of the schema, which may then say how many children follow it.
        [2] => {
            while open.pop_if(|left| *left <= 0).is_some() {}
            open.last_mut().into_iter().for_each(|left| *left -= 1);
        }
        [2, 5] => {
            open.push(value);
            is_sound &=
                open.len() <= MAX_SCHEMA_DEPTH && (0..=footer.len() as i64).contains(&value);
        }
        [4] => leaf = 0,
        [4, 1] => leaf += 1,
        [4, 1, 8] => _ = encrypted.insert(leaf.saturating_sub(1)),
        _ => {}
    })?;
    if is_sound {
        Ok(encrypted)
    } else {
        Err(error!(Malformed, "its schema is nested too deep, or claims too many fields"))
    }
}

const STRUCT: u8 = 12;

struct Walk<'w> {
    rest: &'w [u8],
    path: Vec<i64>,
    visit: &'w mut dyn FnMut(&[i64], i64),
}

impl Walk<'_> {
    fn value(&mut self, kind: u8, depth: usize) -> Result<()> {
        match kind {
            _ if depth > MAX_DEPTH => return Err(error!(Malformed, "it is nested too deep")),
            1..=3 => _ = self.byte()?,
            4..=6 => {
                let value = self.signed()?;
                (self.visit)(&self.path, value);
            }
            7 => self.skip(8)?,
            8 => self.unsigned().and_then(|len| self.skip(len))?,
            9 | 10 => {
                let header = self.byte()?;
                let len = if header >> 4 == 15 { self.unsigned()? } else { (header >> 4).into() };
                (0..len).try_for_each(|_| self.value(header & 15, depth + 1))?;
            }
            STRUCT => self.fields(depth)?,
            13 => self.skip(16)?,
            _ => return Err(error!(Malformed, "it has the unknown Thrift type {kind}")),
        }
        Ok(())
    }

    fn fields(&mut self, depth: usize) -> Result<()> {
        (self.visit)(&self.path, 0);
        let mut number = 0i64;
        loop {
            let header = self.byte()?;
            number = match header >> 4 {
                _ if header & 15 == 0 => return Ok(()),
                0 => self.signed()?,
                step => number.wrapping_add(step.into()),
            };
            self.path.push(number);
            match header & 15 {
                // A field's bool is its type.
                kind @ (1 | 2) => (self.visit)(&self.path, (kind == 1).into()),
                kind => self.value(kind, depth + 1)?,
            }
            self.path.pop();
        }
    }

    fn byte(&mut self) -> Result<u8> {
        self.rest.split_off_first().copied().ok_or_else(|| error!(Malformed, "it ends too early"))
    }

    fn skip(&mut self, len: u64) -> Result<()> {
        let skipped = usize::try_from(len).ok().and_then(|len| self.rest.split_off(..len));
        skipped.map(drop).ok_or_else(|| error!(Malformed, "it ends too early"))
    }

    fn unsigned(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(error!(Malformed, "it has a varint that is too long"))
    }

    fn signed(&mut self) -> Result<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }
}
