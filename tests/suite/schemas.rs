//! The two forms of a FlatBuffers schema. tests/interop/test_schemas.py has flatc judge random ones.

use tensorwire::bridge::flatbuffer_message::Schema;
use tensorwire::*;

use crate::support::*;

fn fixture(name: &str) -> Vec<u8> {
    project_file(&format!("tests/fixtures/schemas/{name}"))
}

#[test]
fn a_schema_is_the_same_in_both_forms_and_as_editors_save_it() {
    let text = String::from_utf8(fixture("kinds.fbs")).unwrap();
    let binary = Schema::from_bytes(&fixture("kinds.bfbs")).unwrap();
    assert_eq!(text.parse::<Schema>().unwrap(), binary);
    assert_eq!(
        format!("\u{feff}{}", text.replace('\n', " \r\n")).parse::<Schema>().unwrap(),
        binary
    );
}

#[test]
fn a_mistake_has_its_file_line_and_column() {
    for (text, message) in [
        ("table T {\n  /* é */ x: flot;\n}", "schema:2:14: there is no type \"flot\""),
        ("table T { x: int }", "schema:1:18: expected \";\", not \"}\""),
        ("table T { x: int;", "1:18: expected a field or \"}\", but the file ends"),
        ("table T { x: int (requird); }", "1:19: the attribute \"requird\" is not declared"),
        ("table T { x: int (required); }", "1:11: a number can't be required"),
        ("table T { x: byte = 128; }", "1:21: 128 doesn't fit i8"),
        ("table T { x: int; x: int; }", "1:19: x comes twice"),
        ("table T { x: int (id: 1); }", "1:11: ids must count up from 0"),
        ("table T { x: int (id: 0); y: int; }", "1:27: all fields need an id"),
        ("table T { x: [int:2]; }", "1:11: an array of a fixed length must lie in a struct"),
        ("table T { x: [[int]]; }", "1:15: expected the name of the elements' type"),
        ("table T {} table T {}", "1:18: T is declared twice"),
        ("enum E: int { A = 1 } table T { e: E; }", "1:33: the default is no value of the enum"),
        ("enum E: float { A }", "1:9: expected an integer type"),
        ("struct S { s: S; }", "1:8: the struct contains itself"),
        ("struct S { s: string; }", "1:12: a struct holds only"),
        ("struct S { x: int; } root_type S;", "1:32: expected a table"),
        ("include \"gone.fbs\";", "1:9: there is no file \"gone.fbs\""),
        ("file_identifier \"AB\";", "1:17: expected an identifier of 4 bytes"),
        ("/* no end", "1:1: the comment has no end"),
    ] {
        assert_refused(text.parse::<Schema>(), ErrorKind::Malformed, message);
    }
    assert_refused(Schema::from_bytes(b"\xff\xfet\0"), ErrorKind::Malformed, "UTF-16");
}

#[test]
fn includes_are_found_beside_their_files_and_read_once() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    std::fs::create_dir(folder.path().join("parts")).unwrap();
    write(
        "main.fbs",
        "include 'parts/a.fbs'; include 'parts/b.fbs'; table M { a: A; } root_type M;",
    );
    write("parts/a.fbs", "include 'b.fbs'; include '../main.fbs'; table A { b: B; } root_type A;");
    write("parts/b.fbs", "include 'bundle.fbs'; table B { t: tensorwire.Tensor; }");
    assert_eq!(
        Schema::open(folder.path().join("main.fbs")).unwrap().fields(None).unwrap(),
        [("a", None)]
    );

    write("parts/b.fbs", "\ntable B { t: Gone; }");
    assert_refused(
        Schema::open(folder.path().join("main.fbs")),
        ErrorKind::Malformed,
        "parts/b.fbs:2:14",
    );
    assert_refused(Schema::open(folder.path().join("gone.fbs")), ErrorKind::Io, "gone.fbs");
    assert_eq!(Schema::open("bundle.fbs").unwrap().tensor_vector(None).unwrap(), Some("tensors"));
}

#[test]
fn an_include_leaves_the_root_and_the_identifier_as_they_are() {
    let own = "table T {} root_type T; file_identifier 'MINE';";
    let [early, late] =
        [format!("include 'bundle.fbs'; {own}"), format!("{own} include 'bundle.fbs';")];
    assert_eq!(late.parse::<Schema>().unwrap(), early.parse::<Schema>().unwrap());
}

#[test]
fn a_root_needs_its_namespace_only_where_that_tells() {
    let schema: Schema =
        "namespace a; table T { x: int; } table U {} namespace b; table T {}".parse().unwrap();
    assert_eq!(
        (schema.fields(Some("a.T")).unwrap(), schema.fields(Some("U")).unwrap()),
        (vec![("x", Some(0))], vec![])
    );
    assert_refused(schema.fields(Some("T")), ErrorKind::InvalidArgument, "a.T or b.T");
    assert_refused(schema.fields(None), ErrorKind::InvalidArgument, "no root_type");
}

#[test]
fn a_damaged_schema_is_refused_or_reads_a_message_without_a_panic() {
    let message = fixture("kinds.bin");
    for (name, step) in [("kinds.bfbs", 7), ("kinds.fbs", 5)] {
        let (whole, mut refusals) = (fixture(name), 0);
        for at in (0..whole.len()).step_by(step) {
            let mut bytes = whole.clone();
            bytes[at] ^= [1, 2, 4, 0x10, 0xff][at / step % 5];
            let read = Schema::from_bytes(&bytes).and_then(|schema| {
                let tensors = Format::FlatbufferMessage
                    .decode_first(&message, &DecodeOptions::new().schema(&schema))?
                    .0;
                Format::FlatbufferMessage
                    .encode_all(&tensors, &EncodeOptions::new().schema(&schema))?
                    .to_vec()
            });
            refusals += usize::from(read.is_err());
        }
        assert!(refusals > 100, "{name}: {refusals}");
    }
}
