//! C's pointers as Rust's values. Each unsafe function here needs the header's rules to hold.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::PathBuf;

use tensorwire::options::{Group, Setting, Settings};

use crate::errors::{Failure, Result};
use crate::schema;

/// These two bytes stand for a NUL inside a C string, as they do in Java and Tcl.
const NUL: &[u8] = b"\xc0\x80";

pub fn given<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Failure::invalid(&format!("{name} is NULL")))
}

pub fn to_c(text: &str) -> CString {
    CString::new(Vec::from_iter(text.split('\0').map(str::as_bytes)).join(NUL)).unwrap_or_default()
}

unsafe fn bytes_of<'a>(text: *const c_char, name: &str) -> Result<&'a [u8]> {
    // SAFETY: the header's rules.
    given((!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes()), name)
}

pub unsafe fn text(text: *const c_char, name: &str) -> Result<String> {
    // SAFETY: the header's rules.
    let (mut rest, mut bytes) = (unsafe { bytes_of(text, name) }?, Vec::new());
    while let [first, after @ ..] = rest {
        let byte;
        (byte, rest) = rest.strip_prefix(NUL).map_or((*first, after), |after| (0, after));
        bytes.push(byte);
    }
    String::from_utf8(bytes).map_err(|_| Failure::invalid(&format!("{name} is not UTF-8")))
}

pub unsafe fn path(path: *const c_char, name: &str) -> Result<PathBuf> {
    #[cfg(unix)]
    // SAFETY: the header's rules.
    return Ok(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(unsafe {
        bytes_of(path, name)
    }?)
    .into());
    #[cfg(not(unix))]
    // SAFETY: the header's rules.
    return unsafe { text(path, name) }.map(PathBuf::from);
}

/// An array, which may be NULL if it is empty.
pub unsafe fn array<'a, T>(start: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    check_array(start, len, name)?;
    // SAFETY: the header's rules.
    Ok(unsafe { std::slice::from_raw_parts(start, len) })
}

/// As [`array`], for bytes that are only written.
pub unsafe fn array_mut<'a>(start: *mut u8, len: usize, name: &str) -> Result<&'a mut [u8]> {
    check_array(start, len, name)?;
    // SAFETY: the header's rules.
    Ok(unsafe { std::slice::from_raw_parts_mut(start, len) })
}

pub fn check_array<T>(start: *const T, len: usize, name: &str) -> Result<()> {
    given((!start.is_null()).then_some(()), name)?;
    if !start.is_aligned() || std::alloc::Layout::array::<T>(len).is_err() {
        return Err(Failure::invalid(&format!("{name} is misaligned, or longer than any memory")));
    }
    Ok(())
}

/// The entries of a list that is NULL or ends in NULL.
pub unsafe fn list(start: *const *const c_char) -> Vec<*const c_char> {
    if start.is_null() {
        return Vec::new();
    }
    // SAFETY: the header's rules; nothing is read after the NULL.
    let entries = (0..).map(|index| unsafe { start.add(index).read() });
    entries.take_while(|entry| !entry.is_null()).collect()
}

pub fn as_option(name: &str, value: Option<&str>) -> Option<String> {
    Some(match value {
        Some(value) => format!("{name:?}, {value:?}"),
        None => format!("the option {name:?}"),
    })
}

/// Whether a call with these groups of options takes this one. Every call that has options takes the limits.
pub fn takes(groups: &[Group], setting: &Setting) -> bool {
    setting.group.is_among(groups) || (setting.group == Group::Limits && !groups.is_empty())
}

pub unsafe fn settings(options: *const *const c_char, groups: &[Group]) -> Result<Settings> {
    // SAFETY: the header's rules.
    unsafe { settings_over(Settings::new(as_option), options, groups) }
}

/// As [`settings`], on top of some that are there already.
pub unsafe fn settings_over(
    mut settings: Settings,
    options: *const *const c_char,
    groups: &[Group],
) -> Result<Settings> {
    // SAFETY: the header's rules.
    unsafe {
        for pair in list(options).chunks(2) {
            let name = text(pair[0], "an option's name")?;
            let value = pair.get(1).copied().unwrap_or_default();
            let value = text(value, &format!("the value of {name:?}"))?;
            match (name == "schema").then(|| schema::named(&value)).flatten() {
                Some(schema) => settings.set_schema(&schema),
                None => settings.set(&name, &value)?,
            }
        }
    }
    settings.check_for(groups)?;
    Ok(settings)
}

/// Gives back memory that was shared. It is called once, also if the call that took it fails.
pub type Release = Option<unsafe extern "C" fn(context: *mut c_void)>;

#[derive(Clone, Copy)]
pub struct Context(pub *mut c_void);

// SAFETY: by the header's rules, a callback takes its context on any thread.
unsafe impl Send for Context {}
// SAFETY: nothing is reached through it here.
unsafe impl Sync for Context {}

/// Calls a [`Release`] when it is dropped.
pub struct Owner(pub unsafe extern "C" fn(*mut c_void), pub Context);

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: the caller of the library gave this function this context.
        unsafe { self.0(self.1.0) }
    }
}
