//! tensorwire for C. `cbindgen.toml` has the rules for pointers that all these functions follow, and
//! that each `SAFETY` comment here means by "the header's rules".
#![allow(unsafe_code, clippy::missing_safety_doc)]

mod arguments;
mod errors;
mod exchange;
mod files;
mod in_place;
mod making;
mod schema;
mod stream;
mod tensor;
mod tensors;

/// The library's version, such as "0.4.0".
#[unsafe(no_mangle)]
pub extern "C" fn tw_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
