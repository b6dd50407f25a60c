//! What a table's stored bytes justify. Its columns draw on that together, because an ordinary table has
//! some that compress to almost nothing, such as a mask of ones beside token ids.

use std::sync::Mutex;

use crate::base::{Expansion, Result};
use crate::store::locked;

pub(in crate::bridge::arrow) struct Allowance {
    expansion: Expansion,
    /// The bytes that may still be made before any count as an expansion.
    left: Mutex<usize>,
}

impl Allowance {
    /// For a table that is stored in this many bytes.
    pub fn new(stored: usize, expansion: Expansion) -> Self {
        let left = expansion.limits.justified_by(stored) - stored;
        Self { expansion, left: Mutex::new(left) }
    }

    /// Counts `made` bytes that compression, a dictionary or run lengths make of `stored` ones.
    pub fn add(&self, stored: usize, made: usize) -> Result<()> {
        let (mut left, growth) = (locked(&self.left), made.saturating_sub(stored));
        self.expansion.add(*left, growth)?;
        *left = left.saturating_sub(growth);
        Ok(())
    }

    /// As [`add`](Self::add), for bytes that may have been counted before.
    pub fn check(&self, stored: usize, made: usize) -> Result<()> {
        self.expansion.limits.check_expansion(stored.saturating_add(*locked(&self.left)), made)
    }
}
