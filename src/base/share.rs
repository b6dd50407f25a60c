//! One process's part of an output that many write.

/// The files of an output are shared out by where they start among its bytes, so that each process gets a run of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Share {
    pub index: usize,
    pub count: usize,
}

impl Share {
    pub const ALL: Self = Self { index: 0, count: 1 };

    /// The first also writes what describes the others.
    pub fn is_first(self) -> bool {
        self.index == 0
    }

    /// Whether it has the file that starts after this many of the output's bytes.
    pub fn has(self, start: u64, total: u64) -> bool {
        let owner = u128::from(start) * self.count as u128 / u128::from(total.max(1));
        owner.min(self.count as u128 - 1) == self.index as u128
    }
}
