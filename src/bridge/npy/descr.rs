//! The ways in which numpy lets a header spell its dtype. npyz knows only the one that it writes.

/// Each usual spelling, and numpy's letters and names for the same. `l` and `int` have 64 bits, as
/// they do wherever numpy runs but on Windows; the length of the data exposes the other case.
const SPELLINGS: &[(&str, &[&str])] = &[
    ("b1", &["?", "bool", "bool_"]),
    ("i1", &["b", "int8", "byte"]),
    ("u1", &["B", "uint8", "ubyte"]),
    ("i2", &["h", "int16", "short"]),
    ("u2", &["H", "uint16", "ushort"]),
    ("i4", &["i", "int32", "intc"]),
    ("u4", &["I", "uint32", "uintc"]),
    ("i8", &["l", "q", "n", "p", "int64", "int", "int_", "intp", "long", "longlong"]),
    ("u8", &["L", "Q", "N", "P", "uint64", "uint", "uintp", "ulong", "ulonglong"]),
    ("f2", &["e", "float16", "half"]),
    ("f4", &["f", "float32", "single"]),
    ("f8", &["d", "float64", "float", "double"]),
    ("c8", &["F", "complex64", "csingle"]),
    ("c16", &["D", "complex128", "complex", "cdouble"]),
    ("S1", &["c"]),
    // ml_dtypes' float8_e5m2 calls itself a float of one byte, which doesn't say which.
    ("V1", &["f1"]),
    ("O", &["object", "object_"]),
];

/// The header's text, with its `descr` in the usual spelling.
pub(super) fn respelled(header: String) -> String {
    let parts = || {
        let value = header.split_once("descr")?.1.split_once(':')?.1.trim_start();
        let value = value.trim_start_matches('u').strip_prefix(['\'', '"'])?;
        let (descr, after) = value.split_at(value.find(['\'', '"'])?);
        Some((header.strip_suffix(value)?, descr, after))
    };
    match parts() {
        Some((before, descr, after)) => format!("{before}{}{after}", usual(descr)),
        None => header,
    }
}

fn usual(descr: &str) -> String {
    let code = descr.strip_prefix(['<', '>', '=', '|']).unwrap_or(descr);
    let known = SPELLINGS.iter().find(|(_, others)| others.contains(&code));
    let code = known.map_or(code, |(usual, _)| usual);
    let (order, code) = match code.strip_prefix('a') {
        Some(size) => ('|', format!("S{size}")),
        None if code == "O" => ('|', code.into()),
        // Any other mark means this machine's order, and it is little-endian.
        None => (if descr.starts_with('>') { '>' } else { '<' }, code.into()),
    };
    format!("{order}{code}")
}
