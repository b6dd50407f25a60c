//! The shape that nested lists have.

use crate::base::{MAX_RANK, Result, error};

#[derive(Default)]
pub(super) struct Nesting {
    /// The items so far in each open list.
    open: Vec<usize>,
    /// The length of the first list that was closed at each depth.
    lens: Vec<Option<usize>>,
    /// How deep the values lie.
    rank: Option<usize>,
}

impl Nesting {
    pub fn open(&mut self) -> Result<()> {
        // A complex element is a list too.
        if self.open.len() > MAX_RANK {
            return Err(error!(
                Unsupported,
                "the lists are nested deeper than a tensor's {MAX_RANK} axes"
            ));
        } else if self.rank.is_some_and(|rank| self.open.len() >= rank) {
            return Err(error!(
                Malformed,
                "the lists are ragged: here is a list, where the first had a value"
            ));
        }
        self.open.push(0);
        self.lens.resize(self.lens.len().max(self.open.len()), None);
        Ok(())
    }

    pub fn close(&mut self) -> Result<()> {
        let len = self.open.pop().unwrap_or(0);
        match self.lens.get_mut(self.open.len()).map(|first| *first.get_or_insert(len)) {
            Some(first) if first != len => {
                return Err(error!(Malformed, "the lists are ragged: {len} items after {first}"));
            }
            _ => self.count(1),
        }
        Ok(())
    }

    #[inline]
    pub fn check_value(&mut self) -> Result<()> {
        if self.rank != Some(self.open.len())
            && *self.rank.get_or_insert(self.lens.len()) != self.open.len()
        {
            return Err(error!(
                Malformed,
                "the lists are ragged: here is a value, where the first had a list"
            ));
        }
        Ok(())
    }

    #[inline]
    pub fn count(&mut self, added: usize) {
        if let Some(items) = self.open.last_mut() {
            *items += added;
        }
    }

    pub fn is_in_list(&self) -> bool {
        !self.open.is_empty()
    }

    /// The index of the next item.
    pub fn index(&self) -> Vec<usize> {
        self.open.clone()
    }

    pub fn shape(&self) -> Vec<usize> {
        self.lens.iter().map(|len| len.unwrap_or(0)).collect()
    }
}
