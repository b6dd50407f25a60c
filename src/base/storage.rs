//! The bytes under a tensor, and the allocation of aligned copies.

use std::fmt;
use std::ops::Range;

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};
use bytes::{Buf, Bytes};

use crate::base::{Error, Owned, Result, copy_payload, error};

/// Bytes that a tensor can keep without a copy: a borrowed slice, or shared [`Bytes`].
///
/// There is no need to name this type: pass a `&[u8]`, `&Vec<u8>`, `Vec<u8>` or `Bytes` where an
/// `impl Into<Storage>` is asked for. The last two give tensors that borrow nothing.
#[derive(Clone)]
pub struct Storage<'a>(Owner<'a>);

#[derive(Clone)]
enum Owner<'a> {
    Shared(Bytes),
    Other(Other<'a>),
}

/// As variants of [`Owner`], these would need a tag of their own, and every tensor would be slower to move.
#[derive(Clone)]
enum Other<'a> {
    Borrowed(&'a [u8]),
    /// A range of a vector's bytes.
    Owned(Owned, Range<usize>),
}

/// The unit of the copies that we make: aligned for every dtype.
pub(crate) type Word = u128;

impl<'a> Storage<'a> {
    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.0 {
            Owner::Other(Other::Borrowed(bytes)) => bytes,
            Owner::Shared(bytes) => bytes,
            Owner::Other(Other::Owned(owned, range)) => owned.part(range.clone()),
        }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        match &self.0 {
            Owner::Other(Other::Borrowed(bytes)) => bytes.len(),
            Owner::Shared(bytes) => bytes.len(),
            Owner::Other(Other::Owned(_, range)) => range.end - range.start,
        }
    }

    /// The bytes for as long as they are borrowed, if they are.
    pub(crate) fn borrowed(&self) -> Option<&'a [u8]> {
        if let Owner::Other(Other::Borrowed(bytes)) = self.0 { Some(bytes) } else { None }
    }

    /// The bytes as elements to change, if they are aligned and have no other owner.
    pub(crate) fn elements_mut<T: NoUninit + CheckedBitPattern + Send + Sync>(
        &mut self,
    ) -> Option<&mut [T]> {
        if let Owner::Shared(bytes) = &mut self.0 {
            let len = bytes.len();
            let own = std::mem::take(bytes).try_into_mut();
            self.0 = own.map_or_else(Owner::Shared, |own| {
                Owner::Other(Other::Owned(Owned::new(own), 0..len))
            });
        }
        let Owner::Other(Other::Owned(owned, range)) = &mut self.0 else { return None };
        owned.elements_mut(range.clone())
    }

    /// The vector that the bytes lie in, cut to them, if it has this type and no other owner. The storage is then empty.
    pub(crate) fn take_vec<T: NoUninit + Send + Sync>(&mut self) -> Option<Vec<T>> {
        let Owner::Other(Other::Owned(owned, range)) = &mut self.0 else { return None };
        let mut vector = std::mem::take(
            owned.get_mut::<Vec<T>>().filter(|_| range.start.is_multiple_of(size_of::<T>()))?,
        );
        let range = std::mem::take(range);
        vector.truncate(range.end / size_of::<T>());
        vector.drain(..range.start / size_of::<T>());
        Some(vector)
    }

    /// Narrows the storage to this range, if it has that many bytes.
    #[inline(always)]
    pub(crate) fn narrow(self, range: Range<usize>) -> Option<Self> {
        (range.start <= range.end && range.end <= self.len()).then_some(())?;
        Some(Self(match self.0 {
            Owner::Other(Other::Owned(owned, own)) => {
                Owner::Other(Other::Owned(owned, own.start + range.start..own.start + range.end))
            }
            Owner::Other(Other::Borrowed(bytes)) => Owner::Other(Other::Borrowed(&bytes[range])),
            Owner::Shared(mut bytes) => {
                // Unlike `slice`, this leaves the reference count alone.
                bytes.truncate(range.end);
                bytes.advance(range.start);
                Owner::Shared(bytes)
            }
        }))
    }

    /// The last `len` bytes, or all if there are fewer.
    #[inline(always)]
    pub(crate) fn last(self, len: usize) -> Self {
        let start = self.len().saturating_sub(len);
        Self(match self.0 {
            Owner::Other(Other::Owned(owned, own)) => {
                Owner::Other(Other::Owned(owned, own.start + start..own.end))
            }
            Owner::Other(Other::Borrowed(bytes)) => Owner::Other(Other::Borrowed(&bytes[start..])),
            Owner::Shared(mut bytes) => {
                bytes.advance(start);
                Owner::Shared(bytes)
            }
        })
    }

    /// As [`narrow`](Self::narrow), for a range that an input states to have.
    #[inline(always)]
    pub(crate) fn slice(self, start: usize, len: usize) -> Result<Self> {
        let (have, end) = (self.len(), start.saturating_add(len));
        self.narrow(start..end).ok_or_else(|| truncated(have, end))
    }

    /// The bytes as `Bytes`: free if they are shared, else an aligned copy.
    pub(crate) fn into_bytes(self) -> Bytes {
        match self.into_owned() {
            Storage(Owner::Shared(bytes)) => bytes,
            owned => Bytes::from_owner(Kept(owned)),
        }
    }

    /// The same bytes, shared and at a multiple of `alignment`: a copy unless they are so already.
    pub(crate) fn shared_at(self, alignment: usize) -> Result<Storage<'static>> {
        if self.borrowed().is_none() && self.bytes().as_ptr().addr().is_multiple_of(alignment) {
            return Ok(self.into_owned());
        }
        Storage::filled(self.len(), |out| {
            copy_payload(out, self.bytes());
            Ok(())
        })
    }

    /// Free if the bytes are shared, else an aligned copy.
    pub(crate) fn into_owned(self) -> Storage<'static> {
        Storage(match self.0 {
            Owner::Shared(bytes) => Owner::Shared(bytes),
            Owner::Other(Other::Owned(owned, range)) => Owner::Other(Other::Owned(owned, range)),
            Owner::Other(Other::Borrowed(bytes)) => {
                let mut words: Vec<Word> = vec![0; bytes.len().div_ceil(size_of::<Word>())];
                copy_payload(&mut bytemuck::cast_slice_mut(&mut words)[..bytes.len()], bytes);
                Owner::Other(Other::Owned(Owned::new(words), 0..bytes.len()))
            }
        })
    }

    pub(crate) fn from_elements<T: NoUninit + Send + Sync>(elements: Vec<T>) -> Self {
        Owned::new(elements).into()
    }

    /// `len` new, aligned bytes, which `fill` writes.
    pub(crate) fn filled(len: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Self> {
        Self::filled_as::<Word>(len, fill)
    }

    /// As [`filled`](Self::filled), in a vector of `T`.
    pub(crate) fn filled_as<T: Pod + Send + Sync>(
        len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let mut words: Vec<T> = zeroed_vec(len.div_ceil(size_of::<T>()))?;
        let bytes = &mut bytemuck::cast_slice_mut(&mut words)[..len];
        #[cfg(all(feature = "files", target_os = "linux"))]
        super::huge_pages::prefer_huge_pages(bytes);
        fill(bytes)?;
        Self::from_elements(words).slice(0, len)
    }
}

/// Lets `Bytes` own a storage.
struct Kept(Storage<'static>);

impl AsRef<[u8]> for Kept {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl From<Owned> for Storage<'_> {
    fn from(owned: Owned) -> Self {
        let len = owned.bytes().len();
        Self(Owner::Other(Other::Owned(owned, 0..len)))
    }
}

/// The error for an input of `have` bytes that needs at least `need`.
#[cold]
pub(crate) fn truncated(have: impl TryInto<u64>, need: impl TryInto<u64>) -> Error {
    let have = to_u64(have);
    let missing = to_u64(need).saturating_sub(have);
    error!(Truncated, "the input is truncated: it lacks {missing} or more bytes").at_byte(have)
}

/// An offset or a length in a file. One that is negative lies past every end.
#[inline]
pub(crate) fn to_u64(value: impl TryInto<u64>) -> u64 {
    value.try_into().unwrap_or(u64::MAX)
}

/// A length in memory. One that this machine can't address passes every limit.
#[inline]
pub(crate) fn to_usize(value: impl TryInto<usize>) -> usize {
    value.try_into().unwrap_or(usize::MAX)
}

/// Sizes come from inputs, so a refusal by the allocator is an error, not an abort.
pub(crate) fn zeroed_vec<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| out_of_memory::<T>(len))
}

pub(crate) fn reserved_vec<T>(capacity: usize) -> Result<Vec<T>> {
    let mut vec = Vec::new();
    vec.try_reserve_exact(capacity).map_err(|_| out_of_memory::<T>(capacity))?;
    Ok(vec)
}

/// Makes room for `more` items, as `Vec::reserve` does.
#[inline]
pub(crate) fn reserve<T>(vec: &mut Vec<T>, more: usize) -> Result<()> {
    vec.try_reserve(more).map_err(|_| out_of_memory::<T>(vec.len().saturating_add(more)))
}

#[inline]
pub(crate) fn push<T>(vec: &mut Vec<T>, item: T) -> Result<()> {
    reserve(vec, 1).map(|()| vec.push(item))
}

/// Gives a reused buffer this length. Its bytes are then of no meaning.
pub(crate) fn resize(buffer: &mut Vec<u8>, len: usize) -> Result<()> {
    if len > buffer.capacity() {
        *buffer = Vec::new();
        *buffer = zeroed_vec(len)?;
    }
    buffer.resize(len, 0);
    Ok(())
}

#[cold]
pub(crate) fn out_of_memory<T>(len: usize) -> Error {
    error!(OutOfMemory, "no memory for {} bytes", len as u128 * size_of::<T>() as u128)
}

impl<'a> From<&'a [u8]> for Storage<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Owner::Other(Other::Borrowed(bytes)))
    }
}

impl<'a, const N: usize> From<&'a [u8; N]> for Storage<'a> {
    fn from(bytes: &'a [u8; N]) -> Self {
        bytes.as_slice().into()
    }
}

impl<'a> From<&'a Vec<u8>> for Storage<'a> {
    fn from(bytes: &'a Vec<u8>) -> Self {
        bytes.as_slice().into()
    }
}

impl From<Vec<u8>> for Storage<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}

impl From<Bytes> for Storage<'_> {
    #[inline]
    fn from(bytes: Bytes) -> Self {
        Self(Owner::Shared(bytes))
    }
}

impl fmt::Debug for Storage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").field("len", &self.len()).finish_non_exhaustive()
    }
}

const _: () = assert!(size_of::<Storage<'_>>() == size_of::<Bytes>());

#[test]
fn borrowed_bytes_of_any_length_are_copied_whole_and_aligned() {
    let bytes: Vec<u8> = (1..=100).collect();
    for len in 1..bytes.len() {
        let copy = Storage::from(&bytes[1..=len]).into_bytes();
        assert_eq!(copy, bytes[1..=len]);
        assert!(copy.as_ptr().cast::<Word>().is_aligned());
    }
}
