//! Measures the fixed-width elements of one tensor, or of two of one shape, as jobs.

use std::cell::Cell;
use std::ops::{ControlFlow, Range};

use crate::base::{Job, Result, Workers, in_order};
use crate::lazy::{LazyTensor, OwnCursor, Piece, pieces};

/// Elements are measured in runs of this length. The runs start at its multiples however the threads share the work,
/// so that sums always round the same way.
const RUN_ELEMENTS: usize = 64 << 10;

/// What a piece has of a run.
enum Share<T> {
    /// The piece has all of the run.
    Measured(ControlFlow<T, T>),
    /// The run goes on in another piece, so the caller puts its bytes together and measures them.
    Part(Range<usize>, [Vec<u8>; 2]),
}

/// Calls `measure` with the position and the bytes of each run, from the one that has the element `from`, and gives
/// `take` the results in order, up to the first that breaks. Without a second tensor, its bytes are empty.
pub(super) fn measure_runs<T: Send>(
    (a, b): (&LazyTensor<'_>, Option<&LazyTensor<'_>>),
    from: usize,
    measure: impl Fn(usize, [&[u8]; 2]) -> ControlFlow<T, T> + Sync,
    mut take: impl FnMut(T),
) -> Result<()> {
    let _entered = a.resources.or(b.map_or(&a.resources, |b| &b.resources)).enter();
    let common_cut = |position| match b {
        None => a.next_cut(position),
        Some(b) => b.next_cut(a.next_cut(position)?).filter(|cut| a.next_cut(*cut) == Some(*cut)),
    };
    let (len, is_done) = (a.len(), Cell::new(false));
    let is_edge = |position: usize| position.is_multiple_of(RUN_ELEMENTS) || position == len;
    let first = (from - from % RUN_ELEMENTS).min(len);
    let (has_cuts, pieces) = pieces(first..len, a.layout().width(), common_cut);
    let bytes = a.place_bytes() + b.map_or(0, LazyTensor::place_bytes);
    let jobs = pieces.take_while(|_| !is_done.get()).map(|input| Ok(Job { bytes, input }));
    let share = |run: Range<usize>, bytes: [&[u8]; 2]| {
        Ok(match is_edge(run.start) && is_edge(run.end) {
            true => Share::Measured(measure(run.start, bytes)),
            false => Share::Part(run, bytes.map(Vec::from)),
        })
    };
    let new_worker = || {
        let (mut a, mut b) = (Side::of(a), b.map(Side::of));
        move |Piece { elements, horizon }| {
            let (mut shares, mut start) = (Vec::new(), elements.start);
            // An error is passed on in order, with the results. After a break it is dropped, since a single thread would
            // never have come to it.
            while start < elements.end
                && !matches!(
                    shares.last(),
                    Some(Err(_) | Ok(Share::Measured(ControlFlow::Break(_))))
                )
            {
                let run = start..(start + 1).next_multiple_of(RUN_ELEMENTS).min(elements.end);
                start = run.end;
                shares.push(a.with_run(&run, horizon, |a| match &mut b {
                    None => share(run.clone(), [a, &[]]),
                    Some(b) => b.with_run(&run, horizon, |b| share(run.clone(), [a, b])),
                }));
            }
            Ok(shares)
        }
    };
    let mut held = [Vec::new(), Vec::new()];
    in_order(Workers::any_if(has_cuts), jobs, new_worker, |shares| {
        for share in shares.into_iter().take_while(|_| !is_done.get()) {
            let flow = match share? {
                Share::Measured(flow) => flow,
                Share::Part(run, parts) => {
                    held.iter_mut().zip(parts).for_each(|(held, part)| held.extend(part));
                    if !is_edge(run.end) {
                        continue;
                    }
                    let [a, b] = std::mem::take(&mut held);
                    measure(run.start - run.start % RUN_ELEMENTS, [&a, &b])
                }
            };
            is_done.set(flow.is_break());
            let (ControlFlow::Continue(result) | ControlFlow::Break(result)) = flow;
            take(result);
        }
        Ok(())
    })
}

/// One tensor, as one thread reads it.
struct Side<'t, 'a> {
    cursor: OwnCursor<'t, 'a>,
    spare: Vec<u8>,
}

impl<'t, 'a> Side<'t, 'a> {
    fn of(tensor: &'t LazyTensor<'a>) -> Self {
        Self { cursor: OwnCursor::new(tensor), spare: Vec::new() }
    }

    fn with_run<T>(
        &mut self,
        run: &Range<usize>,
        horizon: usize,
        visit: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        self.cursor.get()?.with_run(run.start..horizon, run.len(), &mut self.spare, visit)
    }
}
