//! The two ways to point at an axis or a tensor.

use crate::base::{Result, error};
use crate::lazy::LazyTensor;

/// A name, or a number. Neither is ever taken for the other.
///
/// From text, whatever reads as a number is one. So an axis that is called "0" needs the variant.
///
/// ```
/// use tensorwire::ops::NameOrNumber::{self, Name, Number};
///
/// assert_eq!(["C", "-1"].map(NameOrNumber::from), [Name("C".into()), Number(-1)]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NameOrNumber {
    /// A name, even if it is all digits.
    Name(String),
    /// A number, even if something else has it as its name.
    Number(isize),
}

impl<T: ToString> From<T> for NameOrNumber {
    fn from(value: T) -> Self {
        let text = value.to_string();
        match text.parse() {
            Ok(number) => Self::Number(number),
            Err(_) => Self::Name(text),
        }
    }
}

impl NameOrNumber {
    pub(super) fn axis_of(&self, tensor: &LazyTensor<'_>) -> Result<usize> {
        match self {
            Self::Name(name) => tensor.axis(name),
            Self::Number(number) => from_start(*number, tensor.rank()),
        }
    }
}

/// An axis that may count from the end.
pub(super) fn from_start(axis: isize, rank: usize) -> Result<usize> {
    if !(-(rank as isize)..rank as isize).contains(&axis) {
        return Err(error!(InvalidArgument, "there is no axis {axis} among {rank}"));
    }
    Ok(axis.rem_euclid(rank as isize) as usize)
}
