//! Elements that are computed from another tensor's, a group at a time.

use crate::base::{Result, resize};
use crate::lazy::{BLOCK_BYTES, Cursor, LazyTensor, Source, filling};
use crate::tensor::Entry;

/// A row-major tensor, each `made` of whose elements come from the next `taken` of `from`. `map` gets the
/// position of the first element to make, the bytes of some whole groups, and the room for theirs.
pub(super) fn mapped<'a>(
    entry: Entry,
    from: LazyTensor<'a>,
    [taken, made]: [usize; 2],
    map: impl Fn(usize, &[u8], &mut [u8]) + Send + Sync + 'a,
) -> LazyTensor<'a> {
    let width = entry.layout.width();
    LazyTensor::computed(entry, Mapped { from, taken, made, width, map })
}

struct Mapped<'a, F> {
    from: LazyTensor<'a>,
    taken: usize,
    made: usize,
    width: usize,
    map: F,
}

impl<F: Fn(usize, &[u8], &mut [u8]) + Send + Sync> Source for Mapped<'_, F> {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let Self { taken, made, width, .. } = *self;
        let (mut from, mut spare) = (self.from.cursor()?, Vec::new());
        Ok(filling(width, move |elements, buffer| {
            let groups = elements.start / made..elements.end.div_ceil(made);
            let (first, count) =
                (groups.start * made, groups.len().min(BLOCK_BYTES / (made * width)));
            resize(buffer, count * made * width)?;
            from.with_run(
                groups.start * taken..groups.end * taken,
                count * taken,
                &mut spare,
                |bytes| {
                    (self.map)(first, bytes, buffer);
                    Ok(first)
                },
            )
        }))
    }

    fn next_cut(&self, position: usize) -> Option<usize> {
        let cut = self.from.next_cut(position.div_ceil(self.made) * self.taken)?;
        cut.is_multiple_of(self.taken).then(|| cut / self.taken * self.made)
    }

    fn verify(&self) -> Result<()> {
        self.from.verify()
    }

    fn will_read(&self) {
        self.from.will_read();
    }

    fn is_slow_to_read(&self) -> bool {
        true
    }

    fn place_bytes(&self) -> usize {
        self.from.place_bytes() + BLOCK_BYTES
    }
}
