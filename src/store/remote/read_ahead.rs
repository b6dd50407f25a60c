//! Which ranges of remote files are fetched, and when.
//!
//! Readers say what they will read, and nothing is fetched for that yet. Each read then starts the
//! requests for what is wanted next: further on in its file, and then in the file that was wanted after
//! it. All readers of the process share one budget, so any number of files and columns fit the bound.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::object::Source;
use super::ranges::Ranges;
use super::session::{MAX_DOWNLOADS, Session, Task};
use crate::base::{Lease, memory_share, to_usize};
use crate::store::{NEAR_BYTES, locked};

/// What is fetched for a small read that nobody has announced. Most headers and footers fit.
pub(super) const HEAD_BYTES: u64 = 64 << 10;
const MAX_PIECE_BYTES: u64 = 4 << 20;
const MAX_PIECES: usize = 2048;
const MAX_READERS: usize = 1024;

/// How far all readers together are read ahead of.
fn ahead_bytes() -> u64 {
    memory_share(4) as u64
}

/// The most that is held, with the pieces that are being read.
fn most_held_bytes() -> u64 {
    ahead_bytes() / 4 * 5
}

/// A file's id and an offset in it.
type Place = (u64, u64);

/// The bytes of one request.
pub(super) struct Piece {
    pub range: Range<u64>,
    state: Mutex<State>,
    _lease: Lease,
}

enum State {
    Pending(Task<Bytes>),
    Ready(Bytes),
}

impl Piece {
    fn new(range: Range<u64>, state: State) -> Self {
        let mut lease = Lease::new();
        lease.set(to_usize(range.end - range.start));
        Self { range, state: Mutex::new(state), _lease: lease }
    }

    pub fn wait(&self) -> io::Result<Bytes> {
        let mut state = locked(&self.state);
        let bytes = match &*state {
            State::Pending(task) => task.wait()?,
            State::Ready(bytes) => bytes.clone(),
        };
        *state = State::Ready(bytes.clone());
        Ok(bytes)
    }

    fn into_buffer(self) -> Option<Vec<u8>> {
        let State::Ready(bytes) = self.state.into_inner().ok()? else { return None };
        Some(bytes.try_into_mut().ok()?.into())
    }

    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }
}

struct WantedFile {
    source: Arc<Source>,
    ranges: Ranges,
    /// The file of which something was wanted next.
    next: Option<u64>,
}

/// Reads that follow one another.
#[derive(Default)]
struct Reader {
    /// Where its next read is expected.
    place: Place,
    /// The piece that it has read last.
    piece: Option<Place>,
    /// The bytes that it has gone through without a jump.
    run: u64,
    /// The run when it last came to the end of what it had announced. A reader that then goes on, as from
    /// tensor to tensor, is taken to go on for half as much again.
    habit: u64,
    has_more: bool,
    used: u64,
}

#[derive(Default)]
pub(super) struct ReadAhead {
    wanted: HashMap<u64, WantedFile>,
    last_wanted: Option<u64>,
    /// Pieces never overlap. Each has the time of its last use.
    pieces: BTreeMap<Place, (Arc<Piece>, u64)>,
    held_bytes: u64,
    /// The buffer of the piece that has just made room. Fresh memory would cost more than the download.
    spare: Vec<u8>,
    readers: Vec<Reader>,
    /// The time, in bytes that have been read.
    clock: u64,
}

impl ReadAhead {
    pub fn want(&mut self, source: &Arc<Source>, range: Range<u64>) {
        let new =
            || WantedFile { source: Arc::clone(source), ranges: Ranges::default(), next: None };
        let ranges = &mut self.wanted.entry(source.id).or_insert_with(new).ranges;
        if range.is_empty()
            || ranges
                .first_from(range.start)
                .is_some_and(|known| known.start == range.start && known.end >= range.end)
        {
            return;
        }
        ranges.insert(range);
        let last = self.last_wanted.replace(source.id).filter(|last| *last != source.id);
        if let Some(last) = last.and_then(|last| self.wanted.get_mut(&last)) {
            last.next = Some(source.id);
        }
    }

    pub fn keep_head(&mut self, source: &Source, bytes: Bytes) {
        self.clock += 1;
        self.make_room(bytes.len() as u64);
        self.keep(source.id, Piece::new(0..bytes.len() as u64, State::Ready(bytes)));
    }

    /// The piece that has the start of this range, which is taken to be read as far as the piece goes.
    pub fn read(
        &mut self,
        session: &Session,
        source: &Arc<Source>,
        range: Range<u64>,
    ) -> Arc<Piece> {
        self.clock += 1;
        let (id, mut reader) = (source.id, self.take_reader((source.id, range.start)));
        let is_active =
            |other: &&Reader| other.has_more && self.clock - other.used < 4 * most_held_bytes();
        let window = ahead_bytes() / (1 + self.readers.iter().filter(is_active).count() as u64);
        let piece = self.touch((id, range.start)).unwrap_or_else(|| {
            let extent = self.extent_for_read(source, &range, window);
            self.make_room(extent.end - extent.start);
            self.fetch(session, source, extent)
        });

        let (from, end) = (reader.place.1.min(range.start), range.end.min(piece.range.end));
        if let Some(file) = self.wanted.get_mut(&id) {
            file.ranges.remove(from..end);
        }
        reader.run += end.saturating_sub(reader.place.1);
        let last = reader.piece.replace((id, piece.range.start));
        let has_moved = last != reader.piece;
        if let Some((_, used)) =
            last.filter(|_| has_moved).and_then(|last| self.pieces.get_mut(&last))
        {
            *used = 0;
        }
        if has_moved || from / NEAR_BYTES != end / NEAR_BYTES || !reader.has_more {
            reader.has_more = self.fetch_ahead(session, source, end, window, reader.habit / 2);
        }
        reader.place = (id, end);
        match self.next_wanted((id, end)) {
            Some(next) if next == reader.place => {}
            Some(next) if next.0 != id || next.1 - end > NEAR_BYTES => {
                (reader.place, reader.run, reader.habit) = (next, 0, 0)
            }
            _ => reader.habit = reader.run,
        }
        self.clock += end - range.start;
        self.readers.push(Reader { used: self.clock, ..reader });
        piece
    }

    pub fn discard(&mut self, id: u64, start: u64) -> Option<Arc<Piece>> {
        let (piece, _) = self.pieces.remove(&(id, start))?;
        self.held_bytes -= piece.len();
        Some(piece)
    }

    pub fn forget(&mut self, id: u64) {
        self.wanted.remove(&id);
        self.spare = Vec::new();
        self.readers.retain(|reader| reader.place.0 != id);
        while let Some((&(_, start), _)) = self.pieces.range((id, 0)..(id + 1, 0)).next() {
            self.discard(id, start);
        }
    }

    /// The reader that is expected nearest to this place, or else a new one.
    fn take_reader(&mut self, place: Place) -> Reader {
        let distance =
            |reader: &Reader| (reader.place.0 == place.0).then(|| reader.place.1.abs_diff(place.1));
        let near = self
            .readers
            .iter()
            .enumerate()
            .filter_map(|(index, reader)| Some((distance(reader)?, index)));
        match near.min().filter(|(distance, _)| *distance <= NEAR_BYTES) {
            Some((_, index)) => self.readers.remove(index),
            None => {
                self.readers.drain(..self.readers.len().saturating_sub(MAX_READERS));
                Reader { place, ..Reader::default() }
            }
        }
    }

    /// Starts what follows an offset, and tells whether anything does. With nothing else wanted, `guess`
    /// bytes after the wanted ones are fetched too.
    fn fetch_ahead(
        &mut self,
        session: &Session,
        source: &Arc<Source>,
        offset: u64,
        window: u64,
        guess: u64,
    ) -> bool {
        let wanted_end = self.wanted_run(source.id, offset).map_or(offset, |run| run.end);
        let is_all = self.next_wanted((source.id, wanted_end)).is_none();
        let guessed = wanted_end
            ..source.len().min(wanted_end + if is_all && guess >= HEAD_BYTES { guess } else { 0 });
        let (mut place, mut ahead) = ((source.id, offset), 0);
        for _ in 0..MAX_DOWNLOADS {
            let next = self.next_wanted(place).filter(|_| guessed.is_empty());
            let Some((id, start)) =
                next.or(Some(place).filter(|_| !guessed.is_empty() && place.1 < guessed.end))
            else {
                break;
            };
            let piece = match self.touch((id, start)) {
                Some(piece) => piece,
                None => {
                    let source =
                        Arc::clone(self.wanted.get(&id).map_or(source, |file| &file.source));
                    let end = match guessed.is_empty() {
                        true => self.merged_end(id, start, piece_bytes(window)),
                        false => {
                            start
                                + piece_bytes(
                                    window.min(wanted_end.saturating_sub(start) * 4 + guess),
                                )
                        }
                    };
                    let extent = self.unfetched(&source, start..end);
                    if !self.make_room(extent.end - extent.start) {
                        break;
                    }
                    self.fetch(session, &source, extent)
                }
            };
            (place, ahead) = ((id, piece.range.end), ahead + piece.range.end - start);
            if ahead >= window {
                break;
            }
        }
        ahead > 0
    }

    /// The first wanted byte from this place on, in its file or in those that follow.
    fn next_wanted(&self, (id, offset): Place) -> Option<Place> {
        let following = std::iter::successors(Some((id, offset)), |(id, _)| {
            Some((self.wanted.get(id)?.next?, 0))
        });
        // Files that are read side by side follow one another in a circle.
        following.take(2).find_map(|(id, offset)| {
            Some((id, self.wanted.get(&id)?.ranges.first_from(offset)?.start))
        })
    }

    /// The wanted bytes in a row that start right at this offset.
    fn wanted_run(&self, id: u64, offset: u64) -> Option<Range<u64>> {
        self.wanted.get(&id)?.ranges.first_from(offset).filter(|run| run.start == offset)
    }

    /// The end of one request for what is wanted from `start` on, with the small gaps in that.
    fn merged_end(&self, id: u64, start: u64, max_bytes: u64) -> u64 {
        let (mut end, limit) = (start, start + max_bytes);
        while let Some(next) = self.wanted.get(&id).and_then(|file| file.ranges.first_from(end))
            && next.start < limit.min(end + NEAR_BYTES + 1)
        {
            end = next.end.min(limit);
        }
        end
    }

    fn extent_for_read(&self, source: &Source, read: &Range<u64>, window: u64) -> Range<u64> {
        if self.wanted_run(source.id, read.start).is_some() {
            let end = self.merged_end(source.id, read.start, piece_bytes(window));
            return self.unfetched(
                source,
                read.start..end.max(read.end.min(read.start + MAX_PIECE_BYTES)),
            );
        }
        // A file's last bytes say where its footer starts, which is mostly just before them.
        let start = read.start.min(source.len().saturating_sub(HEAD_BYTES));
        let before = self.pieces.range((source.id, 0)..(source.id, read.start)).next_back();
        let start = start.max(before.map_or(0, |(_, (piece, _))| piece.range.end));
        self.unfetched(
            source,
            start..read.end.clamp(read.start + HEAD_BYTES, read.start + MAX_PIECE_BYTES),
        )
    }

    /// The range up to the next piece, or to the end of the file.
    fn unfetched(&self, source: &Source, range: Range<u64>) -> Range<u64> {
        let next = self.pieces.range((source.id, range.start)..(source.id + 1, 0)).next();
        range.start..range.end.min(next.map_or(source.len(), |((_, start), _)| *start))
    }

    /// The piece that has this place, which then counts as used now.
    fn touch(&mut self, (id, offset): Place) -> Option<Arc<Piece>> {
        let (_, (piece, used)) = self.pieces.range_mut((id, 0)..=(id, offset)).next_back()?;
        piece.range.contains(&offset).then(|| {
            *used = self.clock;
            Arc::clone(piece)
        })
    }

    /// Drops the pieces that have been unused the longest, but none that the present read uses.
    fn make_room(&mut self, bytes: u64) -> bool {
        while self.held_bytes + bytes > most_held_bytes() || self.pieces.len() >= MAX_PIECES {
            let oldest = self.pieces.iter().map(|(place, (_, used))| (*used, *place)).min();
            let Some((_, (id, start))) = oldest.filter(|(used, _)| *used < self.clock) else {
                return false;
            };
            self.spare = self
                .discard(id, start)
                .and_then(Arc::into_inner)
                .and_then(Piece::into_buffer)
                .unwrap_or_default();
        }
        true
    }

    fn fetch(&mut self, session: &Session, source: &Arc<Source>, range: Range<u64>) -> Arc<Piece> {
        let fits = |spare: &Vec<u8>| spare.capacity() as u64 == range.end - range.start;
        let buffer = Some(std::mem::take(&mut self.spare)).filter(fits).unwrap_or_default();
        let task = session.start(Arc::clone(source).download(range.clone(), buffer));
        self.keep(source.id, Piece::new(range, State::Pending(task)))
    }

    fn keep(&mut self, id: u64, piece: Piece) -> Arc<Piece> {
        let piece = Arc::new(piece);
        self.held_bytes += piece.len();
        self.pieces.insert((id, piece.range.start), (Arc::clone(&piece), self.clock));
        piece
    }
}

/// A window is at least four requests, so that some are always under way.
fn piece_bytes(window: u64) -> u64 {
    (window / 4).clamp(HEAD_BYTES, MAX_PIECE_BYTES)
}
