//! Any number of axes as the two sides of one large transposition.
//!
//! Short axes make short runs, and memory is slow at those. So the columns of a grid are all the last
//! axes of the output that it takes to make a long run there, and its rows are those that make one
//! in the source.

use super::{Axis, Offsets, Strided};
use crate::base::PerAxis;
use crate::kernels::prefetch::prefetch;

/// A side takes in another axis while its runs are shorter than this.
const RUN_BYTES: usize = 2048;
/// What is read of a column before the next ones have their turn.
const BAND_BYTES: usize = 4096;
/// Each row of a band may lie in a page of its own, so they are few.
const MAX_BAND_ROWS: usize = 64;
pub(super) const STREAMS: usize = 8;
/// The processor follows a longer run by itself.
const PREFETCH_BYTES: usize = 512;

/// Several axes as one, with the offset of each step along it.
pub(super) struct Side {
    pub len: usize,
    pub axes: PerAxis<Axis>,
    /// This has an entry for each axis but the outermost.
    inner: Vec<usize>,
}

impl Side {
    /// The innermost axis is the last.
    fn new(axes: &[Axis]) -> Self {
        let inner = Offsets::table(&axes[1..]);
        Self { len: inner.len() * axes[0].len, axes: axes.into(), inner }
    }

    #[inline(always)]
    pub fn step(&self, offset: usize, steps: usize) -> usize {
        match self.inner.len() {
            1 => self.axes[0].step(offset, steps),
            inner => {
                self.axes[0].step(offset.wrapping_add(self.inner[steps % inner]), steps / inner)
            }
        }
    }
}

/// A row's elements lie end to end in the output, and a column's in the source.
pub(super) struct Grid {
    /// Its offsets are in the output.
    pub rows: Side,
    /// Its offsets are in the source.
    pub columns: Side,
    /// The other axes, in the source and in the output.
    others: [PerAxis<Axis>; 2],
    corner: [usize; 2],
}

impl Grid {
    /// None unless some axis but the last steps from element to element, in either direction.
    pub fn of(source: &Strided<'_>) -> Option<Self> {
        let (width, mut from, mut to) =
            (source.width, source.axes.clone(), source.axes_in_output());
        let mut first_column = from.len().checked_sub(1)?;
        let next_row = |run: usize, before: usize, from: &[Axis]| {
            (0..before).find(|at| from[*at].stride.unsigned_abs() == run && from[*at].len > 1)
        };
        let mut rows = vec![next_row(width, first_column, &from)?];
        let (mut row_run, mut column_run) =
            (width * from[rows[0]].len, width * from[first_column].len);
        loop {
            let row = next_row(row_run, first_column, &from).filter(|_| row_run < RUN_BYTES);
            let column = first_column
                .checked_sub(1)
                .filter(|at| column_run < RUN_BYTES && !rows.contains(at));
            match (row, column) {
                (Some(at), _) if column.is_none() || row_run < column_run => {
                    rows.insert(0, at);
                    row_run *= from[at].len;
                }
                (_, Some(at)) => (first_column, column_run) = (at, column_run * from[at].len),
                _ => break,
            }
        }
        // A reversed axis is walked from its end, which reverses it in the output instead.
        let mut corner = [source.origin, 0];
        for &at in &rows {
            if from[at].stride < 0 {
                corner = [
                    from[at].step(corner[0], from[at].len - 1),
                    to[at].step(corner[1], to[at].len - 1),
                ];
                (from[at].stride, to[at].stride) = (-from[at].stride, -to[at].stride);
            }
        }
        let others = [&from, &to].map(|axes| {
            (0..first_column).filter(|at| !rows.contains(at)).map(|at| axes[at]).collect()
        });
        let row_axes: PerAxis<Axis> = rows.iter().map(|at| to[*at]).collect();
        Some(Self {
            rows: Side::new(&row_axes),
            columns: Side::new(&from[first_column..]),
            others,
            corner,
        })
    }

    /// The offsets in the source and in the output of each grid's first element.
    pub fn corners(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        Offsets::new(self.corner[0], &self.others[0])
            .zip(Offsets::new(self.corner[1], &self.others[1]))
    }

    /// For elements of 3 bytes or more. A call of `memcpy` would take longer than a short copy itself.
    pub fn copy_elements(&self, bytes: &[u8], width: usize, out: &mut [u8]) {
        let block: BlockKernel = match width {
            ..=4 => copy_block::<2>,
            5..=8 => copy_block::<4>,
            9..=16 => copy_block::<8>,
            17..=32 => copy_block::<16>,
            33..=64 => copy_block::<32>,
            _ => copy_block::<64>,
        };
        self.copy_blocks(bytes, width, out, block);
    }

    /// A few columns are read side by side, each as a stream, for a band of rows that stays in the
    /// cache until its next columns come.
    pub fn copy_blocks(&self, bytes: &[u8], width: usize, out: &mut [u8], block: BlockKernel) {
        let band = (BAND_BYTES / width).clamp(1, MAX_BAND_ROWS);
        let mut places = Vec::with_capacity(band);
        for (origin, corner) in self.corners() {
            for top in (0..self.rows.len).step_by(band) {
                places.clear();
                places.extend(
                    (top..self.rows.len.min(top + band)).map(|row| self.rows.step(corner, row)),
                );
                let start = |column| self.columns.step(origin, column).wrapping_add(top * width);
                let whole = self.columns.len - self.columns.len % STREAMS;
                for left in (0..whole).step_by(STREAMS) {
                    let later = left + 2 * STREAMS;
                    for column in later..later + STREAMS {
                        prefetch(bytes, start(column), (places.len() * width).min(PREFETCH_BYTES));
                    }
                    for place in &places {
                        prefetch(out, place + later * width, (STREAMS * width).min(PREFETCH_BYTES));
                    }
                    block(
                        std::array::from_fn(|at| &bytes[start(left + at)..]),
                        width,
                        &places,
                        &mut out[left * width..],
                    );
                }
                for left in whole..self.columns.len {
                    for (place, element) in
                        places.iter().zip(bytes[start(left)..].chunks_exact(width))
                    {
                        out[place + left * width..][..width].copy_from_slice(element);
                    }
                }
            }
        }
    }
}

type BlockKernel = fn([&[u8]; STREAMS], usize, &[usize], &mut [u8]);

/// Gives each place the next element of every stream. An element has `N` bytes or more, and up to twice
/// that it is copied as its two ends.
pub(super) fn copy_block<const N: usize>(
    streams: [&[u8]; STREAMS],
    width: usize,
    places: &[usize],
    out: &mut [u8],
) {
    let streams = streams.map(|stream| &stream[..places.len() * width]);
    for (row, place) in places.iter().enumerate() {
        let elements = &mut out[*place..][..STREAMS * width];
        for (at, stream) in streams.iter().enumerate() {
            let (to, from) =
                (&mut elements[at * width..][..width], &stream[row * width..][..width]);
            if width > 2 * N {
                to.copy_from_slice(from);
            } else {
                to[..N].copy_from_slice(&from[..N]);
                to[width - N..][..N].copy_from_slice(&from[width - N..][..N]);
            }
        }
    }
}
