//! An input's contents as the lazy tensors that are selected and within the limits.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::{Contents, Member, Opened, Pick, Reading, Selector, SharedHits, TensorRows};
use crate::base::{Error, ErrorKind, Quoted, Remedy, Result, WarningKind, error};
use crate::lazy::{LazyTensor, Origin, Unevenness};

/// It goes on after a tensor that is unsupported, and ends after any other error.
pub(crate) struct Selected<'a> {
    /// The contents are kept until all their members have passed.
    listing: Option<(Box<dyn Contents<'a> + 'a>, Selector)>,
    pub reading: Reading,
    /// What all the input's tensors have in common.
    pub origin: Origin,
    /// The place of each selector, by its text.
    selectors: HashMap<String, usize>,
    /// If hits are shared, a selector that finds nothing here is no error yet.
    pub hits: Option<SharedHits>,
    /// How many members have passed, and how many tensors were given.
    members: usize,
    given: usize,
    /// The members that the selector may still pick. An error is taken out when it is given, so that it comes only once.
    held: Vec<(Found, Option<Result<Opened<'a>>>)>,
    picks: VecDeque<Pick>,
    /// Whether the last member has ended a message of a log. The held members are dropped once the picks are given.
    has_ended_message: bool,
    /// Of a log, the number of the message that the last tensor is from.
    pub message: usize,
    unevenness: Option<Unevenness>,
    /// A column whose rows are tensors, with the rows that are still to be given.
    rows: Option<(Arc<dyn TensorRows>, Range<usize>)>,
}

#[derive(Clone)]
struct Found {
    index: usize,
    member: Member,
}

impl Found {
    fn locate(&self, error: Error) -> Error {
        let error = error.with_name(self.member.label().map(|label| &**label));
        match self.member.label().filter(|_| self.member.column.is_some()) {
            Some(column) => error.in_member(format_args!("column {}", Quoted(column))),
            None => error.in_tensor(self.index, self.member.name.as_deref()),
        }
    }
}

impl<'a> Selected<'a> {
    pub fn new(contents: Box<dyn Contents<'a> + 'a>, reading: Reading) -> Result<Self> {
        let unevenness = contents.unevenness();
        let listing = Some((contents, Selector::new(&reading.options.selection)?));
        let selectors =
            reading.options.selection.names_or_indexes.iter().cloned().zip(0..).collect();
        let (origin, hits, members, given, held, picks, rows) = Default::default();
        Ok(Self {
            listing,
            reading,
            origin,
            selectors,
            hits,
            members,
            given,
            held,
            picks,
            has_ended_message: false,
            message: 0,
            unevenness,
            rows,
        })
    }

    /// The contents, for taking their batches, unless a tensor has been taken.
    pub fn untouched(&mut self) -> Option<(&mut (dyn Contents<'a> + 'a), &mut Reading)> {
        let (contents, _) = self.listing.as_mut().filter(|_| self.members == 0)?;
        Some((contents.as_mut(), &mut self.reading))
    }

    /// The names of the members that are selected, none of which is opened.
    pub fn names(&mut self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        while let Some((contents, selector)) = &mut self.listing {
            match contents.next_member(&mut self.reading)? {
                Some(member) if selector.offer(&member).is_wanted() => {
                    names.push(member.name.as_deref().unwrap_or_default().into())
                }
                Some(_) => {}
                None => self.finish_listing()?,
            }
        }
        self.end();
        Ok(names)
    }

    /// Whether the input has shown any member, also one that was not selected.
    pub fn has_members(&self) -> bool {
        self.members > 0
    }

    /// Whether the last tensor is known to be the last that is selected from its message.
    pub fn is_between_messages(&self) -> bool {
        self.has_ended_message && self.picks.is_empty()
    }

    pub fn end(&mut self) {
        (self.listing, self.held, self.picks, self.rows) = Default::default();
    }

    fn next_tensor(&mut self) -> Result<Option<LazyTensor<'a>>> {
        loop {
            if let Some((rows, range)) = &mut self.rows {
                if let Some(row) = range.next() {
                    let tensor = rows.tensor(row).map_err(|error| error.in_tensor(row, None))?;
                    return self.accepted(tensor, row).map(Some);
                }
                self.rows = None;
            }
            let Some((found, opened, row)) = self.next_due()? else { return Ok(None) };
            if let Some(tensor) = self.unfolded(opened, row).map_err(|error| found.locate(error))? {
                let tensor = self.accepted(tensor, found.index);
                return tensor.map(Some).map_err(|error| found.locate(error));
            }
        }
    }

    #[expect(clippy::type_complexity)]
    fn next_due(&mut self) -> Result<Option<(Found, Result<Opened<'a>>, Option<usize>)>> {
        loop {
            while let Some(Pick { held, row }) = self.picks.pop_front() {
                let (found, slot) = &mut self.held[held];
                if let Some(opened) = slot.take() {
                    *slot = opened.as_ref().ok().cloned().map(Ok);
                    return Ok(Some((found.clone(), opened, row)));
                }
            }
            let Some((contents, selector)) = &mut self.listing else {
                self.held = Vec::new();
                return Ok(None);
            };
            if std::mem::take(&mut self.has_ended_message) {
                self.held.clear();
                self.message += 1;
            }
            let member = match contents.next_member(&mut self.reading) {
                Ok(Some(member)) => member,
                Ok(None) => {
                    self.finish_listing()?;
                    continue;
                }
                Err(error) => {
                    self.end();
                    return Err(error);
                }
            };
            let (verdict, found) = (selector.offer(&member), Found { index: self.members, member });
            self.members += 1;
            if contents.ends_message() {
                (self.picks, self.has_ended_message) = (selector.end_message().into(), true);
            }
            if !verdict.is_wanted() {
                continue;
            }
            let opened = contents.open_member(&mut self.reading);
            if !verdict.is_due {
                self.held.push((found, Some(opened)));
                continue;
            } else if verdict.is_held {
                self.held.push((found.clone(), opened.as_ref().ok().cloned().map(Ok)));
            }
            return Ok(Some((found, opened, None)));
        }
    }

    fn finish_listing(&mut self) -> Result<()> {
        let Some((_, selector)) = self.listing.take() else { return Ok(()) };
        let (picks, hits) = selector.finish();
        match &self.hits {
            Some(all) => all.merge(hits),
            None => hits.check(&self.reading.options.selection)?,
        }
        self.picks = picks.into();
        Ok(())
    }

    /// Gives a member that is one tensor. For a column of tensors it gives `None`, and those are due next.
    fn unfolded(
        &mut self,
        opened: Result<Opened<'a>>,
        row: Option<usize>,
    ) -> Result<Option<LazyTensor<'a>>> {
        let (rows, range) = match (opened?, row) {
            (Opened::Tensor(tensor), None) => return Ok(Some(tensor)),
            (Opened::Tensor(_), Some(_)) => {
                return Err(error!(
                    InvalidArgument,
                    "it is one tensor, so no row of it can be selected"
                ));
            }
            (Opened::Rows(rows), Some(row)) if row >= rows.len() => {
                return Err(error!(
                    InvalidArgument,
                    "it has {} rows, and no row {row}",
                    rows.len()
                ));
            }
            (Opened::Rows(rows), Some(row)) => (rows, row..row + 1),
            (Opened::Rows(rows), None) => (Arc::clone(&rows), 0..rows.len()),
        };
        self.reading.options.limits.check_count(self.given.saturating_add(range.len()))?;
        rows.accept(range.len())?;
        self.rows = Some((rows, range));
        Ok(None)
    }

    fn accepted(&mut self, mut tensor: LazyTensor<'a>, index: usize) -> Result<LazyTensor<'a>> {
        let limits = &self.reading.options.limits;
        self.given += 1;
        limits.check_count(self.given)?;
        if tensor.is_chunked() {
            limits.check_rank(tensor.rank())?;
        } else {
            limits.check_layout(tensor.layout())?;
        }
        let name: Option<Arc<str>> = tensor.name().map(Arc::from);
        let selected = self.selector_of(name.as_deref(), index);
        let unevenness = self.unevenness.clone();
        let origin = Origin { index, name, selected, unevenness, ..self.origin.clone() };
        if self.reading.options.dequantize {
            // Keys are dropped only after this, so that would be no way past an error here.
            tensor =
                tensor.unpacked().map_err(|error| error.without_remedy(Remedy::DropMetadata))?;
        }
        Ok(tensor.with_origin(Some(Arc::new(origin))).resources(&self.reading.options.resources))
    }

    /// The place of the selector that names this tensor or its index.
    fn selector_of(&self, name: Option<&str>, index: usize) -> Option<usize> {
        if self.selectors.is_empty() {
            return None;
        }
        let by_name = self.selectors.get(name.unwrap_or_default());
        by_name.or_else(|| self.selectors.get(&index.to_string())).copied()
    }
}

impl<'a> Iterator for Selected<'a> {
    type Item = Result<LazyTensor<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let _entered = self.reading.options.resources.enter();
        loop {
            let error = match self.next_tensor() {
                Ok(tensor) => return tensor.map(Ok),
                Err(error) => error.in_file(self.origin.file.as_deref()),
            };
            let has_ended = self.listing.is_none() && self.held.is_empty() && self.rows.is_none();
            if error.kind() != ErrorKind::Unsupported || has_ended {
                self.end();
                return Some(Err(error));
            } else if !self.reading.options.skip_unsupported {
                return Some(Err(error.skippable()));
            }
            self.reading.warnings.add_about(WarningKind::UnsupportedLeftOut, [error.reason()]);
        }
    }
}
