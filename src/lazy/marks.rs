//! Elements that stand for missing values, on their way through a change of dtype.

use crate::base::{Result, resize};
use crate::dtype::DType;
use crate::kernels::number::{CastMode, Number, Real};

pub(crate) struct Marks {
    /// The bits of each mark before and after the change.
    pairs: Vec<(u64, u64)>,
    /// The bits that mark a missing element afterwards, and that no value may therefore become.
    reserved: Vec<u64>,
    /// The bytes of an element before and after.
    widths: [usize; 2],
    /// The number 1, which every cast takes. It stands in for the missing elements during the change.
    one: u64,
}

impl Marks {
    /// It gives `None` if there are no marks.
    pub fn new([from, to]: [DType; 2], pairs: Vec<(u64, u64)>, reserved: Vec<u64>) -> Option<Self> {
        let one = Real::of(from)?.cast(Number::Integer(1), CastMode::Exact)?;
        let widths = [from.width()?, to.width()?];
        (!pairs.is_empty()).then_some(Self { pairs, reserved, widths, one })
    }

    /// The elements with a stand-in for each missing one.
    pub fn hide<'b>(&self, elements: &[u8], room: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        resize(room, elements.len())?;
        room.copy_from_slice(elements);
        for element in room.chunks_exact_mut(self.widths[0]) {
            if self.pairs.iter().any(|(mark, _)| *mark == bits_of(element)) {
                set_bits(element, self.one);
            }
        }
        Ok(room)
    }

    /// Puts the new marks into `changed`. It gives the position of the first value that has become a mark.
    pub fn restore(&self, elements: &[u8], changed: &mut [u8]) -> Option<usize> {
        let pairs =
            elements.chunks_exact(self.widths[0]).zip(changed.chunks_exact_mut(self.widths[1]));
        for (position, (before, after)) in pairs.enumerate() {
            match self.pairs.iter().find(|(mark, _)| *mark == bits_of(before)) {
                Some((_, new_mark)) => set_bits(after, *new_mark),
                None if self.reserved.contains(&bits_of(after)) => return Some(position),
                None => {}
            }
        }
        None
    }
}

#[inline]
fn bits_of(element: &[u8]) -> u64 {
    match *element {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => element.try_into().map_or(0, u64::from_le_bytes),
    }
}

#[inline]
fn set_bits(element: &mut [u8], bits: u64) {
    element.copy_from_slice(&bits.to_le_bytes()[..element.len()]);
}
