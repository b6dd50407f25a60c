//! The names of fields, and the paths that become the names of tensors.

use std::fmt;
use std::sync::Arc;

use super::MAX_DEPTH;
use crate::base::{Error, Quoted, Result, error};
use crate::tensor::Labels;

/// A field's name. It is kept as a tensor's labels, so that a field of the root allocates none.
pub(super) struct Name(Arc<Labels>);

impl Name {
    pub fn new(name: &str) -> Self {
        Self(Arc::new(Labels { name: Some(name.into()), ..Labels::default() }))
    }

    pub fn as_str(&self) -> &str {
        self.0.name.as_deref().unwrap_or_default()
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The way from the root to a value. It displays as `notes.1.text`.
pub(super) enum Path<'p> {
    Root,
    Field(&'p Path<'p>, &'p Name),
    Index { vector: &'p Path<'p>, index: usize, len: usize },
}

impl Path<'_> {
    /// The labels of a tensor that has this path as its name.
    #[inline]
    pub fn labels(&self) -> Option<Arc<Labels>> {
        match self {
            Self::Root => None,
            Self::Field(Path::Root, name) => Some(Arc::clone(&name.0)),
            _ => Some(Name::new(&self.to_string()).0),
        }
    }

    /// Refuses to go further down, where that might overflow the stack.
    pub fn check_depth(&self) -> Result<()> {
        if self.depth() < MAX_DEPTH {
            return Ok(());
        }
        Err(error!(LimitExceeded, "more than {MAX_DEPTH} tables and structs lie in one another"))
    }

    /// Says in the error which field it is about, unless something has.
    #[cold]
    pub fn locate(&self, error: Error) -> Error {
        error.in_member(format_args!("field {}", Quoted(&self.to_string())))
    }

    fn depth(&self) -> usize {
        match self {
            Self::Root => 0,
            Self::Field(parent, _) => parent.depth() + 1,
            Self::Index { vector, .. } => vector.depth(),
        }
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Field(Path::Root, name) => write!(f, "{name}"),
            Self::Field(parent, name) => write!(f, "{parent}.{name}"),
            Self::Index { vector, index, .. } => write!(f, "{vector}.{index}"),
        }
    }
}

/// The first part of a path, if it is an index as the reader writes one.
pub(super) fn leading_index(path: &str) -> Option<usize> {
    let first = path.split('.').next()?;
    first.parse().ok().filter(|index: &usize| index.to_string() == first)
}

/// Whether this name stands for an element of a vector of this length.
pub(super) fn is_index(name: &str, len: usize) -> bool {
    !name.contains('.') && leading_index(name).is_some_and(|index| index < len)
}
