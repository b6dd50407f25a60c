//! Row-major blocks of stored elements that lie in another order. Each window of the result is read
//! as the runs of bytes that it needs, so a slice reads little, and a transposition reads all once.

use super::{Cursor, filling};
use crate::base::{Layout, PerAxis, Result, Workers, each, memory_share, resize};
use crate::dtype::DType;
use crate::kernels::gather::{Offsets, Strided};
use crate::store::{NEAR_BYTES, Region};
use crate::tensor::elements::normalise;

/// One read takes about as long as copying this many bytes, so a shorter gap is read through.
const READ_COST: usize = 4096;
/// Copying a span to a temporary file, and mapping that, costs about this many copies of it.
const SPOOLING_COST: usize = 8;
/// What one thread reads at a time.
const SHARE_BYTES: usize = 2 << 20;

/// The most bytes of one window's runs. A transposition reads longer runs the larger this is.
fn window_bytes() -> usize {
    memory_share(4)
}

fn block_bytes() -> usize {
    memory_share(32)
}

/// The memory that a cursor takes at most.
pub(super) fn cursor_bytes() -> usize {
    window_bytes() + block_bytes()
}

/// The runs of bytes that hold a layout's elements.
struct Runs {
    len: usize,
    /// Where each starts in the layout's span.
    starts: Layout,
    /// The elements, once the runs are laid end to end.
    packed: Layout,
}

impl Runs {
    fn of(layout: &Layout) -> Result<Self> {
        let (shape, mut strides) = (layout.shape(), layout.strides());
        let mut axes: PerAxis<usize> = (0..shape.len()).filter(|axis| shape[*axis] > 1).collect();
        axes.sort_by_key(|axis| strides[*axis].unsigned_abs());

        let (mut len, mut count) = (layout.width(), 1usize);
        let (mut outer_shape, mut outer_strides) = (PerAxis::new(), PerAxis::new());
        for axis in axes {
            let step = strides[axis].unsigned_abs();
            if count == 1 && step <= len + READ_COST {
                len += (shape[axis] - 1) * step;
                continue;
            }
            outer_shape.insert(0, shape[axis]);
            outer_strides.insert(0, step as isize);
            let packed_step = isize::try_from(len.saturating_mul(count)).unwrap_or(isize::MAX);
            strides[axis] = strides[axis].signum() * packed_step;
            count *= shape[axis];
        }
        Ok(Self {
            len,
            starts: Layout::row_major(outer_shape, 1)?
                .with_strides(outer_strides.iter().copied())?,
            packed: layout.gathered().with_strides(strides.iter().copied())?,
        })
    }

    fn read(&self, span: &Region<'_>, start: usize, into: &mut [u8]) -> Result<()> {
        let share = (SHARE_BYTES / self.len).max(1);
        let read = |(index, runs): (usize, &mut [u8])| {
            let offsets = Offsets::from_position(&self.starts, index * share);
            span.read_each(
                offsets.map(|offset| (start + offset) as u64).zip(runs.chunks_mut(self.len)),
            )
        };
        each(Workers::Any, into.chunks_mut(share * self.len).enumerate(), 0, read)
    }
}

/// How a layout is read by its runs.
struct Plan {
    /// The most elements of a window whose runs fit their buffer.
    window_len: usize,
    /// What reading all the windows costs, as a number of bytes copied. It is large where each window needs a few
    /// bytes of every part of the file.
    cost: usize,
}

impl Plan {
    fn of(layout: &Layout, is_remote: bool) -> Result<Self> {
        let mut window_len = window_bytes() / layout.width();
        let runs = loop {
            let runs = Runs::of(&layout.window(0, window_len, usize::MAX)?.layout)?;
            if runs.packed.span() <= window_bytes() {
                break runs;
            }
            window_len /= 2;
        };
        let (bytes, reads) = (runs.packed.span(), runs.starts.element_count());
        let window_cost = if is_remote {
            // Near runs of a remote file are fetched with their gaps.
            let with_gaps = bytes.saturating_add(reads.saturating_mul(NEAR_BYTES as usize));
            with_gaps.min(runs.starts.span() + runs.len)
        } else {
            bytes.saturating_add(reads.saturating_mul(READ_COST))
        };
        let windows = layout.element_count().div_ceil(runs.packed.element_count());
        Ok(Self { window_len, cost: window_cost.saturating_mul(windows) })
    }
}

/// What it costs to spool this many bytes. That is little beside fetching remote ones.
pub(super) fn spooling_cost(bytes: usize, is_remote: bool) -> usize {
    bytes.max(READ_COST).saturating_mul(if is_remote { 2 } else { SPOOLING_COST })
}

/// What it costs to read a layout's elements in the cheaper of the two ways.
pub(super) fn cost(layout: &Layout, is_remote: bool) -> Result<usize> {
    Ok(Plan::of(layout, is_remote)?.cost.min(spooling_cost(layout.span(), is_remote)))
}

/// A cursor over a layout that is not empty, whose bytes are `span`. It gives `None` if spooling is cheaper.
pub(super) fn picking<'s>(
    span: Region<'s>,
    layout: Layout,
    dtype: DType,
) -> Result<Option<Box<dyn Cursor + 's>>> {
    let Plan { window_len, cost } = Plan::of(&layout, span.is_remote())?;
    if cost > spooling_cost(layout.span(), span.is_remote()) {
        return Ok(None);
    }
    // The position of the first element that the runs hold, and the layout of all in them.
    let (mut runs_bytes, mut current) = (Vec::new(), None::<(usize, Layout)>);
    Ok(Some(filling(layout.width(), move |wanted, block| {
        let has_it = |(first, packed): &(usize, Layout)| {
            (*first..first + packed.element_count()).contains(&wanted.start)
        };
        let (first, packed) = match current.take().filter(has_it) {
            Some(window) => current.insert(window),
            None => {
                let window =
                    layout.window(wanted.start, window_len.min(wanted.len()), usize::MAX)?;
                let runs = Runs::of(&window.layout)?;
                resize(&mut runs_bytes, runs.packed.span())?;
                runs.read(&span, window.start, &mut runs_bytes)?;
                current.insert((window.first, runs.packed))
            }
        };
        let part =
            packed.window(wanted.start - *first, block_bytes() / layout.width(), usize::MAX)?;
        resize(block, part.layout.byte_len())?;
        Strided::new(&runs_bytes[part.start..], &part.layout).gather_on_threads(block)?;
        normalise(dtype, block);
        Ok(*first + part.first)
    })))
}
