//! Transposition in registers, straight to the output: for grids that the cache holds, and for those
//! that are too narrow for a stage. Its safe twin is [`tiles`](super::planes::tiles).
#![allow(unsafe_code)]

use super::grid::Grid;
use super::pattern::LANE;
use super::table::Table;

/// What a transposition needs of a processor.
///
/// # Safety
///
/// A `Lane` is exactly its 16 bytes, and a `Pair` is exactly its two lanes, the low one first.
pub(super) unsafe trait Registers: Copy {
    type Lane: Copy;
    type Pair: Copy;

    fn load(self, low: &[u8; LANE], high: &[u8; LANE]) -> Self::Pair;

    /// In each lane, takes elements of `W` bytes from `a` and `b` in turns.
    fn riffle<const W: usize>(self, a: Self::Pair, b: Self::Pair) -> [Self::Pair; 2];

    fn lanes(self, pair: Self::Pair) -> [Self::Lane; 2];

    /// Copies some of a panel's first rows, if the processor has a faster way, and tells how many.
    ///
    /// # Safety
    ///
    /// The panel is as its type says.
    #[inline(always)]
    unsafe fn first_rows<const W: usize, const N: usize>(self, _: &Panel<'_>) -> usize {
        0
    }
}

/// Transposes the `N` by `N` elements of `W` bytes that each lane holds, by riffling the two halves of
/// the vectors log2(N) times.
#[inline(always)]
pub(super) fn transpose_lanes<const W: usize, const N: usize, R: Registers>(
    registers: R,
    vectors: &mut [R::Pair; N],
) {
    for _ in 0..N.ilog2() {
        let before = *vectors;
        for at in 0..N / 2 {
            [vectors[2 * at], vectors[2 * at + 1]] =
                registers.riffle::<W>(before[at], before[at + N / 2]);
        }
    }
}

/// A panel's columns are read side by side, and the cache lines of all must stay for its next rows.
const PANEL_COLUMNS: usize = 64;
const TABLE_STEPS: usize = 256;

pub(super) struct Blocks {
    grid: Grid,
    width: usize,
    rows: Table,
    columns: Table,
    /// The [`extent`] of each table.
    extents: [[isize; 2]; 2],
}

/// Some rows and columns of a grid.
///
/// From `origin`, each column has its rows and then two lanes more that may be read. From
/// `corner`, each row has an element for every column that may be written.
#[derive(Clone, Copy)]
pub(super) struct Panel<'p> {
    pub origin: *const u8,
    pub columns: &'p [usize],
    pub corner: *mut u8,
    pub rows: &'p [usize],
}

/// The least and the greatest of these offsets.
#[inline(always)]
fn extent(offsets: &[usize]) -> [isize; 2] {
    let widen = |[least, most]: [isize; 2], offset: &usize| {
        [least.min(*offset as isize), most.max(*offset as isize)]
    };
    offsets.iter().fold([isize::MAX, isize::MIN], widen)
}

/// Whether `len` bytes at each offset of an extent, from `start`, lie in these bytes.
#[inline(always)]
fn has(bytes: &[u8], start: usize, [least, most]: [isize; 2], len: usize) -> bool {
    let [first, last] = [least, most].map(|offset| start as isize as i128 + offset as i128);
    first >= 0 && last + len as i128 <= bytes.len() as i128
}

impl Blocks {
    /// An element has at most two lanes.
    pub fn new(grid: Grid, width: usize) -> Self {
        assert!(width <= 2 * LANE);
        let [rows, columns] =
            [&grid.rows, &grid.columns].map(|side| Table::new(&side.axes, TABLE_STEPS));
        let extents = [extent(&rows.offsets), extent(&columns.offsets)];
        Self { grid, width, rows, columns, extents }
    }

    /// `W` is the width if that is 1, 2, 4 or 8, and else 0.
    #[inline(always)]
    pub fn run<const W: usize>(&self, registers: impl Registers, bytes: &[u8], out: &mut [u8]) {
        match W {
            0 => self.panels::<W, 1>(registers, bytes, out),
            1 => self.panels::<W, 16>(registers, bytes, out),
            2 => self.panels::<W, 8>(registers, bytes, out),
            4 => self.panels::<W, 4>(registers, bytes, out),
            _ => self.panels::<W, 2>(registers, bytes, out),
        }
    }

    /// `N` is the number of elements in a lane.
    #[inline(always)]
    fn panels<const W: usize, const N: usize>(
        &self,
        registers: impl Registers,
        bytes: &[u8],
        out: &mut [u8],
    ) {
        let width = if W == 0 { self.width } else { W };
        for (origin, corner) in self.grid.corners() {
            for (top, corner, rows) in self.rows.repeats(corner) {
                let row_bytes = self.grid.columns.len * width;
                assert!(
                    has(out, corner, self.extents[0], row_bytes)
                        || has(out, corner, extent(rows), row_bytes)
                );
                for (mut left, origin, mut later) in
                    self.columns.repeats(origin.wrapping_add(top * width))
                {
                    while !later.is_empty() {
                        // The last panel takes in what would be a sliver.
                        let columns;
                        (columns, later) = later.split_at(if later.len() < 2 * PANEL_COLUMNS {
                            later.len()
                        } else {
                            PANEL_COLUMNS
                        });
                        let corner = corner.wrapping_add(left * width);
                        left += columns.len();

                        let whole = self.rows_with_room(bytes, origin, columns, rows.len());
                        let place = out.as_mut_ptr().wrapping_add(corner);
                        let mut panel = Panel {
                            origin: bytes.as_ptr().wrapping_add(origin),
                            columns,
                            corner: place,
                            rows: &rows[..whole],
                        };
                        let (mut padded, mut last_rows) = (Padded::default(), &rows[whole..]);
                        loop {
                            // SAFETY: `has` has shown that whole rows of the output may be written. The
                            // source has room after these rows, as a padded copy has after all of its own.
                            unsafe { panel.copy::<W, N>(registers, width) };
                            if last_rows.is_empty() {
                                break;
                            }
                            let top = origin.wrapping_add(whole * width);
                            padded.fill(bytes, top, columns, last_rows.len() * width);
                            panel = Panel {
                                origin: padded.bytes.as_ptr(),
                                columns: &padded.columns,
                                corner: place,
                                rows: std::mem::take(&mut last_rows),
                            };
                        }
                    }
                }
            }
        }
    }

    /// How many of these rows have two more lanes of the source after them, in all these columns.
    #[inline(always)]
    fn rows_with_room(&self, bytes: &[u8], origin: usize, columns: &[usize], rows: usize) -> usize {
        let has_room = |extent, rows| has(bytes, origin, extent, rows * self.width + 2 * LANE);
        if has_room(self.extents[1], rows) {
            return rows;
        }
        let own = extent(columns);
        (0..=rows).rfind(|rows| has_room(own, *rows)).unwrap_or(0)
    }
}

/// Lanes go on past a column's end, so the last rows of the source are read from this copy.
#[derive(Default)]
struct Padded {
    bytes: Vec<u8>,
    columns: Vec<usize>,
}

impl Padded {
    #[inline(never)]
    fn fill(&mut self, bytes: &[u8], origin: usize, columns: &[usize], column_bytes: usize) {
        self.bytes.reserve(columns.len() * column_bytes + 2 * LANE);
        for column in columns {
            self.bytes.extend_from_slice(&bytes[origin.wrapping_add(*column)..][..column_bytes]);
        }
        self.bytes.extend([0; 2 * LANE]);
        self.columns.extend((0..columns.len()).map(|column| column * column_bytes));
    }
}

/// Runs a statement for each index under `$N`, unrolled, so that the vectors stay in registers.
macro_rules! unrolled {
    ($at:ident < $N:expr => $body:block) => {
        unrolled!(@each $at, $N, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    (@each $at:ident, $N:expr, $body:block, $($index:literal)*) => {
        $(if $index < $N {
            let $at: usize = $index % $N;
            $body
        })*
    };
}

/// # Safety
///
/// Each function here needs the panel to be as its type says, and its rows to have the stated bytes.
impl Panel<'_> {
    /// Copies rows of any length, of elements of `width` bytes. `W` is as in [`Blocks::run`].
    #[inline(always)]
    unsafe fn copy<const W: usize, const N: usize>(&self, registers: impl Registers, width: usize) {
        // SAFETY: each arm has the columns that its function needs.
        unsafe {
            match self.columns.len() * W {
                0 if width <= 8 => self.spilling::<8>(width),
                0 if width <= 16 => self.spilling::<16>(width),
                0 => self.spilling::<32>(width),
                32.. => self.wide::<W, N>(registers),
                16.. => self.medium::<W, N>(registers),
                8.. => self.narrow::<W, N, 8>(registers),
                4.. if W <= 4 => self.narrow::<W, N, 4>(registers),
                2.. if W <= 2 => self.narrow::<W, N, 2>(registers),
                _ => self.single::<W>(),
            }
        }
    }

    /// For rows of one element.
    #[inline(always)]
    unsafe fn single<const W: usize>(&self) {
        let column = self.origin.wrapping_add(self.columns[0]);
        for (index, row) in self.rows.iter().enumerate() {
            // SAFETY: it is the element that the column has for this row.
            unsafe { self.put(*row, 0, column.add(index * W).cast::<[u8; W]>().read()) };
        }
    }

    /// The lanes of two sets of `N` columns, each from its own `top` on, transposed.
    #[inline(always)]
    unsafe fn block<const W: usize, const N: usize, R: Registers>(
        &self,
        registers: R,
        [low, high]: [&[usize]; 2],
        tops: [usize; 2],
    ) -> [R::Pair; N] {
        let (mut vectors, low, high) =
            ([registers.load(&[0; LANE], &[0; LANE]); N], &low[..N], &high[..N]);
        let origins = [self.origin.wrapping_add(tops[0]), self.origin.wrapping_add(tops[1])];
        unrolled!(at < N => {
            // SAFETY: a top is that of one of the panel's rows, or a lane after that.
            vectors[at] = unsafe {
                registers.load(&*origins[0].wrapping_add(low[at]).cast(), &*origins[1].wrapping_add(high[at]).cast())
            };
        });
        transpose_lanes::<W, N, R>(registers, &mut vectors);
        vectors
    }

    /// Writes a value at an offset that, with the value's size, is within a row.
    #[inline(always)]
    unsafe fn put<T>(&self, row: usize, offset: usize, value: T) {
        // SAFETY: the panel's rows may be written.
        unsafe {
            self.corner.wrapping_add(row).wrapping_add(offset).cast::<T>().write_unaligned(value)
        }
    }

    /// For elements of more than half of `P` bytes, and at most that many. Each but the last of a row is
    /// moved as `P` bytes, and the next overwrites what is too much.
    #[inline(always)]
    unsafe fn spilling<const P: usize>(&self, width: usize) {
        let Some((last, columns)) = self.columns.split_last() else { return };
        assert!(P / 2 < width && width <= P);
        for (index, row) in self.rows.iter().enumerate() {
            let origin = self.origin.wrapping_add(index * width);
            // SAFETY: two lanes may be read from any element. `P` bytes end within the next element of the
            // row, and the last is copied as its two ends, of `P / 2` bytes each.
            unsafe {
                for (at, column) in columns.iter().enumerate() {
                    self.put(
                        *row,
                        at * width,
                        origin.wrapping_add(*column).cast::<[u8; P]>().read(),
                    );
                }
                let (from, to) = (
                    origin.wrapping_add(*last),
                    self.corner.wrapping_add(*row).add(columns.len() * width),
                );
                to.copy_from_nonoverlapping(from, P / 2);
                to.add(width - P / 2).copy_from_nonoverlapping(from.add(width - P / 2), P / 2);
            }
        }
    }

    /// For rows of two lanes or more. At a ragged edge, the last block overlaps the one before it.
    #[inline(always)]
    unsafe fn wide<const W: usize, const N: usize>(&self, registers: impl Registers) {
        // SAFETY: it is the caller's panel.
        let done = unsafe { registers.first_rows::<W, N>(self) };
        for (index, rows) in self.rows[done..].chunks(N).enumerate() {
            for block in 0..self.columns.len().div_ceil(2 * N) {
                let left = (block * 2 * N).min(self.columns.len() - 2 * N);
                // SAFETY: the block's rows and columns are the panel's.
                unsafe {
                    let vectors = self.block::<W, N, _>(
                        registers,
                        [&self.columns[left..], &self.columns[left + N..]],
                        [done * W + index * LANE; 2],
                    );
                    unrolled!(at < N => {
                        if let Some(row) = rows.get(at) {
                            self.put(*row, left * W, vectors[at]);
                        }
                    });
                }
            }
        }
    }

    /// For rows of one lane to two: the first lane has a row's start, and the second its end.
    #[inline(always)]
    unsafe fn medium<const W: usize, const N: usize>(&self, registers: impl Registers) {
        let last = self.columns.len() - N;
        for (index, rows) in self.rows.chunks(N).enumerate() {
            // SAFETY: the block's rows and columns are the panel's.
            unsafe {
                let vectors = self.block::<W, N, _>(
                    registers,
                    [self.columns, &self.columns[last..]],
                    [index * LANE; 2],
                );
                unrolled!(at < N => {
                    if let Some(row) = rows.get(at) {
                        let [start, end] = registers.lanes(vectors[at]);
                        self.put(*row, 0, start);
                        self.put(*row, last * W, end);
                    }
                });
            }
        }
    }

    /// For rows of `P` bytes to under twice that. The lanes have different rows, each as its first `P`
    /// bytes and then its last.
    #[inline(always)]
    unsafe fn narrow<const W: usize, const N: usize, const P: usize>(
        &self,
        registers: impl Registers,
    ) {
        let (half, mut columns) = ((P / W).max(1), [0; N]);
        let last = self.columns.len() - half;
        unrolled!(at < N => { columns[at] = self.columns[at % half + at / half % 2 * last]; });
        for (index, rows) in self.rows.chunks(2 * N).enumerate() {
            // SAFETY: the block's rows and columns are the panel's.
            unsafe {
                let vectors = self.block::<W, N, _>(
                    registers,
                    [&columns; 2],
                    [2 * index * LANE, (2 * index + 1) * LANE],
                );
                // Loading the ends of a row from memory is cheaper than extracting them from a register.
                let made = std::hint::black_box(&vectors).as_ptr().cast::<u8>();
                for (at, row) in rows.iter().enumerate() {
                    let ends = made.add((2 * (at % N) + at / N) * LANE).cast::<[u8; P]>();
                    self.put(*row, 0, ends.read());
                    self.put(*row, last * W, ends.add(1).read());
                }
            }
        }
    }
}
