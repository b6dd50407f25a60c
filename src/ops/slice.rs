//! numpy's basic indexing.

use std::ops::{Bound, RangeBounds};
use std::str::FromStr;

use super::NameOrNumber;
use super::name_or_number::from_start;
use crate::base::{Error, PerAxis, Quoted, Result, error};
use crate::tensor::Entry;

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
pub struct Slice {
    items: Vec<Item>,
    /// The axis of each item. It is empty if the items simply follow the order of the axes.
    axes: Vec<NameOrNumber>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Item {
    At(isize),
    Range(Option<isize>, Option<isize>, isize),
    Ellipsis,
}

/// What is taken of one axis.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Cut {
    pub start: usize,
    pub step: isize,
    /// An axis that is dropped has no length.
    pub len: Option<usize>,
}

const WHOLE: Item = Item::Range(None, None, 1);

impl Slice {
    /// Takes everything.
    pub const fn new() -> Self {
        Self { items: Vec::new(), axes: Vec::new() }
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

    /// Says which axis the next entry is for: a name, or a number. Then all entries need one, and the other axes are taken
    /// whole.
    ///
    /// ```
    /// use tensorwire::ops::Slice;
    ///
    /// let built = Slice::new().named("time").range(2..7).named("lat").at(0);
    /// assert_eq!("time=2:7, lat=0".parse::<Slice>()?, built);
    /// # Ok::<(), tensorwire::Error>(())
    /// ```
    pub fn named(mut self, axis: impl Into<NameOrNumber>) -> Self {
        self.axes.push(axis.into());
        self
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.axes.iter().filter_map(|axis| {
            if let NameOrNumber::Name(name) = axis { Some(name.as_str()) } else { None }
        })
    }

    /// The slice without the entries for names that a tensor lacks, unless that leaves none.
    pub(super) fn for_axes<'n>(
        &self,
        names: impl Iterator<Item = Option<&'n str>> + Clone,
    ) -> Option<Self> {
        if self.axes.len() != self.items.len() || self.axes.is_empty() {
            return Some(self.clone());
        }
        let is_there = |(axis, _): &(&NameOrNumber, &Item)| match axis {
            NameOrNumber::Name(name) => names.clone().any(|own| own == Some(name)),
            NameOrNumber::Number(_) => true,
        };
        let entries = self.axes.iter().zip(&self.items).filter(is_there);
        let (axes, items): (Vec<_>, _) = entries.map(|(axis, item)| (axis.clone(), *item)).unzip();
        (!axes.is_empty()).then_some(Self { items, axes })
    }

    /// Takes this many axes whole.
    pub(super) fn after(axes: usize) -> Self {
        Self { items: vec![WHOLE; axes], axes: Vec::new() }
    }

    fn then(mut self, item: Item) -> Self {
        self.items.push(item);
        self
    }

    /// What it takes of each of the entry's axes.
    pub(super) fn cuts(&self, entry: &Entry) -> Result<Vec<Cut>> {
        let items = self.items_for(entry)?;
        let cut = |(axis, (item, len)): (usize, (Item, &usize))| {
            item.cut(*len as isize).map_err(|error| error.at_axis(axis))
        };
        items.into_iter().zip(entry.shape()).enumerate().map(cut).collect()
    }

    /// Parts the slice into its cut of the first axis, and a slice of the other axes. Each is `None` if it takes all.
    pub(super) fn split_first(&self, entry: &Entry) -> Result<(Option<Cut>, Option<Self>)> {
        let (mut items, cuts) = (self.items_for(entry)?, self.cuts(entry)?);
        let is_whole = |item: &Item| matches!(item, Item::Range(None | Some(0), None, 1));
        let first = items.first_mut().map(|first| std::mem::replace(first, WHOLE));
        let cut = cuts.first().copied().filter(|_| !first.as_ref().is_some_and(is_whole));
        let has_more = !items.iter().all(is_whole);
        Ok((cut, has_more.then(|| Self { items: items.into_vec(), axes: Vec::new() })))
    }

    fn items_for(&self, entry: &Entry) -> Result<PerAxis<Item>> {
        if self.axes.is_empty() { self.by_place(entry.rank()) } else { self.by_axis(entry) }
    }

    /// A name cuts every axis that has it.
    fn by_axis(&self, entry: &Entry) -> Result<PerAxis<Item>> {
        if self.axes.len() != self.items.len() || self.items.contains(&Item::Ellipsis) {
            return Err(error!(
                InvalidArgument,
                "either each entry of a slice names its axis, or none does"
            ));
        }
        let mut items: PerAxis<Option<Item>> = std::iter::repeat_n(None, entry.rank()).collect();
        for (axis, item) in self.axes.iter().zip(&self.items) {
            let places: PerAxis<usize> = match axis {
                NameOrNumber::Number(number) => [from_start(*number, entry.rank())?][..].into(),
                NameOrNumber::Name(name) => {
                    let places: PerAxis<usize> = entry.axes_named(name).collect();
                    if places.is_empty() {
                        let names = entry.shown_dim_names();
                        return Err(error!(
                            InvalidArgument,
                            "no axis is called {} among {names}",
                            Quoted(name)
                        ));
                    }
                    places
                }
            };
            for place in places {
                if items[place].replace(*item).is_some() {
                    return Err(error!(InvalidArgument, "the slice has two entries for one axis")
                        .at_axis(place));
                }
            }
        }
        Ok(items.into_iter().map(|item| item.unwrap_or(WHOLE)).collect())
    }

    fn by_place(&self, rank: usize) -> Result<PerAxis<Item>> {
        let mut halves = self.items.split(|item| *item == Item::Ellipsis);
        let (before, after) =
            (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
        if halves.next().is_some() {
            return Err(error!(InvalidArgument, "a slice can have only one ellipsis"));
        }
        let given = before.len() + after.len();
        let whole = rank.checked_sub(given).ok_or_else(|| {
            error!(InvalidArgument, "the slice has {given} entries for {rank} axes")
        })?;
        Ok(before.iter().chain(std::iter::repeat_n(&WHOLE, whole)).chain(after).copied().collect())
    }
}

impl Item {
    fn cut(self, len: isize) -> Result<Cut> {
        let counted = |index: isize| if index < 0 { index + len } else { index };
        match self {
            Self::At(index) if (0..len).contains(&counted(index)) => {
                Ok(Cut { start: counted(index) as usize, step: 1, len: None })
            }
            Self::At(index) => {
                Err(error!(InvalidArgument, "there is no index {index} in an axis of {len}"))
            }
            Self::Range(_, _, 0) => Err(error!(InvalidArgument, "a step can't be 0")),
            Self::Range(start, end, step) => {
                let (first, past) = if step > 0 { (0, len) } else { (len - 1, -1) };
                let within = |index| counted(index).clamp(first.min(past), first.max(past));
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
        let mut slice = Self::new();
        for entry in text.strip_suffix(',').unwrap_or(text).split(',') {
            slice = match entry.rsplit_once('=') {
                Some((axis, entry)) => slice.named(axis.trim()).then(item(entry)?),
                None => slice.then(item(entry)?),
            };
        }
        Ok(slice)
    }
}
