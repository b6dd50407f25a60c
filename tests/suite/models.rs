//! Damaged and unusual ONNX, npy and safetensors input.

use tensorwire::bridge::{npy, onnx, safetensors};
use tensorwire::ndarray::array;
use tensorwire::*;

use crate::support::*;

fn npy_file(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x02\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn safetensors_file(entries: &str, data_len: usize) -> Vec<u8> {
    let header = format!("{{{entries}}}");
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &vec![0; data_len]].concat()
}

fn entry(name: &str, dtype: &str, len: u64, start: u64, end: u64) -> String {
    format!(r#""{name}":{{"dtype":"{dtype}","shape":[{len}],"data_offsets":[{start},{end}]}}"#)
}

fn refusals(format: Format, cases: &[(&str, Vec<u8>)]) -> String {
    let lines = cases
        .iter()
        .map(|(case, bytes)| format!("{case}\n    {:?}", decode(format, bytes).unwrap_err()));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn bad_npy_is_refused_with_its_cause() {
    insta::assert_snapshot!(refusals(
        Format::Npy,
        &[
            ("npz", b"PK\x03\x04".into()),
            ("version 4", b"\x93NUMPY\x04\x00\x00\x00".into()),
            ("header of 4 GB", b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into()),
            ("pickled", npy_file("'|O'", "(1,)", b"")),
            ("structured", npy_file("[('a', '<i4')]", "(1,)", &[0; 4])),
            ("dates", npy_file("'<M8[s]'", "(1,)", &[0; 8])),
            ("long double", npy_file("'<f16'", "(1,)", &[0; 16])),
            ("nested brackets", npy_file("'<i4'", &"(".repeat(5000), b"")),
            ("overflowing shape", npy_file("'|u1'", "(4294967296, 4294967296)", b"")),
            ("negative size", npy_file("'|u1'", "(-1,)", b"")),
            ("many empty strings", npy_file("'<U0'", "(10000000000,)", b"")),
            ("a surrogate", npy_file("'<U1'", "(1,)", &[0, 0xd8, 0, 0])),
            ("trailing bytes", npy_file("'|u1'", "(1,)", &[0; 2])),
        ]
    ));
}

#[test]
fn bad_onnx_is_refused_with_its_cause() {
    insta::assert_snapshot!(refusals(
        Format::Onnx,
        &[
            ("nothing", vec![]),
            ("a model", vec![0x08, 9, 0x12, 1, b'p', 0x3a, 0]),
            ("external data", vec![0x10, 1, 0x70, 1]),
            ("a segment", vec![0x10, 1, 0x1a, 0]),
            ("int4", vec![0x10, 22]),
            ("too few bytes", vec![0x08, 2, 0x10, 1, 0x4a, 4, 0, 0, 0, 0]),
            ("too many values", vec![0x10, 2, 0x2a, 2, 1, 2]),
            ("many strings", vec![0x08, 0xff, 0xff, 0xff, 0xff, 0x0f, 0x10, 8]),
            ("300 as u8", vec![0x10, 2, 0x28, 0xac, 0x02]),
            ("2 as bool", vec![0x10, 9, 0x28, 2]),
            ("2^32 as i32", vec![0x10, 6, 0x28, 0x80, 0x80, 0x80, 0x80, 0x10]),
            ("raw and typed", vec![0x10, 2, 0x28, 1, 0x4a, 1, 1]),
            ("the wrong field", vec![0x10, 7, 0x28, 1]),
            ("raw strings", vec![0x10, 8, 0x4a, 1, b'a']),
        ]
    ));
}

#[test]
fn bad_safetensors_is_refused_with_its_cause() {
    let step = (1 << 61) - 1;
    let endless: Vec<_> =
        (0..8).map(|at| entry(&at.to_string(), "U8", step, at * step, (at + 1) * step)).collect();
    insta::assert_snapshot!(refusals(
        Format::Safetensors,
        &[
            ("header of an exabyte", (1u64 << 60).to_le_bytes().into()),
            ("4-bit floats", safetensors_file(&entry("w", "F6_E2M3", 2, 0, 1), 1)),
            ("size misfit", safetensors_file(&entry("w", "F32", 2, 0, 4), 4)),
            ("a gap", safetensors_file(&entry("w", "U8", 1, 1, 2), 2)),
            ("lengths that add up to 2^64", safetensors_file(&endless.join(","), 0)),
            ("trailing bytes", safetensors_file(&entry("w", "U8", 1, 0, 1), 2)),
        ]
    ));
}

#[test]
fn unusual_but_valid_files_are_read() {
    assert_eq!(
        npy::decode(npy_file("'|u1'", "(1L, 2L)", &[0, 1])).unwrap(),
        counting(DType::U8, &[1, 2])
    );
    assert_eq!(
        npy::decode(npy_file("'>U1'", "()", &[0, 0, 0, 0xdf])).unwrap().item::<&str>().unwrap(),
        "ß"
    );
    let unpacked_then_packed = [0x08, 2, 0x10, 1, 0x25, 0, 0, 0, 0, 0x22, 4, 0, 0, 0x80, 0x3f];
    assert_eq!(onnx::decode(&unpacked_then_packed).unwrap(), counting(DType::F32, &[2]));
    assert_eq!(onnx::decode(&[0x10, 8, 0x32, 1, 0xff]).unwrap().item::<&[u8]>().unwrap(), [0xff]);
}

#[test]
fn payloads_are_shared_with_the_input_and_with_the_output() {
    let tensor = counting(DType::U8, &[16, 16]);
    for format in
        writable().filter(|format| ![Format::Json, Format::Parquet, Format::Npz].contains(format))
    {
        let input = bytes::Bytes::from(encode(*format, std::slice::from_ref(&tensor)));
        let decoded = format.decode(input.clone()).unwrap();
        let elements = decoded.view::<u8>().unwrap().as_ptr();
        assert!(input.as_ptr_range().contains(&elements), "{format}");

        let mut slices = [std::io::IoSlice::new(&[]); 8];
        let output = format.encode(&decoded).unwrap().into_buf().unwrap();
        bytes::Buf::chunks_vectored(&output, &mut slices);
        assert!(slices.iter().any(|slice| slice.as_ptr() == elements), "{format}");
    }
    let packed_floats = project_file("tests/fixtures/onnx-floats.pb");
    let elements =
        onnx::decode(&packed_floats).unwrap().element_bytes().unwrap().into_buf().unwrap();
    assert!(packed_floats.as_ptr_range().contains(&bytes::Buf::chunk(&elements).as_ptr()));
}

#[test]
fn what_a_format_would_lose_is_refused() {
    let nul = Tensor::from_strings(&["a", "b\0"]).unwrap();
    assert_refused(npy::encode(&nul), ErrorKind::WouldLoseData, "NUL (at element [1])");
    let two = [sample(DType::U8), sample(DType::U8)];
    assert_eq!(
        onnx::encode_all(&two, &EncodeOptions::new()).unwrap_err().remedy(),
        Some(Remedy::Select)
    );

    let one = array![0u8];
    let two_gibibytes = Tensor::try_from(one.broadcast(1 << 31).unwrap()).unwrap();
    assert_refused(onnx::encode(&two_gibibytes), ErrorKind::LimitExceeded, "2 GiB");
    assert_eq!(safetensors::encode(&two_gibibytes).unwrap().len() >> 30, 2);
    assert_eq!(
        onnx::encode(&sample(DType::Binary)).unwrap().warnings().kinds(),
        [WarningKind::NonUtf8Strings]
    );
}

#[test]
fn padding_short_strings_to_one_long_one_is_an_expansion() {
    let words: Vec<String> =
        (0..100).map(|index| "x".repeat(if index == 0 { 1000 } else { 0 })).collect();
    let options = EncodeOptions::new().limits(Limits::new().expansion_bytes(100_000));
    let error = npy::encode_all(&[Tensor::from_strings(&words).unwrap()], &options).unwrap_err();
    assert_eq!(error.remedy(), Some(Remedy::RaiseExpansionBytes));
}
