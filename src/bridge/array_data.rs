//! The stored bytes of an array, which may be deflated or big-endian.

use crate::base::{Result, resize};
use crate::dtype::DType;
use crate::lazy::{BLOCK_BYTES, Cursor, LazyTensor, Source, filling};
use crate::store::Region;
use crate::tensor::Entry;
use crate::tensor::elements::normalise;

/// Fills a buffer from an offset.
pub(super) type ReadAt<'r> = Box<dyn FnMut(usize, &mut [u8]) -> Result<()> + 'r>;

pub(super) trait ArrayData<'a>: Send + Sync {
    fn reader(&self) -> ReadAt<'_>;

    /// See [`Source::verify`].
    fn verify(&self) -> Result<()>;

    /// There is no region if the bytes have to be inflated.
    fn region(&self) -> Option<&Region<'a>>;
}

impl<'a> ArrayData<'a> for Region<'a> {
    fn reader(&self) -> ReadAt<'_> {
        Box::new(|offset, out| self.read_at(offset, out))
    }

    fn verify(&self) -> Result<()> {
        Region::verify(self)
    }

    fn region(&self) -> Option<&Region<'a>> {
        Some(self)
    }
}

/// Fixed-width elements, whose `data` is the layout's span. They are used where they lie if they can be.
pub(super) fn numbers<'a>(
    entry: Entry,
    data: impl ArrayData<'a> + 'a,
    is_big_endian: bool,
) -> Result<LazyTensor<'a>> {
    let (dtype, width) = (entry.dtype, entry.layout.width());
    let is_big_endian = is_big_endian && width > 1;
    if let Some(region) = data.region().filter(|_| !is_big_endian) {
        return LazyTensor::stored(entry, region.clone());
    }
    Ok(LazyTensor::computed(entry, Numbers { data: Box::new(data), dtype, width, is_big_endian }))
}

/// Turns big-endian elements into little-endian ones. Text is UTF-32, as numpy has it.
pub(super) fn swap_bytes(dtype: DType, elements: &mut [u8]) {
    let unit = match dtype.width() {
        Some(width) if dtype.is_complex() => width / 2,
        Some(width) => width,
        None if dtype == DType::String => size_of::<char>(),
        None => return,
    };
    elements.chunks_exact_mut(unit).for_each(<[u8]>::reverse);
}

/// Numbers that can't be used where they lie.
struct Numbers<'a> {
    data: Box<dyn ArrayData<'a> + 'a>,
    dtype: DType,
    width: usize,
    is_big_endian: bool,
}

impl Source for Numbers<'_> {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let mut read_at = self.data.reader();
        Ok(filling(self.width, move |elements, buffer| {
            resize(buffer, elements.len().min(BLOCK_BYTES / self.width) * self.width)?;
            read_at(elements.start * self.width, buffer)?;
            if self.is_big_endian {
                swap_bytes(self.dtype, buffer);
            }
            normalise(self.dtype, buffer);
            Ok(elements.start)
        }))
    }

    fn next_cut(&self, position: usize) -> Option<usize> {
        self.data.region().filter(|region| !region.is_remote()).map(|_| position)
    }

    fn verify(&self) -> Result<()> {
        self.data.verify()
    }

    fn will_read(&self) {
        self.data.region().inspect(|region| region.will_read(0..u64::MAX));
    }

    fn is_slow_to_read(&self) -> bool {
        true
    }

    fn place_bytes(&self) -> usize {
        if self.data.region().is_some() { BLOCK_BYTES } else { crate::lazy::SLOW_READING_BYTES }
    }
}
