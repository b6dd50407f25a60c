//! One version of one file.

use std::io;
use std::ops::Range;

use bytes::Bytes;

use crate::base::{copy_payload, to_usize};

/// One version of one file, which can be read at any offset and from several threads.
///
/// ```
/// use std::io;
/// use std::sync::Arc;
///
/// use tensorwire::{OpenOptions, store::Blob};
///
/// struct Embedded(&'static [u8]);
///
/// impl Blob for Embedded {
///     fn len(&self) -> u64 {
///         self.0.len() as u64
///     }
///
///     fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
///         io::Read::read_exact(&mut &self.0[offset as usize..], into)
///     }
/// }
///
/// let model = Embedded(std::fs::read("samples/model.safetensors")?.leak());
/// assert_eq!(OpenOptions::new().open_blob(Arc::new(model))?.load()?.len(), 2);
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[expect(clippy::len_without_is_empty)]
pub trait Blob: Send + Sync {
    /// The number of bytes, which never changes.
    fn len(&self) -> u64;

    /// Fills `into` with the bytes from `offset` on. The library never asks for any past the end.
    ///
    /// # Errors
    ///
    /// The blob's own. It must fail if the file has changed since it was opened.
    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()>;

    /// As [`read_at`](Self::read_at), for many ranges, which a blob may serve together.
    ///
    /// # Errors
    ///
    /// The same as there.
    fn read_each(&self, reads: &mut dyn Iterator<Item = (u64, &mut [u8])>) -> io::Result<()> {
        for (offset, into) in reads {
            self.read_at(offset, into)?;
        }
        Ok(())
    }

    /// Says that these bytes will be read soon, after those that were named before. A remote blob fetches
    /// them ahead of its reads.
    fn will_read(&self, _range: Range<u64>) {}

    /// Whether each read waits for a network, so that a few long reads are better than many short ones.
    fn is_remote(&self) -> bool {
        false
    }

    /// Text that differs between the versions of the file, if there is any.
    fn version(&self) -> Option<String> {
        None
    }

    /// All the bytes, if they are in memory. Tensors then share them.
    fn in_memory(&self) -> Option<Bytes> {
        None
    }
}

impl Blob for Bytes {
    fn len(&self) -> u64 {
        Bytes::len(self) as u64
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let bytes = self.get(to_usize(offset)..).and_then(|rest| rest.get(..into.len()));
        copy_payload(into, bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn in_memory(&self) -> Option<Bytes> {
        Some(self.clone())
    }
}
