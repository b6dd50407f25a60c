//! Short axes as tiles that a few vectors hold.
//!
//! A tile is read as some *windows* of the source, each a vector long, and written as some windows of
//! the output. What one window of the source gives to one of the output is a *cell*. With `N`
//! vectors, each is sorted into `N` slots of a cell each, the `N` by `N` slots are transposed, and each
//! vector is sorted into the order of the output. That one recipe serves channels, pixels, small
//! matrices and strided slices alike.
//!
//! Take bytes of five planes that become pixels. With `N` = 8, a tile is 64 pixels. The source has five
//! windows, one in each plane. The output has eight, of eight pixels each. A cell is the eight bytes
//! that one plane gives to one of those.
//!
//! The kernel relies on three things that planning ensures. A window spans at most a vector. It has at
//! most `N` cells, each of which fits a slot. And a tile never passes the end of an axis.

use super::{Axis, Strided};
use crate::base::PerAxis;

pub(super) const VECTOR: usize = 64;
pub(super) const MAX_VECTORS: usize = 16;

/// How a tile lies along one axis.
#[derive(Clone, Copy)]
struct Extent {
    axis_len: usize,
    /// In the source and in the output.
    strides: [isize; 2],
    /// How much of the axis a window of the source, and one of the output, can hold.
    window_lens: [usize; 2],
    cell_len: usize,
    /// How many cells lie along the axis within a window of each side. One of the two is 1.
    cells: [usize; 2],
}

impl Extent {
    /// Where the cells would pass the end of their window, the last overlaps the one before it.
    fn tile_len(&self) -> usize {
        let side = usize::from(self.cells[OUTPUT] > 1);
        (self.cell_len * self.cells[side]).min(self.window_lens[side])
    }
}

pub(super) const SOURCE: usize = 0;
pub(super) const OUTPUT: usize = 1;

/// The tiles along one axis. The last overlaps the one before it.
#[derive(Clone, Copy)]
pub(super) struct TileAxis {
    pub tile_len: usize,
    pub last_start: usize,
    pub strides: [isize; 2],
}

pub(super) struct Tile {
    /// `N`, a power of two.
    pub vectors: usize,
    /// The offsets of the windows from the tile's first element, in the source and in the output.
    pub windows: [Offsets; 2],
    /// A bit for each byte of a window that belongs to the tile, on each side.
    pub masks: [u64; 2],
    /// For each byte of the slots, its place in a window of the source.
    pub into_slots: [u8; VECTOR],
    /// For each byte of a window of the output, its place in the slots.
    pub out_of_slots: [u8; VECTOR],
    /// The axes that have several tiles, outermost first.
    pub axes: PerAxis<TileAxis>,
}

type Offsets = smallvec::SmallVec<[isize; VECTOR]>;

impl Tile {
    /// The best tile for a source that has elements, unless it takes more than `most_cycles` for
    /// each vector of the output.
    pub fn of(source: &Strided<'_>, most_cycles: usize) -> Option<Self> {
        // An element's bytes count as one more axis, so that any width works.
        let bytes = Axis { len: source.width, stride: 1 };
        let (from, to) = (source.axes.iter().copied(), source.axes_in_output().into_iter());
        let extent = |(from, to): (Axis, Axis)| Extent {
            axis_len: from.len,
            strides: [from.stride, to.stride],
            window_lens: [1; 2],
            cell_len: 1,
            cells: [1; 2],
        };
        let mut extents: PerAxis<Extent> =
            from.zip(to).chain([(bytes, bytes)]).map(extent).collect();
        let orders = [SOURCE, OUTPUT].map(|side| fit_window(&mut extents, side));

        let all_sizes = (0..=MAX_VECTORS.ilog2()).map(|power| 1 << power);
        let (cycles, vectors) =
            all_sizes.map(|vectors| (cut_cells(&mut extents, &orders, vectors), vectors)).min()?;
        (cycles <= most_cycles.saturating_mul(source.byte_len().div_ceil(VECTOR))).then_some(())?;
        // The extents are still cut for the last size that was tried.
        cut_cells(&mut extents, &orders, vectors);
        Some(Self::new(&extents, vectors))
    }

    fn new(extents: &[Extent], vectors: usize) -> Self {
        let in_cell = |side: usize| offsets(extents, side, |extent| 1..extent.cell_len);
        // The cells within a window of one side, as they lie on either.
        let cells = |within: usize, side: usize| {
            offsets(extents, side, |extent| {
                let (len, last_start) = (extent.cell_len, extent.tile_len() - extent.cell_len);
                (1..extent.cells[within]).map(move |cell| last_start.min(cell * len))
            })
        };
        let slot = VECTOR / vectors;
        let (mut into_slots, mut out_of_slots, mut masks) = ([0; VECTOR], [0; VECTOR], [0; 2]);
        // With a negative stride, a window starts before its first element.
        let mut lowest = [0; 2];
        for side in [SOURCE, OUTPUT] {
            let (cells, bytes) = (cells(side, side), in_cell(side));
            lowest[side] = [&cells, &bytes].into_iter().filter_map(|all| all.iter().min()).sum();
            for (cell_at, cell) in cells.iter().enumerate() {
                for (byte_at, byte) in bytes.iter().enumerate() {
                    let in_window = (cell + byte - lowest[side]) as usize;
                    let in_slots = cell_at * slot + byte_at;
                    debug_assert!(in_window < VECTOR && cell_at < vectors && byte_at < slot);
                    masks[side] |= 1 << in_window;
                    match side {
                        SOURCE => into_slots[in_slots] = in_window as u8,
                        _ => out_of_slots[in_window] = in_slots as u8,
                    }
                }
            }
        }
        // Each cell within a window of one side comes from, or goes to, a window of its own on the other.
        let windows = [SOURCE, OUTPUT]
            .map(|side| cells(1 - side, side).iter().map(|cell| cell + lowest[side]).collect());
        let axes = extents.iter().map(|extent| TileAxis {
            tile_len: extent.tile_len(),
            last_start: extent.axis_len - extent.tile_len(),
            strides: extent.strides,
        });
        let axes = axes.filter(|axis| axis.last_start > 0).collect();
        Self { vectors, windows, masks, into_slots, out_of_slots, axes }
    }
}

/// Gives a side's window as much of each axis as fits, the closest first, and returns the axes that it
/// spans, in that order.
fn fit_window(extents: &mut [Extent], side: usize) -> PerAxis<usize> {
    let mut order: PerAxis<usize> = (0..extents.len()).collect();
    order.sort_unstable_by_key(|at| extents[*at].strides[side].unsigned_abs());
    let mut room = VECTOR - 1;
    for &at in &order {
        let (extent, distance) = (extents[at], extents[at].strides[side].unsigned_abs());
        let len = extent.axis_len.min(room.checked_div(distance).map_or(VECTOR, |steps| steps + 1));
        extents[at].window_lens[side] = len;
        room -= (len - 1) * distance;
    }
    order.retain(|at| extents[*at].window_lens[side] > 1);
    order
}

/// Cuts the windows into cells for this many vectors, and estimates the cycles of the whole gather.
fn cut_cells(extents: &mut [Extent], orders: &[PerAxis<usize>; 2], vectors: usize) -> usize {
    let mut room = VECTOR / vectors;
    for extent in extents.iter_mut().rev() {
        extent.cell_len = extent.window_lens[SOURCE].min(extent.window_lens[OUTPUT]).min(room);
        extent.cells = [1; 2];
        room /= extent.cell_len;
    }
    let mut counts = [1; 2];
    for side in [SOURCE, OUTPUT] {
        for &at in &orders[side] {
            let extent = &mut extents[at];
            // An axis is cut into cells on one side only: the one whose window holds more of it.
            if extent.cells[1 - side] == 1
                && extent.window_lens[side] >= extent.window_lens[1 - side]
            {
                extent.cells[side] =
                    extent.window_lens[side].div_ceil(extent.cell_len).min(vectors / counts[side]);
                counts[side] *= extent.cells[side];
            }
        }
    }
    let tiles: usize =
        extents.iter().map(|extent| extent.axis_len.div_ceil(extent.tile_len())).product();
    // Two shuffles take a cycle, and so does the loop itself. So does a store, of which there is one for
    // each cell in a window of the source.
    let shuffles = vectors * (vectors.ilog2() as usize + 2);
    tiles.saturating_mul(shuffles / 2 + counts[SOURCE] + 1)
}

/// The offsets on one side of all combinations of some indexes along each axis: 0, and the `later` ones.
fn offsets<Indexes: Iterator<Item = usize>>(
    extents: &[Extent],
    side: usize,
    later: impl Fn(&Extent) -> Indexes,
) -> Offsets {
    let mut offsets: Offsets = smallvec::smallvec![0];
    for extent in extents.iter().rev() {
        let inner = offsets.len();
        for index in later(extent) {
            for at in 0..inner {
                offsets.push(offsets[at] + index as isize * extent.strides[side]);
            }
        }
    }
    offsets
}
