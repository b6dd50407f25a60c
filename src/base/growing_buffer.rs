//! An aligned buffer that grows with the bytes that arrive, not with the length that is stated.

use crate::base::{Owned, Pool, Result, Storage, Word, out_of_memory};

const WORD: usize = size_of::<Word>();
const FIRST_ROOM: usize = 64 << 10;
const MAX_ROOM: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct GrowingBuffer {
    words: Vec<Word>,
    /// The bytes before the first that arrived.
    lead: usize,
    len: usize,
    /// What the words were taken out of, if they are a pool's.
    owner: Option<Owned>,
}

impl GrowingBuffer {
    /// A buffer in which the byte at `offset` will be aligned.
    pub fn aligned_at(offset: usize) -> Self {
        Self { lead: offset.wrapping_neg() % WORD, ..Self::default() }
    }

    /// The same, in a pool's memory if that has some for about `len` bytes.
    pub fn reusing(self, pool: &Pool, len: usize) -> Self {
        let mut owner = pool.take(len);
        Self {
            words: owner.get_mut().map(std::mem::take).unwrap_or_default(),
            owner: Some(owner),
            ..self
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words).get(self.lead..self.lead + self.len).unwrap_or_default()
    }

    /// Room for some of the bytes that are missing from `goal`; call [`grow`](Self::grow) after.
    pub fn room(&mut self, goal: usize) -> Result<&mut [u8]> {
        let (start, end) = (self.lead + self.len, self.lead.saturating_add(goal));
        if self.words.len() * WORD <= start {
            let step = self.len.clamp(FIRST_ROOM, MAX_ROOM);
            let words = end.min(start + step).div_ceil(WORD);
            if words > self.words.capacity() {
                // Doubling keeps the copying linear, and the goal caps it.
                let capacity = words.max(2 * self.words.capacity()).min(end.div_ceil(WORD));
                (self.words.try_reserve_exact(capacity - self.words.len()))
                    .map_err(|_| out_of_memory::<Word>(capacity))?;
            }
            self.words.resize(words, 0);
        }
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words);
        let end = end.min(bytes.len());
        Ok(&mut bytes[start..end])
    }

    pub fn grow(&mut self, arrived: usize) {
        self.len += arrived;
    }

    pub fn append(&mut self, bytes: &mut &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            // A goal past these bytes lets the buffer grow by doubling.
            let room = self.room((self.len + bytes.len()).max(2 * self.len))?;
            let arrived = std::io::Read::read(bytes, room)?;
            self.grow(arrived);
        }
        Ok(())
    }

    /// Empties the buffer, and keeps its memory unless that is much.
    pub fn clear(&mut self) {
        self.len = 0;
        if self.words.capacity() * WORD > FIRST_ROOM {
            self.words = Vec::new();
        }
    }

    pub fn into_storage(self) -> Result<Storage<'static>> {
        let Self { words, lead, len, owner } = self;
        let mut owner = owner.unwrap_or_else(|| Owned::new(Vec::<Word>::new()));
        if let Some(place) = owner.get_mut() {
            *place = words;
        }
        Storage::from(owner).slice(if len == 0 { 0 } else { lead }, len)
    }
}
