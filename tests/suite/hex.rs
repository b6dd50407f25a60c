//! Encoded bytes as hex, with a note on each field. It reads them without the library's help.

use std::fmt::Write;

use tensorwire::Format;

struct Notes<'b> {
    bytes: &'b [u8],
    /// Each note's start, length and text.
    notes: Vec<(usize, usize, String)>,
}

/// The fields of a FlatBuffers table, in slot order.
#[derive(Clone, Copy)]
enum Slot {
    Scalar(&'static str, usize),
    Text(&'static str),
    Longs(&'static str),
    Table(&'static str, &'static [Slot]),
    Tables(&'static str, &'static [Slot]),
    /// Its fields depend on the slot before it.
    Type,
    Buffer,
}
use Slot::*;

const ENTRY: &[Slot] = &[Text("key"), Text("value")];
const TENSOR: &[Slot] = &[
    Scalar("type_type", 1),
    Type,
    Tables("shape", &[Scalar("size", 8), Text("name")]),
    Longs("strides"),
    Buffer,
    Table("extension", &[Text("dtype"), Text("name"), Tables("metadata", ENTRY)]),
];
const MESSAGE: &[Slot] = &[
    Scalar("version", 2),
    Scalar("header_type", 1),
    Table("header", TENSOR),
    Scalar("bodyLength", 8),
];

pub fn annotated(format: Format, bytes: &[u8]) -> String {
    let mut notes = Notes { bytes, notes: Vec::new() };
    match format {
        Format::Compact => notes.compact(),
        Format::ArrowTensor => {
            notes.note(0, 4, "continuation");
            let len = notes.scalar(4, 4, "header length");
            notes.table(8, "Message", MESSAGE);
            notes.rest(8 + len, "body");
        }
        Format::Flatbuffer => {
            let len = notes.scalar(0, 4, "size prefix");
            notes.table(4, "Tensor", TENSOR);
            notes.rest((4 + len).next_multiple_of(64), "body");
        }
        Format::Onnx => notes.protobuf(),
        Format::Npy => {
            notes.note(0, 8, "signature and version");
            notes.text_header(8, 2);
        }
        Format::Safetensors => notes.text_header(0, 8),
        Format::Executorch => {
            notes.scalar(0, 4, "root");
            notes.note(4, 8, "identifiers");
            notes.scalar(12, 4, "header length");
            notes.scalar(16, 8, "FlatBuffer's offset");
            let len = notes.scalar(24, 8, "FlatBuffer's size");
            let start = notes.scalar(32, 8, "segments' offset");
            notes.scalar(40, 8, "segments' size");
            notes.note(56, len - 8, "FlatBuffer");
            notes.rest(start, "segments");
        }
        _ => return arrow_messages(bytes),
    }
    notes.render()
}

impl Notes<'_> {
    fn note(&mut self, start: usize, len: usize, text: impl Into<String>) {
        self.notes.push((start, len, text.into()));
    }

    fn rest(&mut self, start: usize, text: &str) {
        self.note(start, self.bytes.len() - start, text);
    }

    fn read(&self, at: usize, len: usize) -> usize {
        self.bytes[at..at + len].iter().rev().fold(0, |value, byte| value << 8 | usize::from(*byte))
    }

    fn scalar(&mut self, at: usize, len: usize, name: &str) -> usize {
        let value = self.read(at, len);
        self.note(at, len, format!("{name} = {value}"));
        value
    }

    fn follow(&mut self, at: usize, name: &str) -> usize {
        let target = at + self.read(at, 4);
        self.note(at, 4, format!("{name} -> {target}"));
        target
    }

    fn compact(&mut self) {
        let tag = self.scalar(0, 1, "tag");
        let mut at = 2 + self.scalar(1, 1, "rank");
        (2..at).for_each(|at| _ = self.scalar(at, 1, "dimension"));
        if tag <= 10 || tag == 13 {
            return self.rest(at, "cells");
        }
        self.scalar(at, 1, "total");
        while at + 1 < self.bytes.len() {
            let len = self.scalar(at + 1, 1, "length");
            self.note(at + 2, len, format!("\"{}\"", self.bytes[at + 2..][..len].escape_ascii()));
            at += 1 + len;
        }
    }

    fn text_header(&mut self, at: usize, width: usize) {
        let len = self.scalar(at, width, "header length");
        let text = String::from_utf8_lossy(&self.bytes[at + width..][..len]).trim_end().to_owned();
        self.note(at + width, len, text);
        self.rest(at + width + len, "cells");
    }

    fn protobuf(&mut self) {
        let mut at = 0;
        while let [key, rest @ ..] = &self.bytes[at..] {
            let key_len = 1 + usize::from(*key >= 0x80);
            let number = usize::from(key & 0x7f) >> 3
                | if key_len == 2 { usize::from(rest[0]) << 4 } else { 0 };
            let names = [
                (1, "dims"),
                (2, "data_type"),
                (6, "string_data"),
                (8, "name"),
                (9, "raw_data"),
                (16, "metadata_props"),
            ];
            let name = names.iter().find(|(known, _)| *known == number).unwrap().1;
            let value = usize::from(rest[key_len - 1]);
            let len = if key & 7 == 2 { value } else { 0 };
            let shown = self.bytes[at + key_len + 1..][..len].escape_ascii();
            let text = if key & 7 == 2 {
                format!("{name} \"{shown}\"")
            } else {
                format!("{name} = {value}")
            };
            self.note(at, key_len + 1 + len, text);
            at += key_len + 1 + len;
        }
    }

    /// The table that the offset at `pointer` leads to.
    fn table(&mut self, pointer: usize, name: &str, slots: &[Slot]) {
        let table = self.follow(pointer, name);
        let vtable = table.wrapping_add_signed(-(self.read(table, 4) as i32) as isize);
        let vtable_len = self.read(vtable, 2);
        self.note(table, 4, format!("{name}: a table, with the vtable at {vtable}"));
        self.note(vtable, vtable_len, "vtable");
        let mut last_scalar = 0;
        for (slot, entry) in slots.iter().zip((vtable + 4..vtable + vtable_len).step_by(2)) {
            let at = table + self.read(entry, 2);
            match *slot {
                _ if at == table => {}
                Scalar(name, len) => last_scalar = self.scalar(at, len, name),
                Buffer => {
                    _ = (self.scalar(at, 8, "data.offset"), self.scalar(at + 8, 8, "data.length"))
                }
                Table(name, slots) => self.table(at, name, slots),
                Type => match last_scalar {
                    2 => self.table(at, "Int", &[Scalar("bitWidth", 4), Scalar("is_signed", 1)]),
                    3 => self.table(at, "FloatingPoint", &[Scalar("precision", 2)]),
                    15 => self.table(at, "FixedSizeBinary", &[Scalar("byteWidth", 4)]),
                    code => {
                        self.table(at, if code == 19 { "LargeBinary" } else { "LargeUtf8" }, &[])
                    }
                },
                Text(name) => {
                    let start = self.follow(at, name);
                    let len = self.read(start, 4);
                    self.note(
                        start,
                        5 + len,
                        format!("{name} = \"{}\"", self.bytes[start + 4..][..len].escape_ascii()),
                    );
                }
                Longs(name) | Tables(name, _) => {
                    let start = self.follow(at, name);
                    for index in 0..self.scalar(start, 4, &format!("{name}: length")) {
                        match *slot {
                            Tables(_, slots) => self.table(
                                start + 4 + 4 * index,
                                &format!("{name}[{index}]"),
                                slots,
                            ),
                            _ => {
                                _ = self.scalar(
                                    start + 4 + 8 * index,
                                    8,
                                    &format!("{name}[{index}]"),
                                )
                            }
                        }
                    }
                }
            }
        }
    }

    /// Bytes that have no note must be padding.
    fn render(mut self) -> String {
        self.notes.sort();
        self.notes.dedup();
        let (mut out, mut end) = (String::new(), 0);
        for (start, len, text) in self.notes.iter().filter(|note| note.1 > 0) {
            assert!(
                self.bytes[end..*start].iter().all(|byte| *byte == 0),
                "unexplained bytes at {end}"
            );
            out += &lines(*start, &self.bytes[*start..start + len], text);
            end = start + len;
        }
        assert_eq!(end, self.bytes.len());
        out
    }
}

fn lines(start: usize, bytes: &[u8], text: &str) -> String {
    let mut out = String::new();
    for (line, chunk) in bytes.chunks(16).enumerate() {
        let hex: Vec<String> = chunk.iter().map(|byte| format!("{byte:02x}")).collect();
        let line = format!(
            "{:4}  {:47}  {}",
            start + 16 * line,
            hex.join(" "),
            if line == 0 { text } else { "" }
        );
        writeln!(out, "{}", line.trim_end()).unwrap();
    }
    out
}

/// The bytes of these headers are arrow-rs's choice, so they are shown as what they say.
fn arrow_messages(bytes: &[u8]) -> String {
    let mut at = bytes.windows(4).position(|marker| marker == [0xff; 4]).unwrap();
    let mut out = lines(0, &bytes[..at.min(8)], "signature");
    while let len @ 1.. = u32::from_le_bytes(bytes[at + 4..at + 8].try_into().unwrap()) as usize {
        let message = arrow_ipc::root_as_message(&bytes[at + 8..][..len]).unwrap();
        at += 8 + len;
        if let Some(schema) = message.header_as_schema() {
            for field in arrow_ipc::convert::try_fb_to_schema(schema).unwrap().fields() {
                writeln!(out, "      column {:?}: {}", field.name(), field.data_type()).unwrap();
                field
                    .metadata()
                    .iter()
                    .for_each(|(key, value)| writeln!(out, "        {key} = {value}").unwrap());
            }
        } else {
            let batch = message.header_as_record_batch().unwrap();
            writeln!(out, "      a batch of {} rows", batch.length()).unwrap();
            for (index, buffer) in batch.buffers().unwrap().iter().enumerate() {
                let start = buffer.offset() as usize;
                out += &lines(
                    start,
                    &bytes[at + start..][..buffer.length() as usize],
                    &format!("of the body: buffer {index}"),
                );
            }
        }
        at += message.bodyLength() as usize;
    }
    out
}
