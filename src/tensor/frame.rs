//! Encoded output that still shares its payload.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, IoSlice, Write};

use bytes::{Buf, Bytes};
use smallvec::SmallVec;

use crate::base::{
    Result, Sink, Storage, Warning, Warnings, copy_payload, error, memory_share, zeroed_vec,
};

/// A header that is short enough to be built in a register, which spares an allocation.
#[derive(Clone, Copy, Default)]
pub(crate) struct ShortHead {
    little_endian: u128,
    len: usize,
}

impl ShortHead {
    /// Appends the `len` low bytes of `little_endian`, if they fit. Its other bytes must be 0.
    #[inline(always)]
    pub fn then(self, little_endian: u128, len: usize) -> Option<Self> {
        (self.len + len <= size_of::<u128>()).then(|| Self {
            little_endian: self.little_endian | little_endian << (8 * self.len),
            len: self.len + len,
        })
    }
}

/// Encoded tensors: headers, and payloads that are still the tensors' own.
///
/// Making a frame copies no elements, and its length is exact. Elements that must be rearranged, such as
/// those of a transposed tensor, are gathered on their way to one of four places:
///
/// ```
/// use tensorwire::{Tensor, bridge::compact, bytes::Buf, ndarray::array};
///
/// let tensor = Tensor::try_from(array![[1u8, 2], [3, 4]].reversed_axes())?;
/// let frame = compact::encode(&tensor)?;
/// let expected = [7, 2, 2, 2, 1, 3, 2, 4];
///
/// assert_eq!(frame.to_vec()?, expected);
///
/// let mut buffer = [0; 100];
/// let len = frame.copy_to_slice(&mut buffer)?;
/// assert_eq!(buffer[..len], expected);
///
/// let mut writer = Vec::new();
/// frame.write_to(&mut writer)?;
/// assert_eq!(writer, expected);
///
/// assert_eq!(frame.into_buf()?.remaining(), expected.len());
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[must_use]
pub struct Frame<'a> {
    /// At most one of the two heads has any bytes.
    short_head: ([u8; 16], u8),
    head: Vec<u8>,
    /// Most frames have one part, and then need no allocation for it.
    first: Option<Part<'a>>,
    rest: Vec<Part<'a>>,
    len: usize,
    warnings: Warnings,
}

type Make<'a> = dyn Fn(&mut Sink<'_>) -> io::Result<()> + Send + Sync + 'a;

/// A stretch of a frame.
pub(crate) enum Part<'a> {
    Ready(Storage<'a>),
    /// This many bytes, made when they are needed.
    Deferred(usize, Box<Make<'a>>),
}

impl<'a> Part<'a> {
    pub fn deferred(
        len: usize,
        make: impl Fn(&mut Sink<'_>) -> io::Result<()> + Send + Sync + 'a,
    ) -> Self {
        Self::Deferred(len, Box::new(make))
    }

    /// The zeros that bring `len` bytes to a multiple of 8.
    pub fn padding_after(len: usize) -> Self {
        Self::Ready(Bytes::from_static(&[0; 8][..len.wrapping_neg() % 8]).into())
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Ready(storage) => storage.len(),
            Self::Deferred(len, _) => *len,
        }
    }

    /// Writes the parts end to end to `out`, which has their length.
    pub fn fill_all<'p>(parts: impl IntoIterator<Item = &'p Self>, mut out: &mut [u8]) -> Result<()>
    where
        'a: 'p,
    {
        for part in parts {
            let place = out.split_off_mut(..part.len()).unwrap_or_default();
            match part {
                Self::Ready(storage) => copy_payload(place, storage.bytes()),
                Self::Deferred(_, make) => make(&mut Sink::in_place(place))?,
            }
        }
        Ok(())
    }

    pub fn write_to(&self, writer: &mut dyn Write) -> Result<()> {
        match self {
            Self::Ready(storage) => Ok(writer.write_all(storage.bytes())?),
            Self::Deferred(len, make) => make_through(*len, make, writer, &mut Vec::new()),
        }
    }

    pub fn into_storage(self) -> Result<Storage<'a>> {
        match self {
            Self::Ready(storage) => Ok(storage),
            Self::Deferred(len, _) => Storage::filled(len, |out| Self::fill_all([&self], out)),
        }
    }
}

impl<'a> Frame<'a> {
    /// The exact number of encoded bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bytes, as for no tensors in a format that has no container.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// What the encoder has to tell, such as that the format has no place for a name.
    pub fn warnings(&self) -> &[Warning] {
        self.warnings.as_slice()
    }

    /// Copies the frame to the start of `buffer`, and returns its length. This is the fastest way
    /// to gather, if the buffer is reused.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the buffer is too short.
    #[inline(always)]
    pub fn copy_to_slice(&self, buffer: &mut [u8]) -> Result<usize> {
        let have = buffer.len();
        let Some(out) = buffer.get_mut(..self.len) else {
            let need = self.len;
            return Err(error!(InvalidArgument, "the buffer has {have} bytes of {need}"));
        };
        match (&self.first, out.first_chunk_mut()) {
            // Copying a whole word, and then the elements over its end, spares a call.
            (Some(Part::Ready(elements)), Some(start))
                if self.rest.is_empty() && (1..=8).contains(&self.short_head.1) =>
            {
                *start = *self.short_head.0.first_chunk().unwrap_or(&[0; 8]);
                copy_payload(&mut out[self.short_head.1.into()..], elements.bytes());
            }
            _ => self.fill(out)?,
        }
        Ok(self.len)
    }

    /// Copies the frame to a new vector.
    ///
    /// # Errors
    ///
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let mut bytes = zeroed_vec(self.len)?;
        self.copy_to_slice(&mut bytes)?;
        Ok(bytes)
    }

    /// Writes the frame with vectored writes, gathering through a buffer of 16 MiB by default. It
    /// doesn't flush the writer.
    ///
    /// # Errors
    ///
    /// [`Io`](crate::ErrorKind::Io) if the writer fails, or
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn write_to(&self, mut writer: impl Write) -> Result<()> {
        self.write_through(&mut writer, &mut Vec::new())
    }

    /// Turns the frame into a [`Buf`], for sockets and HTTP bodies. Payloads that lie as the format
    /// wants them stay shared. All others are gathered now, so an async program calls this on a
    /// blocking thread.
    ///
    /// # Errors
    ///
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn into_buf(self) -> Result<FrameBuf<'a>> {
        let remaining = self.len;
        let chunks = self.into_parts().map(Part::into_storage).collect::<Result<_>>()?;
        Ok(FrameBuf { chunks, consumed: 0, remaining })
    }

    /// A frame with no bytes yet.
    #[inline(always)]
    pub(crate) fn new() -> Self {
        let (short_head, head, first, rest, len, warnings) = Default::default();
        Self { short_head, head, first, rest, len, warnings }
    }

    #[inline]
    pub(crate) fn of(part: Part<'a>) -> Self {
        let mut frame = Self::new();
        frame.push(part);
        frame
    }

    #[inline(always)]
    pub(crate) fn short(head: ShortHead, elements: Storage<'a>) -> Self {
        let (short_head, len) =
            ((head.little_endian.to_le_bytes(), head.len as u8), head.len + elements.len());
        let (head, rest, warnings) = Default::default();
        Self { short_head, head, first: Some(Part::Ready(elements)), rest, len, warnings }
    }

    pub(crate) fn head(&self) -> &[u8] {
        if self.head.is_empty() {
            &self.short_head.0[..self.short_head.1.into()]
        } else {
            &self.head
        }
    }

    fn parts(&self) -> impl Iterator<Item = &Part<'a>> {
        self.first.iter().chain(&self.rest)
    }

    /// The head and the parts, leaving out those that are empty.
    fn into_parts(self) -> impl Iterator<Item = Part<'a>> {
        let head = if self.head.is_empty() { self.head().to_vec() } else { self.head };
        [Part::Ready(head.into())]
            .into_iter()
            .chain(self.first)
            .chain(self.rest)
            .filter(|part| part.len() > 0)
    }

    fn fill(&self, out: &mut [u8]) -> Result<()> {
        let (head, rest) = out.split_at_mut(self.head().len());
        head.copy_from_slice(self.head());
        Part::fill_all(self.parts(), rest)
    }

    /// Puts a header before a frame that has none.
    #[inline]
    pub(crate) fn set_head(&mut self, head: Vec<u8>) {
        self.len = self.len.saturating_add(head.len());
        self.head = head;
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, part: Part<'a>) {
        if part.len() > 0 {
            self.len = self.len.saturating_add(part.len());
            match self.first {
                None => self.first = Some(part),
                Some(_) => self.rest.push(part),
            }
        }
    }

    pub(crate) fn append(&mut self, other: Self) {
        if self.is_empty() && self.warnings().is_empty() {
            *self = other;
            return;
        }
        self.warnings.extend(other.warnings());
        other.into_parts().for_each(|part| self.push(part));
    }

    #[inline]
    pub(crate) fn warnings_mut(&mut self) -> &mut Warnings {
        &mut self.warnings
    }

    /// All the bytes in one place: shared if they are one part.
    pub(crate) fn into_storage(mut self) -> Result<Storage<'a>> {
        match self.first.take_if(|first| first.len() == self.len) {
            Some(only) => only.into_storage(),
            None => Storage::filled(self.len, |out| self.fill(out)),
        }
    }

    /// As [`write_to`](Self::write_to), with a buffer that the caller keeps for the next frame.
    pub(crate) fn write_through(&self, out: &mut dyn Write, scratch: &mut Vec<u8>) -> Result<()> {
        let mut ready: SmallVec<[IoSlice<'_>; 4]> = SmallVec::new();
        ready.push(IoSlice::new(self.head()));
        for part in self.parts() {
            match part {
                Part::Ready(storage) => ready.push(IoSlice::new(storage.bytes())),
                Part::Deferred(len, make) => {
                    write_all_vectored(out, &mut ready)?;
                    ready.clear();
                    make_through(*len, make, out, scratch)?;
                }
            }
        }
        Ok(write_all_vectored(out, &mut ready)?)
    }
}

fn make_through(
    len: usize,
    make: &Make<'_>,
    out: &mut dyn Write,
    scratch: &mut Vec<u8>,
) -> Result<()> {
    // A transposition reads longer runs the larger the scratch is.
    let scratch_len = len.min(memory_share(8));
    if scratch.len() < scratch_len {
        *scratch = zeroed_vec(scratch_len)?;
    }
    let mut sink = Sink::through(scratch, out);
    make(&mut sink)?;
    Ok(sink.flush()?)
}

fn write_all_vectored(out: &mut dyn Write, mut slices: &mut [IoSlice<'_>]) -> io::Result<()> {
    // Skips empty slices, for which a write of 0 bytes would look like a failure.
    IoSlice::advance_slices(&mut slices, 0);
    while !slices.is_empty() {
        match out.write_vectored(slices) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut slices, written),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

impl fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").field("len", &self.len).finish_non_exhaustive()
    }
}

/// A [`Frame`] as a [`Buf`]. It offers all its chunks to a vectored write, and
/// [`copy_to_bytes`](Buf::copy_to_bytes) within one chunk shares it, unless it is borrowed.
#[derive(Clone, Debug)]
pub struct FrameBuf<'a> {
    /// No chunk is empty.
    chunks: VecDeque<Storage<'a>>,
    /// How much of the first chunk is gone.
    consumed: usize,
    remaining: usize,
}

impl Buf for FrameBuf<'_> {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        self.chunks.front().map_or(&[], |chunk| &chunk.bytes()[self.consumed..])
    }

    fn chunks_vectored<'s>(&'s self, slices: &mut [IoSlice<'s>]) -> usize {
        let later = self.chunks.iter().skip(1).map(Storage::bytes);
        for (slice, chunk) in slices.iter_mut().zip([self.chunk()].into_iter().chain(later)) {
            *slice = IoSlice::new(chunk);
        }
        slices.len().min(self.chunks.len())
    }

    fn advance(&mut self, count: usize) {
        assert!(count <= self.remaining, "advanced past the end of a FrameBuf");
        self.remaining -= count;
        self.consumed += count;
        while let Some(len) =
            self.chunks.front().map(Storage::len).filter(|len| *len <= self.consumed)
        {
            self.consumed -= len;
            self.chunks.pop_front();
        }
    }

    fn copy_to_bytes(&mut self, len: usize) -> Bytes {
        let range = self.consumed..self.consumed.saturating_add(len);
        if let Some(within_chunk) = self.chunks.front().cloned().and_then(|c| c.narrow(range)) {
            self.advance(len);
            return within_chunk.into_bytes();
        }
        let mut bytes = vec![0; len];
        self.copy_to_slice(&mut bytes);
        bytes.into()
    }
}
