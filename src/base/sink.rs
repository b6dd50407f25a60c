//! Where bytes go that have to be made: straight into their final place, or through a bounded
//! buffer into a writer.

use std::io::{self, Write};

use super::copy_payload;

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

    pub fn is_in_place(&self) -> bool {
        self.drain.is_none()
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
        copy_payload(self.reserve(bytes.len())?, bytes);
        Ok(())
    }

    pub fn put_zeros(&mut self, mut len: usize) -> io::Result<()> {
        while len > 0 {
            let step = len.min(self.capacity().max(1));
            self.reserve(step)?.fill(0);
            len -= step;
        }
        Ok(())
    }

    /// As [`put`](Self::put), for bytes that may be too many to be worth a copy.
    pub fn pass(&mut self, bytes: &[u8]) -> io::Result<()> {
        const MIN_DIRECT_BYTES: usize = 64 << 10;
        if self.drain.is_none() || bytes.len() < MIN_DIRECT_BYTES {
            return self.put(bytes);
        }
        self.flush()?;
        self.drain.as_mut().map_or(Ok(()), |drain| drain.write_all(bytes))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        super::check_cancelled()?;
        match &mut self.drain {
            Some(drain) => drain.write_all(&self.buffer[..std::mem::take(&mut self.filled)]),
            None => Ok(()),
        }
    }
}
