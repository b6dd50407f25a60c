//! Damaged and unusual input in the three wire formats.

use flatbuffers_26::FlatBufferBuilder;
use tensorwire::bridge::{arrow_tensor, compact};
use tensorwire::ndarray::array;
use tensorwire::stream::Reader;
use tensorwire::*;

use crate::support::*;

/// A Tensor message with any values in its fields. It is built by slot, without our schema.
#[derive(Clone)]
struct Message {
    version: i16,
    header_type: u8,
    type_type: u8,
    bits: i32,
    shape: Vec<i64>,
    dim_name: String,
    strides: Vec<i64>,
    offset: i64,
    dtype: Option<&'static str>,
    custom_metadata: bool,
    body: Vec<u8>,
}

/// An i16 `[2, 3]` of 0 to 5.
fn message(change: impl FnOnce(&mut Message)) -> Vec<u8> {
    let (dim_name, strides, dtype, custom_metadata) = Default::default();
    let body = (0..6i16).flat_map(i16::to_le_bytes).collect();
    let mut fields = Message {
        version: 4,
        header_type: 4,
        type_type: 2,
        bits: 16,
        shape: vec![2, 3],
        offset: 0,
        dim_name,
        strides,
        dtype,
        custom_metadata,
        body,
    };
    change(&mut fields);
    fields.build()
}

impl Message {
    fn build(&self) -> Vec<u8> {
        let mut builder = FlatBufferBuilder::new();
        macro_rules! table {
            ($($slot:literal: $value:expr),*) => {{
                let table = builder.start_table();
                $(if let Some(value) = $value { builder.push_slot_always(4 + 2 * $slot, value); })*
                builder.end_table(table)
            }};
        }
        let int = table!(0: Some(self.bits), 1: Some(true));
        let name = builder.create_string(&self.dim_name);
        let dims: Vec<_> =
            self.shape.iter().map(|size| table!(0: Some(*size), 1: Some(name))).collect();
        let (shape, strides) = (builder.create_vector(&dims), builder.create_vector(&self.strides));
        let dtype = self.dtype.map(|dtype| builder.create_string(dtype));
        let extension = table!(0: dtype);
        let data =
            arrow_ipc::Buffer::new(self.offset, self.body.len() as i64 - self.offset.clamp(0, 8));
        let tensor = table!(
            0: Some(self.type_type), 1: Some(int), 2: Some(shape), 3: Some(strides),
            4: Some(&data), 5: Some(extension)
        );
        let [key, value] = ["k", "v"].map(|text| builder.create_string(text));
        let entry = table!(0: Some(key), 1: Some(value));
        let metadata = self.custom_metadata.then(|| builder.create_vector(&[entry]));
        let root = table!(
            0: Some(self.version), 1: Some(self.header_type), 2: Some(tensor),
            3: Some(self.body.len() as i64), 4: metadata
        );
        builder.finish_minimal(root);
        let header = builder.finished_data();
        [&[0xff; 4], &(header.len() as u32).to_le_bytes(), header, &self.body].concat()
    }

    fn strings(&mut self, offsets: [i64; 3], values: &[u8]) {
        (self.type_type, self.shape) = (20, vec![2]);
        self.body =
            offsets.into_iter().flat_map(i64::to_le_bytes).chain(values.iter().copied()).collect();
    }
}

#[test]
fn unusual_but_valid_messages_are_read() {
    let elements = |array: ndarray::Array2<i16>| Tensor::try_from(array).unwrap();
    let plain = counting(DType::I16, &[2, 3]);
    for (bytes, expected) in [
        (message(|m| m.version = 3), plain.clone()),
        (message(|_| {})[4..].to_vec(), plain.clone()),
        ([message(|_| {}), vec![0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0]].concat(), plain.clone()),
        (message(|m| m.strides = vec![0, 4]), elements(array![[0, 2, 4], [0, 2, 4]])),
        (message(|m| m.strides = vec![2, 3]), elements(array![[0, 512, 3], [1, 768, 4]])),
        (
            message(|m| (m.shape, m.strides) = (vec![1, 2], vec![i64::MAX, 2])),
            elements(array![[0, 1]]),
        ),
        (message(|m| (m.shape, m.offset) = (vec![1, 2], 3)), elements(array![[512, 768]])),
        (
            message(|m| (m.type_type, m.shape, m.strides) = (6, vec![2, 3], vec![3, 1])),
            Tensor::try_from(array![[false, false, true], [false, true, false]]).unwrap(),
        ),
    ] {
        assert_eq!(arrow_tensor::decode(&bytes).unwrap(), expected);
        let streamed =
            Reader::new(bytes.as_slice(), Format::ArrowTensor, &DecodeOptions::new()).unwrap();
        assert_eq!(streamed.map(Result::unwrap).collect::<Vec<_>>(), [expected]);
    }
    assert_eq!(
        arrow_tensor::decode(message(|m| m.custom_metadata = true)).unwrap().metadata()["k"],
        "v"
    );
}

#[test]
fn bad_messages_are_refused_with_their_cause() {
    let cases = [
        ("old version", message(|m| m.version = 2)),
        ("sparse", message(|m| m.header_type = 5)),
        ("list type", message(|m| m.type_type = 12)),
        ("24 bits", message(|m| m.bits = 24)),
        ("opaque bytes", message(|m| (m.type_type, m.bits) = (15, 2))),
        ("unknown dtype", message(|m| m.dtype = Some("f4\u{1b}[2J"))),
        ("misfit dtype", message(|m| m.dtype = Some("bool"))),
        ("negative size", message(|m| m.shape[1] = -3)),
        ("overflowing shape", message(|m| m.shape = vec![1 << 32, 1 << 32])),
        ("rank 256", message(|m| m.shape = vec![1; 256])),
        ("too few strides", message(|m| m.strides = vec![2])),
        ("negative stride", message(|m| m.strides = vec![6, -2])),
        ("overflowing stride", message(|m| m.strides = vec![2, i64::MAX])),
        ("stride past the data", message(|m| m.strides = vec![8, 2])),
        ("negative offset", message(|m| m.offset = -2)),
        ("data past the body", message(|m| (m.shape, m.offset) = (vec![1], 10))),
        ("broadcast bomb", message(|m| (m.shape, m.strides) = (vec![1 << 33], vec![0]))),
        (
            "one long name on every axis",
            message(|m| (m.shape, m.dim_name) = (vec![1; 255], "x".repeat(10_000))),
        ),
        ("first offset", message(|m| m.strings([1, 1, 2], b"ab"))),
        ("offsets decrease", message(|m| m.strings([0, 2, 1], b"ab"))),
        ("offset past the values", message(|m| m.strings([0, 1, 3], b"ab"))),
        ("split character", message(|m| m.strings([0, 1, 2], "ß".as_bytes()))),
        ("negative header length", vec![0xff; 8]),
        ("no FlatBuffer", vec![0xff, 0xff, 0xff, 0xff, 4, 0, 0, 0, 8, 0, 0, 0]),
    ];
    let lines = cases
        .map(|(case, bytes)| format!("{case}\n    {:?}", arrow_tensor::decode(bytes).unwrap_err()));
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn bad_compact_input_is_refused_with_its_cause() {
    let cases: [(&str, &[u8]); 14] = [
        ("nothing", &[]),
        ("unknown tag", &[17, 0]),
        ("cut varint", &[1, 1, 254, 0]),
        ("cut elements", &[1, 1, 2, 0, 0, 0, 0]),
        ("two tensors", &[7, 0, 1, 7, 0, 2]),
        ("a stray byte", &[7, 0, 1, 7]),
        ("overflowing bytes", &[2, 1, 255, 32, 0, 0, 0, 0, 0, 0, 0]),
        ("a terabyte", &[7, 1, 255, 0, 0, 1, 0, 0, 0, 0, 0]),
        ("many strings", &[11, 1, 254, 255, 0, 0, 0, 1, 0]),
        ("element past the total", &[11, 1, 2, 3, 0, 5, b'a']),
        ("total past the elements", &[11, 0, 3, 1, b'a', b'b']),
        ("split character", &[11, 1, 2, 4, 1, 0xc3, 1, 0x9f]),
        ("no room for a tag", &[14, 0, 3, 2, b'p', b'n']),
        ("tag not UTF-8", &[15, 0, 3, 2, 1, 0xff]),
    ];
    let lines =
        cases.map(|(case, bytes)| format!("{case}\n    {:?}", compact::decode(bytes).unwrap_err()));
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn a_length_byte_cannot_complete_a_character() {
    // 0xc3 ends the first element, and with the next element's length of 0x9f would spell a letter.
    let input = [&[11, 1, 2, 162, 1, 0xc3, 0x9f][..], &[b'a'; 0x9f]].concat();
    assert_eq!(compact::decode(input).unwrap_err().cell(), Some(&[0][..]));
}
