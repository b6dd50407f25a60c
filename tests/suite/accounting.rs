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
        ("a.mat", b"MATLAB 7.3 MAT-file, Platform: GLNXA64", "HDF5", "h5py"),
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
    let saved = SaveOptions::new().store(Arc::new(Memory::new())).save("a.h5", &[named("a")]);
    assert_refused(saved, ErrorKind::InvalidArgument, "HDF5 file, and that format is not written");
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
