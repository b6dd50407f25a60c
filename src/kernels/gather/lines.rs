//! Kernels for one output row. With a constant step, the compiler vectorises a plain loop.

use multiversion::multiversion;

use super::Axis;

/// Takes a row's place in the output, and its contiguous elements.
pub(super) type RowKernel = fn(&mut [u8], &[u8]);

#[inline(always)]
pub(super) fn one_by_one<'o, const W: usize>(
    bytes: &[u8],
    mut offset: usize,
    axis: Axis,
    out: impl Iterator<Item = &'o mut [u8; W]>,
) {
    for element in out {
        element.copy_from_slice(&bytes[offset..offset + W]);
        offset = axis.step(offset, 1);
    }
}

/// Elements that lie `STEP` elements apart, which is -1 or 2 and more.
#[derive(Clone, Copy)]
pub(super) struct Line<'s, const W: usize, const STEP: isize> {
    /// The line starts with the first of these; or, if it is reversed, with the last.
    elements: &'s [[u8; W]],
}

impl<'s, const W: usize, const STEP: isize> Line<'s, W, STEP> {
    pub fn new(bytes: &'s [u8], origin: usize) -> Self {
        Self {
            elements: if STEP < 0 {
                bytes[..origin + W].as_rchunks().1
            } else {
                bytes[origin..].as_chunks().0
            },
        }
    }

    /// Copies the line's elements from the `first` on.
    #[inline(always)]
    pub fn copy(self, first: usize, out: &mut [[u8; W]]) {
        if STEP < 0 {
            return self.copy_before_last(first, out);
        }
        // The source may end with the last element, before its step does.
        let Some((last, out)) = out.split_last_mut() else { return };
        *last = self.elements[(first + out.len()) * STEP as usize];
        self.copy_before_last(first, out);
    }

    /// As [`copy`](Self::copy), if the line goes on after these elements.
    #[inline(always)]
    pub fn copy_before_last(self, first: usize, out: &mut [[u8; W]]) {
        let (step, len) = (STEP.unsigned_abs(), out.len());
        if STEP < 0 {
            let elements = &self.elements[self.elements.len() - first - len..][..len];
            out.iter_mut().zip(elements.iter().rev()).for_each(|(out, element)| *out = *element);
        } else {
            let steps = self.elements[first * step..][..len * step].chunks_exact(step);
            out.iter_mut().zip(steps).for_each(|(out, elements)| *out = elements[0]);
        }
    }
}

#[multiversion(targets("x86_64+avx2", "x86_64+sse4.1"))]
pub(super) fn stepped<const W: usize, const STEP: isize>(
    line: Line<'_, W, STEP>,
    out: &mut [[u8; W]],
) {
    line.copy(0, out);
}
