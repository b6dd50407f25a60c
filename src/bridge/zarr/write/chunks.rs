//! Cuts a tensor into chunks, a band at a time, and encodes them.

use std::io::Write;

use super::NewArray;
use super::chunking::Chunking;
use crate::base::{
    Compression, EncodeOptions, Layout, PerAxis, Result, Spares, ZarrVersion, each, error, threads,
};
use crate::bridge::chunked::grid::{
    Band, Piece, Placed, all_positions, band_bytes, pieces, shape_of,
};
use crate::bridge::chunked::{ChunkJobs, is_variable, max_heap_chunk_bytes};
use crate::bridge::compressed::zstandard::Framer;
use crate::bridge::zarr::INDEX_ENTRY_LEN;
use crate::bridge::zarr::names::{below, chunk_key};
use crate::lazy::{Cursor, LazyTensor, spooled_variable};
use crate::store::{FolderWriter, Workspace};
use crate::tensor::elements::{Mark, VariableElements};

pub(super) const ZSTD_LEVEL: i32 = 1;
pub(super) const DEFLATE_LEVEL: u32 = 5;

/// A band's elements in row-major order.
enum Held<'h> {
    Fixed(&'h [u8]),
    Variable(VariableElements<'h>),
}

/// Several processes may share an array. `is_ours` gets the fraction of its files that come before one, from 0 to 1,
/// and tells whether this process writes that file.
pub(super) fn write(
    array: &NewArray<'_, '_>,
    is_ours: &(dyn Fn(f64) -> bool + Sync),
    options: &EncodeOptions,
    folder: &FolderWriter,
) -> Result<()> {
    let NewArray { tensor, chunking, .. } = array;
    let axes = all_positions(tensor.shape(), &chunking.file);
    let chunk = Layout::row_major(chunking.chunk.clone(), tensor.layout().width())?;
    let jobs = ChunkJobs::new(chunk.element_count() * chunking.width, folder.location.is_remote());
    let spares = Spares::<Option<Encoder>>::default();
    let (mut cursor, mut room, mut position) = (tensor.cursor()?, Workspace::new(band_bytes()), 0);
    let is_ours = |file: &Piece| {
        let counts = tensor.shape().iter().zip(&chunking.file).map(|(len, own)| len.div_ceil(*own));
        let (before, all) =
            file.axes.iter().zip(counts).fold((0, 1), |(before, all), (axis, count)| {
                (before * count + axis.start / axis.chunk_len, all * count)
            });
        is_ours(before as f64 / all as f64)
    };
    while position < tensor.len() {
        let band = Band::around(position, &axes, chunking.width, jobs.count());
        position = band.elements.end;
        if !pieces(&band.axes).any(|file| is_ours(&file)) {
            continue;
        }
        let layout = Layout::row_major(shape_of(&band.axes), chunk.width())?;
        with_band(cursor.as_mut(), tensor, &band, &mut room, |held| {
            let cutter = Cutter {
                held,
                layout: &layout,
                chunk: &chunk,
                fill: array.fill.element.as_deref(),
                has_chars: array.has_chars(),
            };
            each(jobs.workers, pieces(&band.axes).filter(is_ours), jobs.bytes, |file| {
                let mut encoder = spares.take().unwrap_or_else(|| Encoder::new(options));
                let key = key(array, &file, options.zarr_version);
                if chunking.is_sharded {
                    encoder.add_shard(&cutter, &file, chunking, &key, folder)?;
                } else if let Some(bytes) = encoder.encode(&cutter, &file.corner, file.shape())? {
                    folder.add(&key, |out| Ok(out.write_all(bytes)?))?;
                }
                spares.put(Some(encoder));
                Ok(())
            })
        })?;
    }
    Ok(())
}

/// The path of the file that has this piece.
fn key(array: &NewArray<'_, '_>, file: &Piece, version: ZarrVersion) -> String {
    let numbers = file.axes.iter().map(|axis| axis.start / axis.chunk_len);
    below(array.path, &chunk_key(version == ZarrVersion::V3, numbers, array.separator))
}

/// The band is used where it lies if the cursor has it in one block.
fn with_band(
    cursor: &mut dyn Cursor,
    tensor: &LazyTensor<'_>,
    band: &Band,
    room: &mut Workspace,
    visit: impl FnOnce(&Held<'_>) -> Result<()>,
) -> Result<()> {
    let elements = band.elements.clone();
    if is_variable(tensor.dtype()) {
        return visit(&Held::Variable(spooled_variable(cursor, elements, tensor.dtype())?));
    }
    if threads() > 1 && tensor.ready().is_none() && tensor.is_cut_around(&elements) {
        let all = room.room(elements.len() * tensor.layout().width())?;
        return tensor.copy(elements, all).and_then(|()| visit(&Held::Fixed(all)));
    }
    let first = cursor.block(elements.clone())?;
    if first.len() == elements.len() {
        return visit(&Held::Fixed(first.bytes()));
    }
    let all = room.room(elements.len() * tensor.layout().width())?;
    let rest = elements.start + first.len()..elements.end;
    let (start, end) = all.split_at_mut(first.bytes().len());
    start.copy_from_slice(first.bytes());
    cursor.copy(rest, end)?;
    visit(&Held::Fixed(all))
}

struct Cutter<'c> {
    held: &'c Held<'c>,
    layout: &'c Layout,
    chunk: &'c Layout,
    fill: Option<&'c [u8]>,
    has_chars: bool,
}

impl Cutter<'_> {
    /// The chunk that starts at this corner of the band, and has elements of this shape. The rest of it is the
    /// fill value. A chunk that has nothing else is not stored.
    fn cut<'r>(
        &self,
        corner: &[usize],
        shape: PerAxis<usize>,
        room: &'r mut Workspace,
        spare: &mut Vec<u8>,
    ) -> Result<Option<&'r [u8]>> {
        let from = Placed::part_of(self.layout, corner, shape.clone())?;
        let to = Placed::part_of(self.chunk, &[], shape.clone())?;
        match self.held {
            Held::Fixed(band) => {
                let chunk = room.room(self.chunk.byte_len())?;
                if *shape != *self.chunk.shape() {
                    let zero = vec![0; self.chunk.width()];
                    Placed::new(0, self.chunk.clone()).fill(self.fill.unwrap_or(&zero), chunk)?;
                }
                from.copy(band, &to, chunk, spare)?;
                let is_stored = !self.fill.is_some_and(|fill| has_only(chunk, fill));
                Ok(is_stored.then_some(&*chunk))
            }
            Held::Variable(band) => {
                let texts = || {
                    from.offsets().filter_map(|at| band.iter_from(at, &mut Mark::default()).next())
                };
                let count = self.chunk.element_count();
                let text_len = texts().map(|text| text.data.len()).sum::<usize>();
                let chunk =
                    room.room(if self.has_chars { count } else { 4 * (count + 1) + text_len })?;
                let placed = to.offsets().zip(texts().map(|text| text.data));
                match self.has_chars {
                    true => put_chars(placed, chunk)?,
                    false => put_prefixed(placed, count, chunk)?,
                }
                let is_stored = text_len > 0 || self.fill != Some(&[]);
                Ok(is_stored.then_some(&*chunk))
            }
        }
    }
}

/// Puts each text at its position as one byte, which is NUL for an empty one.
fn put_chars<'t>(texts: impl Iterator<Item = (usize, &'t [u8])>, chunk: &mut [u8]) -> Result<()> {
    chunk.fill(0);
    for (position, text) in texts {
        match (text, chunk.get_mut(position)) {
            ([], _) => {}
            ([byte @ 1..=u8::MAX], Some(place)) => *place = *byte,
            _ => return Err(error!(WouldLoseData, "chars are joined with longer strings")),
        }
    }
    Ok(())
}

/// Puts the count, and then each text behind its length. The positions that have no text are empty.
fn put_prefixed<'t>(
    texts: impl Iterator<Item = (usize, &'t [u8])>,
    count: usize,
    mut chunk: &mut [u8],
) -> Result<()> {
    let too_long = |_| error!(WouldLoseData, "a string of 4 GiB or more has no place in zarr");
    chunk.write_all(&(count as u32).to_le_bytes())?;
    let mut done = 0;
    for (position, text) in texts {
        (done..position).try_for_each(|_| chunk.write_all(&[0; 4]))?;
        chunk.write_all(&u32::try_from(text.len()).map_err(too_long)?.to_le_bytes())?;
        chunk.write_all(text)?;
        done = position + 1;
    }
    chunk.fill(0);
    Ok(())
}

/// Bytes that start with an element, and equal themselves one element later, have no other.
fn has_only(bytes: &[u8], element: &[u8]) -> bool {
    bytes.strip_prefix(element).is_some_and(|rest| bytes.starts_with(rest))
}

/// What is kept from chunk to chunk.
struct Encoder {
    compression: Option<Compression>,
    version: ZarrVersion,
    zstd: Framer,
    plain: Workspace,
    stored: Workspace,
    spare: Vec<u8>,
}

impl Encoder {
    fn new(options: &EncodeOptions) -> Self {
        let [plain, stored] = [(); 2].map(|()| Workspace::new(max_heap_chunk_bytes()));
        let (compression, version) = (options.compression, options.zarr_version);
        Self { compression, version, zstd: Framer::default(), plain, stored, spare: Vec::new() }
    }

    fn encode(
        &mut self,
        cutter: &Cutter<'_>,
        corner: &[usize],
        shape: PerAxis<usize>,
    ) -> Result<Option<&[u8]>> {
        let Some(plain) = cutter.cut(corner, shape, &mut self.plain, &mut self.spare)? else {
            return Ok(None);
        };
        if self.compression == Some(Compression::None) {
            return Ok(Some(plain));
        }
        // Neither codec grows its input by more.
        let room = self.stored.room(plain.len() + plain.len() / 128 + 1024)?;
        let len = if self.compression == Some(Compression::Deflate) {
            let (out, level) =
                (std::io::Cursor::new(&mut *room), flate2::Compression::new(DEFLATE_LEVEL));
            // netCDF-C reads only zlib, which version 3 lacks.
            let out = if self.version == ZarrVersion::V2 {
                let mut zlib = flate2::write::ZlibEncoder::new(out, level);
                zlib.write_all(plain).and_then(|()| zlib.finish())
            } else {
                let mut gzip = flate2::write::GzEncoder::new(out, level);
                gzip.write_all(plain).and_then(|()| gzip.finish())
            };
            out?.position() as usize
        } else {
            self.zstd.compress(plain, ZSTD_LEVEL, room)?
        };
        Ok(Some(room.split_at(len).0))
    }

    fn add_shard(
        &mut self,
        cutter: &Cutter<'_>,
        shard: &Piece,
        chunking: &Chunking,
        key: &str,
        folder: &FolderWriter,
    ) -> Result<()> {
        let axes = all_positions(&shard.shape(), &chunking.chunk);
        let in_band = |chunk: &Piece| -> PerAxis<usize> {
            chunk.corner.iter().zip(&shard.corner).map(|(a, b)| a + b).collect()
        };
        let mut chunks = pieces(&axes).peekable();
        // A shard without a chunk is not stored either.
        while let Some(chunk) = chunks.peek()
            && cutter
                .cut(&in_band(chunk), chunk.shape(), &mut self.plain, &mut self.spare)?
                .is_none()
        {
            chunks.next();
        }
        if chunks.peek().is_none() {
            return Ok(());
        }
        let (counts, mut room) = (chunking.chunks_in_a_file(), Workspace::new(1 << 20));
        let index = room.room(counts.iter().product::<usize>() * INDEX_ENTRY_LEN)?;
        index.fill(0xff);
        folder.add(key, |out| {
            let mut offset = 0u64;
            for chunk in chunks.by_ref() {
                let Some(bytes) = self.encode(cutter, &in_band(&chunk), chunk.shape())? else {
                    continue;
                };
                let position = chunk
                    .axes
                    .iter()
                    .zip(&counts)
                    .fold(0, |at, (axis, count)| at * count + axis.start / axis.chunk_len);
                let entry = [offset, bytes.len() as u64].map(u64::to_le_bytes);
                index.split_at_mut(position * INDEX_ENTRY_LEN).1.write_all(entry.as_flattened())?;
                out.write_all(bytes)?;
                offset += bytes.len() as u64;
            }
            out.write_all(index)?;
            Ok(out.write_all(&crc32c::crc32c(index).to_le_bytes())?)
        })
    }
}
