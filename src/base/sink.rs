//! Where bytes go that have to be made: straight into their final place, or through a bounded
//! buffer into a writer.

use std::io::{self, Write};

pub(crate) struct Sink<'s> {
    buffer: &'s mut [u8],
    filled: usize,
    /// Without one, the buffer is the final place, and has room for everything.
    drain: Option<&'s mut dyn Write>,
}

impl<'s> Sink<'s> {
    pub fn in_place(buffer: &'s mut [u8]) -> Self {
        Self { buffer, filled: 0, drain: None }
    }

    pub fn through(buffer: &'s mut [u8], drain: &'s mut dyn Write) -> Self {
        Self { buffer, filled: 0, drain: Some(drain) }
    }

    /// The most that [`reserve`](Self::reserve) can give.
    pub fn capacity(&self) -> usize {
        self.buffer.len()
    }

    /// The next `len` bytes of output, for the caller to fill.
    #[inline]
    pub fn reserve(&mut self, len: usize) -> io::Result<&mut [u8]> {
        if len > self.buffer.len() - self.filled {
            self.flush()?;
        }
        let room = self.buffer[self.filled..].get_mut(..len).ok_or(io::ErrorKind::WriteZero)?;
        self.filled += len;
        Ok(room)
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() > self.buffer.len() {
            self.flush()?;
            return self.drain.as_mut().ok_or(io::ErrorKind::WriteZero)?.write_all(bytes);
        }
        self.reserve(bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        match &mut self.drain {
            Some(drain) => drain.write_all(&self.buffer[..std::mem::take(&mut self.filled)]),
            None => Ok(()),
        }
    }
}
