//! What an input holds, member by member: each is named before anything else of it is looked at.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::Choice;
use crate::base::{DecodeOptions, Expansion, Rest, Result, Warnings, error};
use crate::lazy::{LazyTensor, Unevenness};
use crate::store::Budget;
use crate::tensor::Metadata;

/// What a format is given while it reads one input.
pub(crate) struct Reading {
    pub options: DecodeOptions,
    pub warnings: Warnings,
    /// The relative paths of the files that the input names, whether or not they are read.
    pub siblings: BTreeSet<String>,
    pub expansion: Expansion,
    pub budget: Budget,
    /// The tensors that a conversion changes, unless that is all.
    pub choice: Option<Arc<Choice>>,
}

impl Reading {
    pub fn new(options: &DecodeOptions) -> Self {
        let expansion = Expansion::new(options.limits);
        Self {
            options: options.clone(),
            warnings: Warnings::default(),
            siblings: BTreeSet::new(),
            expansion,
            budget: Budget::Heap,
            // The changes report a pattern that is wrong.
            choice: Choice::new(options.only.as_deref(), &options.except).unwrap_or_default(),
        }
    }
}

/// How many of an input's bytes no tensor has taken yet. Many tensors may point at the same bytes, so whatever
/// they take beyond the input's length counts as an expansion.
pub(crate) struct Untaken(usize);

impl Untaken {
    pub fn of(input: &crate::store::Region<'_>) -> Self {
        Self(crate::base::to_usize(input.len()))
    }

    /// Takes `stored` bytes, which inflate to `made` ones if those are more. Only bytes that no tensor
    /// has taken justify what they inflate to.
    pub fn take(&mut self, stored: usize, made: usize, reading: &Reading) -> Result<()> {
        let untaken = self.0.min(stored);
        if made > stored {
            reading.expansion.add_inflated(untaken, made)?;
        } else {
            reading.expansion.add(untaken, stored)?;
        }
        self.0 -= untaken;
        Ok(())
    }
}

pub(crate) struct Container<'a> {
    /// The file's own.
    pub metadata: Option<Arc<Metadata>>,
    /// Whether each tensor has that metadata too.
    pub shares_metadata: bool,
    /// A part of the input that is never read, such as a model's graph. An output must not replace such an input.
    pub unread: Option<&'static str>,
    /// What surrounds the tensors, for a writer of the same format.
    pub rest: Option<Rest>,
    pub contents: Box<dyn Contents<'a> + 'a>,
}

impl<'a> Container<'a> {
    pub fn new(contents: impl Contents<'a> + 'a) -> Self {
        Self {
            metadata: None,
            shares_metadata: false,
            unread: None,
            rest: None,
            contents: Box::new(contents),
        }
    }
}

pub(crate) trait Contents<'a>: Send {
    /// Moves on, whether the last member was opened or not. An error is the end.
    fn next_member(&mut self, reading: &mut Reading) -> Result<Option<Member>>;

    /// Opens the member that was named last. After an error, the others can still be read.
    fn open_member(&mut self, reading: &mut Reading) -> Result<Opened<'a>>;

    /// Whether the member that was named last ends a message of a log. The selection applies to each message by itself,
    /// so nothing waits for the log's end.
    fn ends_message(&self) -> bool {
        false
    }

    /// Where a log notes that its messages can't be stacked.
    fn unevenness(&self) -> Option<Unevenness> {
        None
    }

    /// Asks a log to stack its messages, and tells whether this is one. Each tensor then has a first
    /// axis for the messages that it stands for.
    fn stack_messages(&mut self) -> bool {
        false
    }

    /// Whether the rows come in batches, which [`next_batch`](Self::next_batch) gives.
    fn has_batches(&self) -> bool {
        false
    }

    /// The next batch, as if it were all that the input holds.
    fn next_batch(&mut self, _: &mut Reading) -> Result<Option<Box<dyn Contents<'a> + 'a>>> {
        Ok(None)
    }

    /// If this is a table, all of it, in a form that only the formats of tables understand.
    fn whole_table(&mut self, _: &mut Reading) -> Result<Option<Box<dyn Any>>> {
        Ok(None)
    }
}

/// A tensor or a column, as selectors know it.
#[derive(Clone, Default)]
pub(crate) struct Member {
    pub name: Option<Arc<str>>,
    /// A column answers to the name that it is stored under, besides its tensors' own.
    pub column: Option<Arc<str>>,
}

impl Member {
    pub fn tensor(name: Option<&str>) -> Self {
        Self { name: name.filter(|name| !name.is_empty()).map(Arc::from), column: None }
    }

    /// What messages call it: the name that it is stored under, or its path within a struct.
    pub fn label(&self) -> Option<&Arc<str>> {
        let is_field = |name: &&Arc<str>| {
            self.column.as_ref().is_none_or(|column| {
                name.strip_prefix(&**column).is_some_and(|rest| rest.starts_with('.'))
            })
        };
        self.name.as_ref().filter(is_field).or(self.column.as_ref())
    }

    pub fn names(&self) -> impl Iterator<Item = &Arc<str>> + Clone {
        self.name
            .iter()
            .chain(self.column.iter().filter(|column| self.name.as_ref() != Some(column)))
    }
}

#[derive(Clone)]
pub(crate) enum Opened<'a> {
    Tensor(LazyTensor<'a>),
    Rows(Arc<dyn TensorRows>),
}

/// A column whose rows are tensors.
pub(crate) trait TensorRows: Send + Sync {
    fn len(&self) -> usize;

    /// Counts what this many of the rows take as tensors, before any of them is made.
    fn accept(&self, rows: usize) -> Result<()>;

    fn name(&self, row: usize) -> Result<Option<Arc<str>>>;

    fn tensor(&self, row: usize) -> Result<LazyTensor<'static>>;
}

/// The contents of a format whose header lists all its members. `open` takes a member's index.
pub(crate) struct Listing<F> {
    members: std::vec::IntoIter<Member>,
    named: usize,
    open: F,
}

impl<'a, F: FnMut(usize, &mut Reading) -> Result<LazyTensor<'a>> + Send> Listing<F> {
    pub fn new(members: Vec<Member>, open: F) -> Self {
        Self { members: members.into_iter(), named: 0, open }
    }
}

impl<'a, F: FnMut(usize, &mut Reading) -> Result<LazyTensor<'a>> + Send> Contents<'a>
    for Listing<F>
{
    fn next_member(&mut self, _: &mut Reading) -> Result<Option<Member>> {
        Ok(self.members.next().inspect(|_| self.named += 1))
    }

    fn open_member(&mut self, reading: &mut Reading) -> Result<Opened<'a>> {
        let index = self.named.checked_sub(1).ok_or_else(no_member)?;
        (self.open)(index, reading).map(Opened::Tensor)
    }
}

/// The error for a call of [`Contents::open_member`] that is out of turn.
pub(crate) fn no_member() -> crate::base::Error {
    error!(InvalidArgument, "no tensor is due to be opened")
}
