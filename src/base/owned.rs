//! A vector that tensors share. The last of them may change it or take it.

use std::any::Any;
use std::sync::{Arc, Mutex, Weak};

use bytemuck::{CheckedBitPattern, NoUninit};
use bytes::BytesMut;

use super::{Word, locked};

/// A stream that is worked on in a pipeline has a few tensors under way.
const MAX_SPARE_BUFFERS: usize = 4;

pub(crate) trait Vector: Any + Send + Sync {
    fn bytes(&self) -> &[u8];
}

impl<T: NoUninit + Send + Sync> Vector for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl Vector for BytesMut {
    fn bytes(&self) -> &[u8] {
        self
    }
}

type Spares = Mutex<Vec<Arc<Buffer>>>;

struct Buffer {
    vector: Box<dyn Vector>,
    /// Where it goes when its last owner is dropped.
    pool: Weak<Spares>,
}

#[derive(Clone)]
pub(crate) struct Owned(Arc<Buffer>);

// A vector is plain bytes, which no panic can leave half changed.
impl std::panic::UnwindSafe for Owned {}
impl std::panic::RefUnwindSafe for Owned {}

impl Owned {
    pub fn new(vector: impl Vector) -> Self {
        Self(Arc::new(Buffer { vector: Box::new(vector), pool: Weak::new() }))
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.0.vector.bytes()
    }

    /// It is not inlined, so that the code for borrowed bytes stays small.
    #[inline(never)]
    pub fn part(&self, range: std::ops::Range<usize>) -> &[u8] {
        &self.bytes()[range]
    }

    /// The vector, if it has this type and no other owner.
    pub fn get_mut<V: Vector>(&mut self) -> Option<&mut V> {
        (Arc::get_mut(&mut self.0)?.vector.as_mut() as &mut dyn Any).downcast_mut()
    }

    /// These bytes as elements, if they are aligned and have no other owner.
    pub fn elements_mut<T: NoUninit + CheckedBitPattern + Send + Sync>(
        &mut self,
        bytes: std::ops::Range<usize>,
    ) -> Option<&mut [T]> {
        if self.get_mut::<Vec<T>>().is_some() {
            return self
                .get_mut::<Vec<T>>()?
                .get_mut(bytes.start / size_of::<T>()..bytes.end / size_of::<T>())
                .filter(|_| bytes.start.is_multiple_of(size_of::<T>()));
        }
        let all: &mut [u8] = match self.get_mut::<BytesMut>().is_some() {
            true => self.get_mut::<BytesMut>()?,
            false => bytemuck::cast_slice_mut(self.get_mut::<Vec<Word>>()?),
        };
        bytemuck::checked::try_cast_slice_mut(all.get_mut(bytes)?).ok()
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let Some(pool) = self.0.pool.upgrade().filter(|_| Arc::strong_count(&self.0) == 1) else {
            return;
        };
        let mut spares = locked(&pool);
        if spares.len() < MAX_SPARE_BUFFERS {
            spares.push(Arc::clone(&self.0));
        }
    }
}

/// Vectors of words, which come back to be used again.
#[derive(Default)]
pub(crate) struct Pool(Arc<Spares>);

impl Pool {
    /// A vector with any words in it. It is a new one unless a spare is about right for `len` bytes,
    /// since a small tensor that is kept must not keep a large buffer.
    pub fn take(&self, len: usize) -> Owned {
        let spare = locked(&self.0).pop();
        let spare = spare.filter(|spare| {
            spare.vector.bytes().len() / 2 <= len.saturating_add(size_of::<Word>())
        });
        let new = || {
            Arc::new(Buffer { vector: Box::new(Vec::<Word>::new()), pool: Arc::downgrade(&self.0) })
        };
        // Another thread may not have finished dropping it.
        Owned(spare.filter(|spare| Arc::strong_count(spare) == 1).unwrap_or_else(new))
    }
}
