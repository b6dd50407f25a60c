//! The manual's tables against the code.

use std::sync::Arc;

use tensorwire::options::OPTIONS;
use tensorwire::store::Memory;
use tensorwire::*;

use crate::support::*;

/// Dtypes that most formats hold all or none of.
const FAMILIES: [(&str, &[&str]); 5] = [
    ("integers", &["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]),
    ("f8", &["f8e4m3fn", "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz", "f8e8m0"]),
    ("small integers", &["int4", "uint4", "int2", "uint2"]),
    ("complex", &["complex64", "complex128"]),
    ("media", &["image", "audio", "video"]),
];

fn listed(is_in: impl Fn(DType) -> bool) -> Vec<&'static str> {
    let names: Vec<_> =
        DType::ALL.iter().filter(|dtype| is_in(**dtype)).map(|dtype| dtype.name()).collect();
    let mut words = Vec::new();
    for name in &names {
        let is_whole = |members: &[&str]| {
            members.contains(name) && members.iter().all(|one| names.contains(one))
        };
        let word = FAMILIES
            .iter()
            .find(|(_, members)| is_whole(members))
            .map_or(*name, |(family, _)| family);
        words.extend((!words.contains(&word)).then_some(word));
    }
    words
}

/// What comes back of these tensors, or `None` for a refusal.
fn saved_and_opened(format: Format, tensors: &[Tensor<'_>]) -> Option<Vec<Tensor<'static>>> {
    let store = Arc::new(Memory::new());
    let schema = "include 'tensor.fbs'; root_type tensorwire.Tensor;".parse().unwrap();
    let is_message = format == Format::FlatbufferMessage;
    let log = EncodeOptions::new().schema(&schema).size_prefixed(true);
    SaveOptions::new().store(store.clone()).format(format).encode(log).save("a", tensors).ok()?;
    let raw = (format == Format::Raw).then(|| DecodeOptions::new().input_dtype(tensors[0].dtype()));
    let raw = raw.or(is_message.then(|| DecodeOptions::new().schema(&schema).size_prefixed(true)));
    let options = OpenOptions::new().store(store).format(format).decode(raw.unwrap_or_default());
    Some(options.open("a").unwrap().load().unwrap())
}

fn row(format: Format) -> String {
    let (held, lacked) =
        (listed(|dtype| format.holds(dtype)), listed(|dtype| !format.holds(dtype)));
    let dtypes = match lacked.len() {
        0 => "all".into(),
        count if count < held.len() => format!("all but {}", lacked.join(", ")),
        _ => held.join(", "),
    };
    let files: Vec<_> =
        format.extensions().iter().map(|extension| format!("`.{extension}`")).collect();
    let dtype =
        [DType::F32, DType::I32, DType::U8].into_iter().find(|dtype| format.holds(*dtype)).unwrap();
    let plain = counting(dtype, &[2, 3]);
    let keeps = |tensors: &[Tensor<'_>], is_kept: fn(&[Tensor<'_>]) -> bool| {
        saved_and_opened(format, tensors).is_some_and(|read| is_kept(&read))
    };
    let labels = [
        (
            "several tensors",
            keeps(&[plain.clone().with_name("x"), plain.clone().with_name("y")], |read| {
                read.len() == 2
            }),
        ),
        ("names", keeps(&[plain.clone().with_name("x")], |read| read[0].name() == Some("x"))),
        (
            "axis names",
            keeps(&[plain.clone().with_dim_names(["a", "b"]).unwrap()], |read| {
                read[0].axis("b").is_ok()
            }),
        ),
        (
            "metadata",
            keeps(&[plain.with_metadata("k", "v").unwrap()], |read| {
                read[0].metadata().contains_key("k")
            }),
        ),
    ];
    let kept: Vec<_> =
        labels.iter().filter(|(_, is_kept)| *is_kept).map(|(label, _)| *label).collect();
    let kept = match kept.len() {
        _ if !format.is_writable() => "read only".into(),
        4 => "all".into(),
        _ => kept.join(", "),
    };
    format!("| `{format}` | {} | {dtypes} | {kept} |\n", files.join(", ")).replace("|  |", "| |")
}

#[test]
fn the_table_of_formats_is_what_the_code_does() {
    let table: String = Format::ALL.iter().copied().map(row).collect();
    assert!(include_str!("../../docs/capabilities.md").contains(&table), "it should be:\n{table}");
}

#[test]
fn the_readme_names_every_format() {
    let readme = include_str!("../../README.md");
    let missing = Format::ALL.iter().filter(|format| !readme.contains(&format!("`{format}`")));
    assert_eq!(missing.map(|format| format.name()).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_manual_has_every_option() {
    let manual = include_str!("../../docs/command.md");
    let missing = OPTIONS
        .iter()
        .map(|setting| setting.name)
        .filter(|name| !manual.contains(&format!("--{name}")));
    assert_eq!(missing.collect::<Vec<_>>(), [""; 0]);
}
