//! The values of a page that has a dictionary: runs of one index, and runs of packed ones.

use std::ops::Range;

use bytes::{Buf, Bytes};

use crate::base::{leb128, to_usize};
use crate::kernels::indexes::{look_up, unpack};

const GROUP: usize = 8;
const STEP_GROUPS: usize = 128;

pub(super) struct Indexes {
    bytes: Bytes,
    bits: usize,
    /// What is left of the present run: the repeats of an index, or groups that are still packed.
    repeats: (u32, usize),
    packed_groups: usize,
    /// Indexes that are ready, and which of them are left.
    ready: (Vec<[u32; GROUP]>, Range<usize>),
}

impl Indexes {
    /// A page without values may lack even its width.
    pub fn new(mut bytes: Bytes) -> Self {
        let bits = bytes.try_get_u8().unwrap_or(0).into();
        Self { bytes, bits, repeats: (0, 0), packed_groups: 0, ready: (Vec::new(), 0..0) }
    }

    /// Fills `out` with the entries of the next indexes. It gives `None` if those are damaged or too few.
    pub fn decode(&mut self, dictionary: &[u8], width: usize, mut out: &mut [u8]) -> Option<()> {
        while !out.is_empty() {
            if self.ready.1.is_empty() {
                self.refill()?;
            }
            let (all, left) = &mut self.ready;
            let taken = left.start..left.end.min(left.start + out.len() / width);
            left.start = taken.end;
            look_up(
                dictionary,
                width,
                all.as_flattened().get(taken.clone())?,
                out.split_off_mut(..taken.len() * width)?,
            )?;
        }
        Some(())
    }

    fn refill(&mut self) -> Option<()> {
        if self.repeats.1 == 0 && self.packed_groups == 0 {
            self.next_run()?;
        }
        let (all, left) = &mut self.ready;
        if self.repeats.1 > 0 {
            *left = 0..self.repeats.1.min(STEP_GROUPS * GROUP);
            self.repeats.1 -= left.end;
            all.clear();
            all.resize(left.end.div_ceil(GROUP), [self.repeats.0; GROUP]);
            return Some(());
        }
        let groups = self.packed_groups.min(STEP_GROUPS);
        self.packed_groups -= groups;
        all.resize(groups, [0; GROUP]);
        unpack(self.bits, &self.bytes, all);
        // The last group's padding may be missing, but no index may.
        let len = (groups * self.bits).min(self.bytes.len());
        *left = 0..(len * 8).checked_div(self.bits).unwrap_or(groups * GROUP);
        self.bytes.advance(len);
        (left.end > 0 || groups == 0).then_some(())
    }

    fn next_run(&mut self) -> Option<()> {
        let (header, len) = leb128::read(&self.bytes).filter(|_| self.bits <= 32)?;
        self.bytes.advance(len);
        if header & 1 == 1 {
            self.packed_groups = to_usize(header >> 1);
        } else {
            self.repeats = (
                self.bytes.try_get_uint_le(self.bits.div_ceil(8)).ok()? as u32,
                to_usize(header >> 1),
            );
        }
        Some(())
    }
}
