//! Choices that go by one name in Rust, in Python and on the command line.

use super::{Quoted, Result, error};

/// The one of `all` that has this name, in any letter case; the error lists them.
pub(crate) fn find_named<T: Copy>(
    what: &str,
    name: &str,
    all: &[T],
    name_of: fn(T) -> &'static str,
) -> Result<T> {
    let all = all.iter().copied();
    all.clone().find(|one| name_of(*one).eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        let known = all.map(name_of).collect::<Vec<_>>().join(", ");
        error!(InvalidArgument, "unknown {what} {}; there are {known}", Quoted(name))
    })
}

/// Gives an enum `ALL`, `name`, `Display` and `FromStr`.
macro_rules! named {
    ($type:ident, $what:literal: $($variant:ident $name:literal),*) => {
        impl $type {
            /// Every choice. Later releases may have more.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The name that it displays as, and parses from.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::base::Error;

            fn from_str(name: &str) -> $crate::base::Result<Self> {
                $crate::base::find_named($what, name, Self::ALL, Self::name)
            }
        }
    };
}
pub(crate) use named;
