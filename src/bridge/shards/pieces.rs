//! A tensor that several ranks have saved, each a box of it. A piece is opened only when its elements are needed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::base::{Error, Layout, Limits, MemoryOrder, Result, error, memory_share, resize};
use crate::dtype::DType;
use crate::kernels::gather::Offsets;
use crate::lazy::{Chunked, Cursor, LazyTensor, Source, filling};
use crate::ops::Slice;
use crate::store::Ahead;
use crate::tensor::Entry;

/// Each axis along which a piece is cut doubles the work of checking that the pieces fit.
const MAX_CUT_AXES: u32 = 4;

pub(in crate::bridge) struct Piece {
    /// The index of its first element in the whole tensor.
    start: Vec<usize>,
    shape: Vec<usize>,
    is_remote: bool,
    /// Whether an earlier piece covers the same box, as when several ranks have saved a replicated tensor.
    is_copy: bool,
    open: Box<dyn Fn() -> Result<LazyTensor<'static>> + Send + Sync>,
    /// All readers share the opened piece, so that its checksum is tested only once.
    opened: OnceLock<LazyTensor<'static>>,
}

impl Piece {
    pub fn new(
        start: Vec<usize>,
        shape: Vec<usize>,
        is_remote: bool,
        open: impl Fn() -> Result<LazyTensor<'static>> + Send + Sync + 'static,
    ) -> Self {
        let (open, opened) = (Box::new(open), OnceLock::new());
        Self { start, shape, is_remote, is_copy: false, open, opened }
    }

    fn tensor(&self, dtype: DType) -> Result<&LazyTensor<'static>> {
        if let Some(opened) = self.opened.get() {
            return Ok(opened);
        }
        let tensor = (self.open)()?;
        if (tensor.dtype(), tensor.shape()) != (dtype, &self.shape) {
            let (own, stated) = (tensor.shape(), &self.shape);
            return Err(error!(
                Malformed,
                "it is {} {own:?}, not {dtype} {stated:?}",
                tensor.dtype()
            ));
        }
        Ok(self.opened.get_or_init(|| tensor))
    }

    fn locate(&self, error: Error) -> Error {
        error.within(format_args!("the piece at {:?}", self.start))
    }
}

/// The tensor that the pieces make up, without a gap or an overlap. Copies of a piece are compared when they are read.
pub(in crate::bridge) fn assembled(
    entry: Entry,
    mut pieces: Vec<Piece>,
    limits: Limits,
) -> Result<LazyTensor<'static>> {
    pieces.retain(|piece| !piece.shape.contains(&0));
    pieces.sort_by(|a, b| (&a.start, &a.shape).cmp(&(&b.start, &b.shape)));
    for alike in pieces.chunk_by_mut(|a, b| (&a.start, &a.shape) == (&b.start, &b.shape)) {
        alike.iter_mut().skip(1).for_each(|piece| piece.is_copy = true);
    }
    check_fit(entry.shape(), &pieces)?;
    let axes = entry.shape().iter().map(|&len| Positions { start: 0, step: 1, len }).collect();
    let (pieces, layout) = (pieces.into_iter().map(Arc::new).collect(), entry.layout.clone());
    let source = Assembled { pieces, axes, layout, dtype: entry.dtype, limits };
    Ok(LazyTensor::computed(entry, source))
}

/// Refuses a gap or an overlap, without comparing each piece with each other.
///
/// A box adds 1 to all elements from its first corner on, and its other corners take that back, with alternating signs.
/// So each element is in one piece exactly if all corners cancel but for the tensor's first.
fn check_fit(shape: &[usize], pieces: &[Piece]) -> Result<()> {
    let mut sums = BTreeMap::from([(vec![0; shape.len()], -isize::from(!shape.contains(&0)))]);
    for piece in pieces.iter().filter(|piece| !piece.is_copy) {
        let ends = piece.start.iter().zip(&piece.shape).map(|(at, len)| at.saturating_add(*len));
        if [piece.start.len(), piece.shape.len()] != [shape.len(); 2]
            || ends.clone().zip(shape).any(|(end, len)| end > *len)
        {
            return Err(piece.locate(error!(Malformed, "it doesn't lie within {shape:?}")));
        }
        let mut corners = vec![(piece.start.clone(), 1)];
        for (axis, (end, _)) in ends.zip(shape).enumerate().filter(|(_, (end, len))| end < len) {
            if corners.len() == 1 << MAX_CUT_AXES {
                return Err(error!(Unsupported, "it is cut along more than {MAX_CUT_AXES} axes"));
            }
            for (mut corner, sign) in corners.clone() {
                corner.splice(axis..=axis, [end]);
                corners.push((corner, -sign));
            }
        }
        for (corner, sign) in corners {
            *sums.entry(corner).or_default() += sign;
        }
    }
    match sums.into_iter().find(|(_, sum)| *sum != 0) {
        Some((at, ..0)) => Err(error!(Malformed, "its pieces leave a gap at {at:?}")),
        Some((at, _)) => Err(error!(Malformed, "its pieces overlap at {at:?}")),
        None => Ok(()),
    }
}

/// Evenly spaced indexes along an axis of the whole tensor.
#[derive(Clone, Copy)]
struct Positions {
    start: usize,
    step: usize,
    len: usize,
}

impl Positions {
    fn at(self, position: usize) -> usize {
        self.start + position * self.step
    }

    /// How many of them come before this index.
    fn before(self, index: usize) -> usize {
        index.saturating_sub(self.start).div_ceil(self.step).min(self.len)
    }
}

/// A box of the whole tensor's elements, in row-major order.
struct Assembled {
    pieces: Arc<[Arc<Piece>]>,
    axes: Vec<Positions>,
    /// Row-major, with the lengths of those axes.
    layout: Layout,
    dtype: DType,
    limits: Limits,
}

/// The elements that a piece gives to a box.
struct Part<'s> {
    piece: &'s Arc<Piece>,
    /// Their place in the box.
    ranges: Vec<Range<usize>>,
    /// The elements themselves, from the first window that needs them to the last.
    tensor: Option<LazyTensor<'static>>,
}

impl Assembled {
    fn parts(&self) -> Vec<Part<'_>> {
        let parts = self.pieces.iter().map(|piece| {
            let axes = self.axes.iter().zip(piece.start.iter().zip(&piece.shape));
            let ranges = axes.map(|(axis, (at, len))| axis.before(*at)..axis.before(at + len));
            Part { piece, ranges: ranges.collect(), tensor: None }
        });
        parts.filter(|part| !part.ranges.iter().any(Range::is_empty)).collect()
    }

    fn tensor_of(&self, Part { piece, ranges, .. }: &Part<'_>) -> Result<LazyTensor<'static>> {
        let mut slice = Slice::new();
        for ((axis, range), start) in self.axes.iter().zip(ranges).zip(&piece.start) {
            let [first, last] =
                [range.start, range.end - 1].map(|at| (axis.at(at) - start) as isize);
            slice = slice.stepped(Some(first), Some(last + 1), axis.step as isize);
        }
        piece.tensor(self.dtype)?.slice(&slice)
    }

    /// Opens remote pieces side by side, and has them fetched ahead.
    fn announce(&self, parts: &[Part<'_>]) -> Result<()> {
        let remote = parts.iter().filter(|part| part.piece.is_remote);
        let mut opening = Ahead::new();
        for Part { piece, .. } in remote.clone() {
            let (piece, dtype) = (Arc::clone(piece), self.dtype);
            opening
                .push(true, move || piece.tensor(dtype).map(drop).map_err(|own| piece.locate(own)));
        }
        opening.for_all(drop)?;
        for part in remote {
            self.tensor_of(part)?.will_read();
        }
        Ok(())
    }

    /// Fills in what the part has of a window, which is a box of whole slabs with these `ranges`. Those elements follow
    /// one another in the part too, so they take one read.
    fn fill(
        &self,
        part: &mut Part<'_>,
        ranges: &[Range<usize>],
        window: &mut [u8],
        scratch: &mut Vec<u8>,
    ) -> Result<()> {
        let overlap =
            |(a, b): (&Range<usize>, &Range<usize>)| a.start.max(b.start)..a.end.min(b.end);
        if ranges.iter().zip(&part.ranges).map(overlap).any(|range| range.is_empty()) {
            return Ok(());
        }
        let common = Vec::from_iter(ranges.iter().zip(&part.ranges).map(overlap));
        let tensor = match part.tensor.take() {
            Some(tensor) => tensor,
            None => {
                // A piece that is slow or out of order is read once and kept. Else each window would read it from its start.
                let piece = part.piece.tensor(self.dtype)?;
                let is_slow =
                    piece.is_slow_to_read() || piece.layout().order() != MemoryOrder::RowMajor;
                let tensor = self.tensor_of(part)?;
                if is_slow { tensor.materialized()? } else { tensor }
            }
        };
        let (first, width) = (position_in(&part.ranges, &common), self.layout.width());
        let elements = first..first + common.iter().map(Range::len).product::<usize>();
        part.tensor = (elements.end < tensor.len()).then(|| tensor.clone());
        if common == ranges && !part.piece.is_copy {
            return tensor.cursor()?.copy(elements, window);
        }
        resize(scratch, elements.len() * width)?;
        tensor.cursor()?.copy(elements, scratch)?;

        // The elements are copied in runs. A run covers the last axes of the window that the piece fills, and one more.
        let outer = common.iter().zip(ranges).rposition(|(own, all)| own != all).unwrap_or(0);
        let strides = Layout::row_major(ranges.iter().map(Range::len).collect(), width)?.strides();
        let starts = Layout::row_major(common.iter().take(outer).map(Range::len).collect(), 1)?
            .with_strides(strides.iter().copied().take(outer))?;
        let (runs, corner) =
            (scratch.chunks(scratch.len() / starts.element_count()), position_in(ranges, &common));
        for (start, run) in Offsets::from_position(&starts, 0).zip(runs) {
            let start = corner * width + start;
            match window.get_mut(start..start + run.len()) {
                Some(room) if !part.piece.is_copy => room.copy_from_slice(run),
                Some(room) if room == run => {}
                _ => return Err(error!(Malformed, "another piece has other values there")),
            }
        }
        Ok(())
    }

    fn window_len(&self) -> usize {
        memory_share(128) / self.layout.width()
    }
}

/// The row-major position, within a box, of the first element of a box that lies in it.
fn position_in(outer: &[Range<usize>], inner: &[Range<usize>]) -> usize {
    outer
        .iter()
        .zip(inner)
        .fold(0, |position, (all, own)| position * all.len() + own.start - all.start)
}

impl Source for Assembled {
    fn cursor(&self) -> Result<Box<dyn Cursor + '_>> {
        let (mut parts, mut scratch) = (self.parts(), Vec::new());
        self.announce(&parts)?;
        Ok(filling(self.layout.width(), move |wanted, buffer| {
            let most = wanted.len().min(self.window_len());
            let window = self.layout.window(wanted.start, most, usize::MAX)?;
            let corner = self.layout.index_of(window.first).into_iter();
            let ranges =
                Vec::from_iter(corner.zip(window.layout.shape()).map(|(at, len)| at..at + len));
            resize(buffer, window.layout.byte_len())?;
            for part in &mut parts {
                let filled = self.fill(part, &ranges, buffer, &mut scratch);
                filled.map_err(|error| part.piece.locate(error))?;
            }
            Ok(window.first)
        }))
    }

    /// Threads start where a window can, so that none reads what another has.
    fn next_cut(&self, position: usize) -> Option<usize> {
        let slabs =
            self.layout.strides().into_iter().map(|bytes| bytes as usize / self.layout.width());
        let slab = slabs.filter(|len| *len <= self.window_len()).max().unwrap_or(1);
        Some(position.next_multiple_of(slab))
    }

    fn verify(&self) -> Result<()> {
        for Part { piece, .. } in self.parts() {
            piece
                .tensor(self.dtype)
                .and_then(LazyTensor::verify)
                .map_err(|error| piece.locate(error))?;
        }
        Ok(())
    }

    fn is_slow_to_read(&self) -> bool {
        true
    }

    fn chunked(&self) -> Option<&dyn Chunked> {
        Some(self)
    }

    fn place_bytes(&self) -> usize {
        2 * self.layout.byte_len().min(self.window_len() * self.layout.width())
    }
}

impl Chunked for Assembled {
    /// Each axis of the view must step forward along one of ours, in their order, and stay within it.
    fn view(&self, origin: usize, view: &Layout) -> Option<Arc<dyn Source>> {
        let mut long =
            view.shape().iter().zip(view.strides()).filter(|(len, _)| **len != 1).peekable();
        let corner = self.layout.index_of(origin / view.width());
        let mut axes = Vec::new();
        for ((axis, start), unit) in self.axes.iter().zip(corner).zip(self.layout.strides()) {
            let fits = |&(&len, stride): &(&usize, isize)| {
                len > 0
                    && stride > 0
                    && stride % unit == 0
                    && start + (len - 1) * ((stride / unit) as usize) < axis.len
            };
            let (&len, stride) = long.next_if(fits).unwrap_or((&1, unit));
            axes.push(Positions {
                start: axis.at(start),
                step: axis.step * (stride / unit) as usize,
                len,
            });
        }
        if long.next().is_some() {
            return None;
        }
        let layout =
            Layout::row_major(axes.iter().map(|axis| axis.len).collect(), view.width()).ok()?;
        Some(Arc::new(Self { pieces: Arc::clone(&self.pieces), axes, layout, ..*self }))
    }

    fn check_size(&self) -> Result<()> {
        self.limits.check_tensor(self.layout.byte_len())
    }
}
