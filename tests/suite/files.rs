//! Opening, saving and converting in the library.

use std::fs;
use std::io::Read;

use tempfile::TempDir;
use tensorwire::*;

use crate::support::*;

fn weights() -> Vec<Tensor<'static>> {
    ["layer.0.weight", "layer.0.bias", "head.weight"]
        .iter()
        .zip([6, 2, 4])
        .map(|(name, len)| counting(DType::F32, &[len]).with_name(name))
        .collect()
}

fn names(file: TensorFile<'_>) -> Result<Vec<String>> {
    file.map(|tensor| Ok(tensor?.name().unwrap_or_default().to_owned())).collect()
}

#[test]
fn every_format_is_saved_tensor_by_tensor_and_opened_in_every_way() {
    let folder = TempDir::new().unwrap();
    // Large enough to be read from its file, and not at once.
    let tensor = counting(DType::F32, &[700, 500]).transpose(&[1, 0]).unwrap();
    for format in writable().filter(|format| !format.extensions().is_empty()) {
        let path = folder.path().join(format!("a.{}", format.extensions()[0]));
        let mut writer = SaveOptions::new().sync(true).create(&path).unwrap();
        writer.write(&tensor).unwrap();
        assert!(!path.exists());
        writer.finish().unwrap();
        let (bytes, stated) = (fs::read(&path).unwrap(), OpenOptions::new().format(*format));
        #[allow(unsafe_code)]
        // SAFETY: the file is this test's own, and stays as it is.
        let mapping = unsafe { OpenOptions::new().map(true) };
        for file in [
            open(&path),
            mapping.open(&path),
            stated.open_bytes(bytes.clone()),
            stated.open_reader(std::io::Cursor::new(bytes)),
        ] {
            let mut file = file.unwrap();
            let lazy = file.next().unwrap().unwrap();
            assert_eq!((file.format(), lazy.shape(), file.count()), (*format, tensor.shape(), 0));
            assert_eq!(lazy.digest().unwrap(), tensor.digest().unwrap(), "{format}");
            assert_eq!(
                lazy.index(0, -1).unwrap().flip(0).unwrap().load().unwrap(),
                tensor.index(0, -1).unwrap().flip(0).unwrap()
            );
            assert_eq!(lazy.load().unwrap(), tensor, "{format}");
        }
    }
}

#[test]
fn unstacking_across_a_file_reads_it_once() {
    let folder = TempDir::new().unwrap();
    let (path, elements) = (folder.path().join("a.npy"), counting(DType::U32, &[1100, 1000]));
    let bools = elements.view::<u32>().unwrap().mapv(|element| element % 7 == 0);
    for tensor in [Tensor::try_from(bools).unwrap(), elements] {
        fs::write(&path, encode(Format::Npy, std::slice::from_ref(&tensor))).unwrap();
        let columns = open(&path).unwrap().next().unwrap().unwrap().unstack(1).unwrap();
        // A second reading would find nothing.
        fs::write(&path, []).unwrap();
        for (at, column) in columns.enumerate().step_by(111) {
            assert_eq!(column.unwrap().load().unwrap(), tensor.index(1, at as isize).unwrap());
        }
    }
}

#[test]
fn a_dropped_failed_or_cancelled_save_leaves_the_old_file_and_no_other() {
    let folder = TempDir::new().unwrap();
    let (path, cancellation) = (folder.path().join("a.safetensors"), Cancellation::new());
    fs::write(&path, "old").unwrap();
    let create = || SaveOptions::new().cancellation(&cancellation).create(&path).unwrap();
    drop(create());
    let mut failing = create();
    failing.write_lazy(counting(DType::F32, &[300]).lazy().cast(DType::U8).unwrap()).unwrap();
    assert_refused(failing.finish(), ErrorKind::WouldLoseData, "no value 256.0");
    let cancelled = create();
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    cancellation.cancel();
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    assert_refused(cancelled.finish(), ErrorKind::Cancelled, "cancelled");
    assert_eq!(
        (fs::read(&path).unwrap(), folder.path().read_dir().unwrap().count()),
        (b"old".into(), 1)
    );
}

#[cfg(unix)]
#[test]
fn a_dangling_link_is_written_through() {
    let folder = TempDir::new().unwrap();
    std::os::unix::fs::symlink("real.npy", folder.path().join("link.npy")).unwrap();
    save(folder.path().join("link.npy"), &[sample(DType::U8)]).unwrap();
    assert_eq!(load(folder.path().join("real.npy")).unwrap(), [sample(DType::U8)]);
}

#[test]
fn selection_is_the_same_in_every_format_with_names() {
    for format in [
        Format::ArrowTensor,
        Format::ArrowFile,
        Format::Safetensors,
        Format::FlatbufferBundle,
        Format::Json,
        Format::Parquet,
        Format::Npz,
    ] {
        let bytes = encode(format, &weights());
        let select = |decode| {
            names(OpenOptions::new().format(format).decode(decode).open_bytes(&bytes).unwrap())
        };
        assert_eq!(
            select(DecodeOptions::new().select(["head.weight", "0"])).unwrap(),
            ["head.weight", "layer.0.weight"]
        );
        assert_eq!(
            select(DecodeOptions::new().matching(["*weight"]).excluding(["head*"])).unwrap(),
            ["layer.0.weight"]
        );
        assert_refused(
            select(DecodeOptions::new().matching(["*.gamma"])),
            ErrorKind::InvalidArgument,
            "matches",
        );
        assert_refused(
            select(DecodeOptions::new().select(["head.wieght"])),
            ErrorKind::InvalidArgument,
            "did you mean \"head.weight\"",
        );
        let small = DecodeOptions::new()
            .select(["layer.0.bias"])
            .limits(Limits::new().tensor_bytes(8).tensors(1));
        assert_eq!(select(small).unwrap(), ["layer.0.bias"], "{format}");
    }
}

#[test]
fn a_pipe_is_refused_at_its_header() {
    let limited = DecodeOptions::new().limits(Limits::new().tensor_bytes(1000));
    for format in [
        Format::Compact,
        Format::ArrowTensor,
        Format::ArrowStream,
        Format::Npy,
        Format::Onnx,
        Format::Safetensors,
    ] {
        let bytes = encode(format, &[Tensor::zeros(DType::U8, &[4 << 20]).unwrap()]);
        let mut pipe = bytes.as_slice();
        let loaded = OpenOptions::new()
            .format(format)
            .decode(limited.clone())
            .open_reader(pipe.by_ref())
            .and_then(|mut file| file.load());
        assert_eq!(loaded.unwrap_err().remedy(), Some(Remedy::RaiseTensorBytes));
        assert!(pipe.len() > 3 << 20, "{format}");
    }
}

#[test]
fn a_files_metadata_stays_the_files() {
    let checkpoint = Format::Safetensors
        .encode_all(&weights(), &EncodeOptions::new().metadata("format", "pt"))
        .unwrap()
        .to_vec()
        .unwrap();
    for (format, is_the_files) in [
        (Format::ArrowFile, true),
        (Format::Parquet, true),
        (Format::FlatbufferBundle, true),
        (Format::Json, false),
    ] {
        let mut bytes = Vec::new();
        let mut writer =
            TensorWriter::new(&mut bytes, format, &EncodeOptions::new().metadata("step", "7"))
                .unwrap();
        writer
            .convert(OpenOptions::new().open_bytes(&checkpoint).unwrap(), &Changes::new())
            .unwrap();
        assert!(writer.finish().unwrap().iter().all(|own| own.kind() == WarningKind::OneRow));
        let mut file = OpenOptions::new().format(format).open_bytes(&bytes).unwrap();
        let counts = (file.metadata().len(), file.load().unwrap()[2].metadata().len());
        assert_eq!(counts, if is_the_files { (2, 0) } else { (0, 2) }, "{format}");
    }
}

#[test]
fn a_repeated_name_is_settled_as_asked() {
    let tensors =
        [counting(DType::U8, &[1]).with_name("w"), counting(DType::U8, &[2]).with_name("w")];
    for format in [Format::Safetensors, Format::Npz] {
        assert_eq!(
            format.encode_all(&tensors, &EncodeOptions::new()).unwrap().warnings()[0].subjects(),
            ["w"]
        );
        let with = |choice| {
            format
                .encode_all(&tensors, &EncodeOptions::new().on_duplicate(choice))
                .and_then(|frame| decode(format, frame.to_vec()?))
        };
        assert_eq!(
            [with(OnDuplicate::First).unwrap(), with(OnDuplicate::Last).unwrap()],
            [&tensors[..1], &tensors[1..]]
        );
        assert_eq!(with(OnDuplicate::Rename).unwrap(), tensors);
        assert_refused(with(OnDuplicate::Error), ErrorKind::WouldLoseData, "called \"w\" too");
    }
}

#[test]
fn a_folder_is_its_files_in_natural_order() {
    let folder = TempDir::new().unwrap();
    for part in [10u8, 2, 1] {
        save(
            folder.path().join(format!("part-{part}.parquet")),
            &[Tensor::from_vec(&[1], vec![part]).unwrap().with_name("x")],
        )
        .unwrap();
    }
    ["_SUCCESS.parquet", ".part-1.parquet", "config.json", "notes.txt"]
        .iter()
        .for_each(|name| fs::write(folder.path().join(name), "x").unwrap());
    let joined = Changes::new()
        .join(Join::Concat)
        .apply(OpenOptions::new().open_all([folder.path()]).unwrap().tensors())
        .unwrap();
    assert_eq!(joined[0].load().unwrap().to_vec::<u8>().unwrap(), [1, 2, 10]);
    save(folder.path().join("all.npy"), &[sample(DType::U8)]).unwrap();
    assert_refused(
        load(folder.path()),
        ErrorKind::InvalidArgument,
        "npy (\"all.npy\") and parquet",
    );
    let beside_output = OpenOptions::new().except(folder.path().join("all.npy"));
    assert_eq!(beside_output.open(folder.path()).unwrap().load().unwrap()[0].shape(), [3]);
}

#[test]
fn a_file_is_told_by_its_content_and_another_kind_is_named() {
    for format in [Format::Safetensors, Format::Parquet, Format::Npz, Format::FlatbufferBundle] {
        let bytes = encode(format, &weights());
        assert_eq!(OpenOptions::new().open_bytes(&bytes).unwrap().format(), format);
        let misnamed = OpenOptions::new()
            .format(Format::Npy)
            .open_bytes(&bytes)
            .and_then(|mut file| file.load());
        assert_refused(misnamed, ErrorKind::Malformed, &format!("looks like {format}"));
    }
    for (start, kind) in [
        (&b"version https://git-lfs.github.com/spec/v1\n"[..], "Git LFS"),
        (b"CDF\x01\xff\xff\xff\xff\xff\xff\xff\xff", "xarray"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x01\x02", "gzip"),
    ] {
        for format in Format::ALL.iter().filter(|format| {
            ![Format::Zarr, Format::Raw, Format::FlatbufferMessage].contains(format)
        }) {
            let error = OpenOptions::new()
                .format(*format)
                .open_bytes(start)
                .and_then(|mut file| file.load())
                .unwrap_err();
            assert!(
                error.to_string().contains(kind) && error.remedy().is_none(),
                "{format}: {error}"
            );
        }
    }
}

#[test]
fn an_error_has_its_source_and_becomes_an_io_error() {
    let error = open("no such file.npy").unwrap_err();
    assert!(std::error::Error::source(&error).is_some());
    assert_eq!(std::io::Error::from(error).kind(), std::io::ErrorKind::NotFound);
}
