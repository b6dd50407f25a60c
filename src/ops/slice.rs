//! numpy's basic indexing.

use std::ops::{Bound, RangeBounds};
use std::str::FromStr;

use crate::base::{Error, Quoted, Result, error};

/// What to take of each axis, as in numpy: negative positions count from the end, a range is cut
/// to its axis, and the axes that are left are taken whole.
///
/// ```
/// use tensorwire::ops::Slice;
///
/// let built = Slice::new().range(0..100).at(-1).ellipsis().stepped(None, None, -1);
/// assert_eq!("0:100, -1, ..., ::-1".parse::<Slice>()?, built);
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Slice(Vec<Item>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Item {
    At(isize),
    Range(Option<isize>, Option<isize>, isize),
    Ellipsis,
}

/// What is taken of one axis.
pub(super) struct Cut {
    pub start: usize,
    pub step: isize,
    /// An axis that is dropped has no length.
    pub len: Option<usize>,
}

const WHOLE: Item = Item::Range(None, None, 1);

impl Slice {
    /// Takes everything.
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// Takes one position of the next axis, and drops the axis.
    pub fn at(self, index: isize) -> Self {
        self.then(Item::At(index))
    }

    /// Takes a range of the next axis.
    pub fn range(self, range: impl RangeBounds<isize>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(start) => Some(*start),
            Bound::Excluded(-1) => Some(isize::MAX),
            Bound::Excluded(before) => Some(before.saturating_add(1)),
            Bound::Unbounded => None,
        };
        let end = match range.end_bound() {
            Bound::Included(-1) | Bound::Unbounded => None,
            Bound::Included(last) => Some(last.saturating_add(1)),
            Bound::Excluded(end) => Some(*end),
        };
        self.stepped(start, end, 1)
    }

    /// Takes `start:end:step` of the next axis.
    pub fn stepped(self, start: Option<isize>, end: Option<isize>, step: isize) -> Self {
        self.then(Item::Range(start, end, step))
    }

    /// Takes as many axes whole as leaves the last ones for what follows.
    pub fn ellipsis(self) -> Self {
        self.then(Item::Ellipsis)
    }

    /// Takes this many axes whole.
    pub(super) fn after(axes: usize) -> Self {
        Self(vec![WHOLE; axes])
    }

    fn then(mut self, item: Item) -> Self {
        self.0.push(item);
        self
    }

    /// One for each axis.
    pub(super) fn cuts(&self, shape: &[usize]) -> Result<Vec<Cut>> {
        let mut halves = self.0.split(|item| *item == Item::Ellipsis);
        let (before, after) =
            (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
        if halves.next().is_some() {
            return Err(error!(InvalidArgument, "a slice can have only one ellipsis"));
        }
        let (given, rank) = (before.len() + after.len(), shape.len());
        let whole = rank.checked_sub(given).ok_or_else(|| {
            error!(InvalidArgument, "the slice has {given} entries for {rank} axes")
        })?;
        let items = before.iter().chain(std::iter::repeat_n(&WHOLE, whole)).chain(after);
        items
            .zip(shape)
            .enumerate()
            .map(|(axis, (item, len))| item.cut(*len as isize).map_err(|error| error.at_axis(axis)))
            .collect()
    }
}

impl Item {
    fn cut(self, len: isize) -> Result<Cut> {
        let from_start = |index: isize| if index < 0 { index + len } else { index };
        match self {
            Self::At(index) if (0..len).contains(&from_start(index)) => {
                Ok(Cut { start: from_start(index) as usize, step: 1, len: None })
            }
            Self::At(index) => {
                Err(error!(InvalidArgument, "there is no index {index} in an axis of {len}"))
            }
            Self::Range(_, _, 0) => Err(error!(InvalidArgument, "a step can't be 0")),
            Self::Range(start, end, step) => {
                let (first, past) = if step > 0 { (0, len) } else { (len - 1, -1) };
                let within = |index| from_start(index).clamp(first.min(past), first.max(past));
                let (start, end) = (start.map_or(first, within), end.map_or(past, within));
                let distance = ((end - start) * step.signum()).max(0) as usize;
                Ok(Cut {
                    start: start.max(0) as usize,
                    step,
                    len: Some(distance.div_ceil(step.unsigned_abs())),
                })
            }
            Self::Ellipsis => WHOLE.cut(len),
        }
    }
}

/// Spaces, brackets around it all and a last comma make no difference.
impl FromStr for Slice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let text =
            text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text).trim();
        let item = |text: &str| {
            let wrong = || {
                error!(
                    InvalidArgument,
                    "{} is no index, START:END:STEP or ...",
                    Quoted(text.trim())
                )
            };
            if matches!(text.trim(), "..." | "…") {
                return Ok(Item::Ellipsis);
            }
            let number = |part: &str| {
                (!part.is_empty()).then(|| part.parse().map_err(|_| wrong())).transpose()
            };
            match text
                .split(':')
                .map(str::trim)
                .map(number)
                .collect::<Result<Vec<Option<isize>>>>()?[..]
            {
                [Some(index)] => Ok(Item::At(index)),
                [start, end] => Ok(Item::Range(start, end, 1)),
                [start, end, step] => Ok(Item::Range(start, end, step.unwrap_or(1))),
                _ => Err(wrong()),
            }
        };
        text.strip_suffix(',').unwrap_or(text).split(',').map(item).collect::<Result<_>>().map(Self)
    }
}
