//! The two ways to point at an axis or a tensor.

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
