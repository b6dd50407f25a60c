//! A hash of the elements, whatever their format and layout.

use sha2::{Digest, Sha256};

use crate::base::{Result, check_cancelled};
use crate::lazy::LazyTensor;
use crate::tensor::Tensor;

const STEP_BYTES: usize = 4 << 20;

impl Tensor<'_> {
    /// The SHA-256 of the elements in row-major order, which is the same in every format and layout.
    ///
    /// A fixed-width element is its little-endian bytes. A string or binary element is its length as a
    /// little-endian u64, and then its bytes; a media element is its tag and its payload, each like that.
    ///
    /// # Errors
    ///
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn digest(&self) -> Result<[u8; 32]> {
        self.lazy().digest()
    }
}

impl LazyTensor<'_> {
    /// As [`Tensor::digest`], in bounded memory.
    ///
    /// # Errors
    ///
    /// Those of [`load`](Self::load).
    pub fn digest(&self) -> Result<[u8; 32]> {
        self.digest_with_progress(|_| {})
    }

    /// As [`digest`](Self::digest), telling `progress` each number of bytes that it has hashed.
    ///
    /// # Errors
    ///
    /// The same as there.
    pub fn digest_with_progress(&self, mut progress: impl FnMut(u64)) -> Result<[u8; 32]> {
        let (_entered, mut hasher) = (self.resources.enter(), Sha256::new());
        if self.dtype().width().is_some() {
            self.for_each_run(0..self.len(), &mut |bytes| {
                bytes.chunks(STEP_BYTES).try_for_each(|step| {
                    hasher.update(step);
                    progress(step.len() as u64);
                    check_cancelled()
                })
            })?;
            return Ok(hasher.finalize().into());
        }
        self.cursor()?.for_each(0..self.len(), |block| {
            for element in block.elements() {
                let tag = self.dtype().is_media().then_some(element.tag);
                for part in tag.into_iter().chain([element.data]) {
                    hasher.update((part.len() as u64).to_le_bytes());
                    hasher.update(part);
                }
            }
            Ok(())
        })?;
        Ok(hasher.finalize().into())
    }
}
