//! Every byte, key and tensor of a file is read or named, and what we can't read is named for what it is.

use std::sync::Arc;

use tensorwire::store::Memory;
use tensorwire::*;

use crate::support::*;

fn named(name: &str) -> Tensor<'static> {
    counting(DType::U8, &[3]).with_name(name)
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (mut out, mut rest) = (Vec::new(), bytes);
    while let Some(at) = rest.windows(old.len()).position(|window| window == old) {
        out.extend([&rest[..at], new].concat());
        rest = &rest[at + old.len()..];
    }
    assert!(rest.len() < bytes.len(), "nothing to replace");
    [&out, rest].concat()
}

#[test]
fn a_zip_is_all_of_its_file() {
    for format in [Format::Npz, Format::Pytorch] {
        let (zip, longer) =
            (encode(format, &[named("a")]), encode(format, &[named("a"), named("b")]));
        for (bytes, words) in [
            ([&zip[..], &zip].concat(), "several zips in a row"),
            ([&zip[..], &longer].concat(), "several zips in a row"),
            ([&longer[..], &zip].concat(), "several zips in a row"),
            ([&zip[..], &zip[..100]].concat(), "several zips in a row"),
            ([&zip[..], b"\n"].concat(), "stray bytes follow the zip"),
            ([b"#!/bin/sh\n", &zip[..]].concat(), "stray bytes come before the zip"),
        ] {
            assert_refused(decode(format, bytes), ErrorKind::Malformed, words);
        }
    }
}

#[test]
fn a_zip_lists_each_of_its_members_once() {
    let zip = encode(Format::Npz, &[named("a"), named("b")]);
    let twice = replaced(&zip, b"b.npy", b"a.npy");
    assert_refused(
        decode(Format::Npz, twice),
        ErrorKind::Malformed,
        "two members called \"a.npy\"",
    );

    // The end record counts one member, and the directory has two.
    let end = zip.len() - 22;
    let mut uncounted = zip.clone();
    (uncounted[end + 8], uncounted[end + 10]) = (1, 1);
    assert_refused(decode(Format::Npz, &uncounted), ErrorKind::Malformed, "doesn't end as stated");

    // The directory has lost its second entry.
    let entry_len = 46 + "b.npy".len();
    uncounted[end + 12] -= entry_len as u8;
    uncounted.drain(end - entry_len..end);
    assert_refused(decode(Format::Npz, uncounted), ErrorKind::Malformed, "bytes follow a member");
}

#[test]
fn a_foreign_file_is_named_with_a_way_on() {
    let folder = tempfile::tempdir().unwrap();
    for (name, start, kind, way_on) in [
        ("a.nc", &b"CDF\x01\0\0\0\0"[..], "NetCDF-3", "xarray"),
        ("a", b"CDF\x02\0\0\0\0", "NetCDF-3", "xarray"),
        ("a", b"MATLAB 5.0 MAT-file, Platform: posix", "MATLAB", "loadmat"),
        ("version4.MAT", b"\0\0\0\0\x01\0\0\0", "MATLAB", "loadmat"),
        ("checkpoint_9", b"\x82\xa6params\x81", "Flax", "msgpack_restore"),
        ("a.npy", b"II*\0\x08\0\0\0", "TIFF", "tifffile"),
        ("a", b"MM\0+\0\x08\0\0", "TIFF", "tifffile"),
        ("a", b"\x89MCAP0\r\n", "MCAP", "make_reader"),
        ("a.csv", b"x,y\n1,2\n", "CSV", "read_csv"),
        ("a.pkl", b"\x80\x02]q\0.", "pickle", "torch.save"),
    ] {
        std::fs::write(folder.path().join(name), start).unwrap();
        let error = load(folder.path().join(name)).unwrap_err();
        assert_eq!((error.kind(), error.remedy()), (ErrorKind::Unsupported, None), "{error}");
        assert!(error.reason().contains(kind) && error.reason().contains(way_on), "{error}");
    }
    let saved = SaveOptions::new().store(Arc::new(Memory::new())).save("a.tif", &[named("a")]);
    assert_refused(saved, ErrorKind::InvalidArgument, "TIFF image, and that format is not written");
}

#[test]
fn an_unsupported_tensor_s_error_says_how_to_leave_it_out() {
    let as_flag: report::Spelling = |name, _| Some(format!("--{name}"));
    let npy = replaced(&encode(Format::Npy, &[sample(DType::I64)]), b"'<i8'", b"'<V8'");
    let error = decode(Format::Npy, npy).unwrap_err();
    assert!(
        error
            .spelled(as_flag)
            .ends_with("--input-dtype, or pass --skip-unsupported to leave it out")
    );
    assert!(error.to_string().ends_with("or leave it out with DecodeOptions::skip_unsupported"));

    let frame = replaced(&encode(Format::Flatbuffer, &[sample(DType::BF16)]), b"bf16", b"bf99");
    let error = decode(Format::Flatbuffer, &frame).unwrap_err();
    assert_eq!(error.remedy(), Some(Remedy::SkipUnsupported));
    let mut decoder = stream::Decoder::new(Format::Flatbuffer, &DecodeOptions::new()).unwrap();
    assert_eq!(decoder.push(&mut &frame[..]).unwrap_err().remedy(), Some(Remedy::SkipUnsupported));

    // Nothing is left to read where the whole file is unsupported.
    assert_eq!(decode(Format::Gguf, b"GGUF\x09\0\0\0").unwrap_err().remedy(), None);
}

/// The warnings about an input that is read whole.
fn warnings_of(format: Format, bytes: &[u8]) -> Result<Vec<String>> {
    let mut file = OpenOptions::new().format(format).open_bytes(bytes)?;
    file.load()?;
    Ok(file.warnings().iter().map(Warning::to_string).collect())
}

/// A file of each format, for those that we write with one row of elements.
fn one_file_of_each() -> Vec<(Format, Vec<u8>)> {
    let is_one_file = |format: &&Format| !format.is_folder() && **format != Format::Raw;
    let written = writable().filter(is_one_file).map(|format| {
        let dtype = [DType::F32, DType::I32, DType::U8].into_iter().find(|one| format.holds(*one));
        (*format, encode(*format, &[counting(dtype.unwrap(), &[1, 8]).with_name("w")]))
    });
    let read_only = [
        (Format::Gguf, "samples/model-f32.gguf"),
        (Format::Hdf5, "samples/weather.nc"),
        (Format::Png, "tests/fixtures/pillow.png"),
        (Format::Tflite, "tests/fixtures/litert.tflite"),
        (Format::OnnxModel, "samples/model.onnx"),
        (Format::Pytorch, "tests/fixtures/torch-legacy.pt"),
        (Format::Executorch, "tests/fixtures/executorch.ptd"),
    ];
    let is_table = |format: Format| [Format::ArrowFile, Format::Parquet].contains(&format);
    let written = written.filter(|(format, _)| !is_table(*format));
    written.chain(read_only.map(|(format, path)| (format, project_file(path)))).collect()
}

#[test]
fn two_files_in_a_row_give_the_elements_of_both_or_an_error() {
    let count = |tensors: Vec<Tensor<'_>>| tensors.iter().map(Tensor::len).sum::<usize>();
    for (format, file) in one_file_of_each() {
        let one = count(decode(format, &file).unwrap());
        if let Ok(both) = decode(format, file.repeat(2)) {
            assert_eq!(count(both), 2 * one, "{format}");
        }
    }
}

#[test]
fn stray_bytes_after_a_file_are_refused_or_named() {
    for (format, file) in one_file_of_each() {
        let usual = warnings_of(format, &file).unwrap();
        assert!(!usual.concat().contains("passed over"), "{format}: {usual:?}");
        // The last is a valid field of protobuf.
        for stray in [&[b'x'; 100][..], &[0; 5001], &[0; 5002], b"\xfa\x07\x09some text"] {
            let outcome = warnings_of(format, &[&file, stray].concat());
            assert!(outcome.map_or(true, |said| said != usual), "{format}: {:?}", &stray[..3]);
        }
    }
}

#[test]
fn a_key_that_comes_twice_is_refused() {
    let labelled = [named("w").with_metadata("ka", "1").unwrap().with_metadata("kb", "2").unwrap()];
    let with_one_key = |format| (format, replaced(&encode(format, &labelled), b"kb", b"ka"));
    let labelled =
        [Format::Onnx, Format::Safetensors, Format::Flatbuffer, Format::FlatbufferBundle];
    let npy = encode(Format::Npy, &[named("")]);
    let scalar = r#""name":"x","datatype":"INT8","shape":[],"data":[1]"#;
    let others = [
        (Format::Npy, replaced(&npy, b"}               ", b"'descr': '|i1' }")),
        (
            Format::Safetensors,
            replaced(&encode(Format::Safetensors, &[named("w1"), named("w2")]), b"w2", b"w1"),
        ),
        (Format::Kserve, format!(r#"{{"inputs":[{{{scalar}}}],"inputs":[]}}"#).into()),
        (Format::Kserve, format!(r#"{{"inputs":[{{{scalar},"data":[2]}}]}}"#).into()),
        (Format::Gguf, gguf(&["general.name", "general.name"], &[])),
    ];
    for (format, bytes) in labelled.map(with_one_key).into_iter().chain(others) {
        assert_refused(decode(format, bytes), ErrorKind::Malformed, "comes twice");
    }
}

/// A model with keys of one byte, and a scalar of i8 at each offset. It ends with the last.
fn gguf(keys: &[&str], offsets: &[u64]) -> Vec<u8> {
    let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let mut file = b"GGUF\x03\0\0\0".to_vec();
    file.extend([offsets.len(), keys.len()].into_iter().flat_map(|len| (len as u64).to_le_bytes()));
    file.extend(keys.iter().flat_map(|key| [text(key), vec![0; 5]].concat()));
    for offset in offsets {
        file.extend(
            [&text(&format!("w{offset}"))[..], &[0, 0, 0, 0, 24, 0, 0, 0], &offset.to_le_bytes()]
                .concat(),
        );
    }
    file.resize(
        file.len().next_multiple_of(32) + offsets.last().map_or(0, |last| *last as usize + 1),
        0,
    );
    file
}

#[test]
fn gguf_has_only_padding_between_its_tensors() {
    assert_eq!(decode(Format::Gguf, gguf(&[], &[0, 32])).unwrap().len(), 2);
    for offsets in [[0, 64], [32, 64]] {
        assert_refused(
            decode(Format::Gguf, gguf(&[], &offsets)),
            ErrorKind::Malformed,
            "no tensor",
        );
    }
}

fn safetensors(header: &str) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[7]].concat()
}

#[test]
fn an_unknown_key_of_a_tensor_is_refused_or_named() {
    let entry = r#""dtype":"U8","shape":[],"data_offsets":[0,1]"#;
    let scaled = safetensors(&format!(r#"{{"w":{{{entry},"scale":2}}}}"#));
    assert_refused(decode(Format::Safetensors, scaled), ErrorKind::Unsupported, "key \"scale\"");
    let piece = safetensors(&format!(
        r#"{{"__metadata__":{{"DCP_SHARDING_INFO":"{{}}"}},"w":{{{entry}}}}}"#
    ));
    assert_refused(decode(Format::Safetensors, piece), ErrorKind::Unsupported, "one rank's pieces");

    let request =
        br#"{"inputs":[{"name":"x","datatype":"INT8","shape":[],"data":[1],"unit":"m"}]}"#;
    assert!(warnings_of(Format::Kserve, request).unwrap()[0].ends_with("\"unit\""));
}

#[test]
fn a_table_from_a_later_schema_is_refused() {
    for format in [Format::Flatbuffer, Format::FlatbufferBundle] {
        let mut builder = ::flatbuffers::FlatBufferBuilder::new();
        let (shape, int) = (builder.create_vector::<u32>(&[]), builder.start_table());
        builder.push_slot_always(4, 8i32);
        let (int, tensor) = (builder.end_table(int), builder.start_table());
        builder.push_slot_always(4, 2u8);
        builder.push_slot_always(6, int);
        builder.push_slot_always(8, shape);
        // A slot that we lack, whose 8 bytes are also the second half of `data`.
        builder.push_slot_always(20, 0i64);
        builder.push_slot_always(12, 0i64);
        let tensor = builder.end_table(tensor);
        if format == Format::Flatbuffer {
            builder.finish_size_prefixed(tensor, None);
        } else {
            let (tensors, bundle) = (builder.create_vector(&[tensor]), builder.start_table());
            builder.push_slot_always(4, tensors);
            let bundle = builder.end_table(bundle);
            builder.finish(bundle, Some("TWBN"));
        }
        let mut bytes = builder.finished_data().to_vec();
        bytes.resize(bytes.len().next_multiple_of(64), 0);
        assert_refused(decode(format, bytes), ErrorKind::Unsupported, "unknown field");
    }
}

#[test]
fn a_line_break_after_binary_parts_never_shifts_them() {
    let json = br#"{"inputs":[{"name":"x","datatype":"UINT8","shape":[2],"parameters":{"binary_data_size":2}}]}"#;
    let read = |rest: &[u8]| decode(Format::Kserve, [json, rest].concat());
    let expected = [Tensor::from_vec(&[2], vec![32u8, 7]).unwrap()];
    assert_eq!(read(b" \x07").unwrap(), expected);
    assert_eq!(read(b"\n \x07").unwrap(), expected);
    assert_refused(read(b" \x07\n"), ErrorKind::Malformed, "nothing tells which");
}
