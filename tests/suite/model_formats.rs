//! PyTorch, GGUF, TFLite and ExecuTorch: their own libraries' files, damage to those, and hostile pickles.

use std::sync::Arc;

use ndarray::array;
use proptest::prelude::*;
use tensorwire::store::Memory;
use tensorwire::*;

use crate::counted::Counted;
use crate::support::*;

const FILES: [(Format, &str); 7] = [
    (Format::Pytorch, "samples/checkpoint.pt"),
    (Format::Pytorch, "tests/fixtures/torch-legacy.pt"),
    (Format::Pytorch, "tests/fixtures/torch-unchecked.pt"),
    (Format::Gguf, "samples/model-q4.gguf"),
    (Format::Tflite, "tests/fixtures/litert.tflite"),
    (Format::Executorch, "tests/fixtures/executorch.ptd"),
    (Format::Pytorch, "tests/fixtures/torch-module.pt"),
];

fn load(path: &str, options: DecodeOptions) -> Result<Vec<Tensor<'static>>> {
    OpenOptions::new().decode(options).open_bytes(project_file(path))?.load()
}

fn names(tensors: &[Tensor<'_>]) -> String {
    Vec::from_iter(tensors.iter().filter_map(Tensor::name)).join(" ")
}

#[test]
fn the_libraries_own_files_have_their_values() -> Result<()> {
    let matrix = counting(DType::F32, &[2, 3]);
    for (_, path) in &FILES[1..3] {
        let tensors = load(path, DecodeOptions::new())?;
        assert_eq!(names(&tensors), "w of.0");
        assert_eq!(tensors, [matrix.clone(), array![[1f32, 4.], [2., 5.]].try_into()?]);
    }
    assert_eq!(load(FILES[5].1, DecodeOptions::new())?, std::slice::from_ref(&matrix));

    let plain = load(FILES[4].1, DecodeOptions::new())?;
    assert_eq!(names(&plain), "w q q.scale q.zero_point");
    assert_eq!(plain[1].metadata()["quantized_dimension"], "1");
    let dequantized = load(FILES[4].1, DecodeOptions::new().dequantize(true))?;
    assert_eq!(dequantized, [matrix, array![[0f32, 0., 0.], [3., 6., 12.]].try_into()?]);
    Ok(())
}

#[test]
fn a_quantized_tensor_is_listed_but_read_only_on_request() -> Result<()> {
    let refusal = load(FILES[3].1, DecodeOptions::new()).unwrap_err();
    assert_eq!(refusal.remedy(), Some(Remedy::Dequantize));
    let listing = OpenOptions::new().decode(DecodeOptions::new().list_quantized(true));
    let listed = listing.open_bytes(project_file(FILES[3].1))?.next().unwrap()?;
    let inspection = listed.inspect()?;
    assert_eq!((inspection.quantization(), inspection.byte_len()), (Some("Q4_0"), Some(36)));
    assert_refused(listed.load(), ErrorKind::Unsupported, "Q4_0 [2, 32]");

    let values = load(FILES[3].1, DecodeOptions::new().dequantize(true))?;
    let original = load("samples/model-f32.gguf", DecodeOptions::new())?;
    let errors = &values[0].view::<f32>()? - &original[0].view::<f32>()?;
    assert!(errors.iter().all(|error| error.abs() < 0.3));
    Ok(())
}

#[test]
fn damage_is_refused_or_leaves_sound_tensors() {
    let byte = prop_oneof![any::<u8>(), Just(0xff), Just(0)];
    let edits = prop::collection::vec((any::<prop::sample::Index>(), byte), 1..4);
    let options =
        DecodeOptions::new().dequantize(true).limits(Limits::new().expansion_bytes(1 << 16));
    for (format, path) in FILES {
        let good = project_file(path);
        let whole: Vec<_> = format.decode_all(&good, &options).map(Result::unwrap).collect();
        for len in 0..good.len() {
            // Only padding may be missing.
            let cut: Result<Vec<_>> = format.decode_all(&good[..len], &options).collect();
            assert!(cut.map_or(true, |tensors| tensors == whole), "{len} bytes of {path}");
        }
        let outcome = proptest::test_runner::TestRunner::new(seeded(1000)).run(&edits, |edits| {
            let mut bytes = good.clone();
            edits.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            for tensor in format.decode_all(&bytes, &options).flatten() {
                prop_assert_eq!(elements(&tensor).len(), tensor.len());
            }
            Ok(())
        });
        outcome.unwrap();
    }
}

const LEGACY_HEAD: &[u8; 19] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.N.";

/// A file of the form from before 1.6, whose object `rest` builds on a scalar that is in memo 0.
fn pickled(rest: &[u8]) -> Vec<u8> {
    let scalar = b"ctorch._utils\n_rebuild_tensor\n((U\x07storagectorch\nByteStorage\nU\x010NK\x01tQK\0))tRq\0";
    [LEGACY_HEAD, &scalar[..], rest, b".U\x010\x85.\x01\0\0\0\0\0\0\0\x2a"].concat()
}

#[test]
fn a_pickle_takes_no_more_than_its_limits() {
    let options = DecodeOptions::new().limits(Limits::new().header_bytes(1 << 20));
    let read = |rest: &[u8]| {
        Format::Pytorch.decode_all(pickled(rest), &options).collect::<Result<Vec<_>>>()
    };
    assert_eq!(read(b"").unwrap(), [Tensor::scalar(42u8).unwrap()]);
    // Each pair holds the last one twice.
    assert_eq!(names(&read(&b"2\x86".repeat(2)).unwrap()), "0.0 0.1 1.0 1.1");
    assert_refused(read(&b"2\x86".repeat(100)), ErrorKind::LimitExceeded, "over the limit");
    assert_refused(read(&b"\x85".repeat(5000)), ErrorKind::LimitExceeded, "levels deep");
    assert_refused(read(&b"]".repeat(100_000)), ErrorKind::LimitExceeded, "over the limit");
    // What multiplies without a tensor in it is never walked.
    assert_eq!(names(&read(&[b"N", &b"2\x86".repeat(100)[..], b"\x86"].concat()).unwrap()), "0");
    // Thirty lists, each of which holds the tensor and them all.
    let all = Vec::from_iter((0..=30).flat_map(|memo| [b'h', memo]));
    let lists = (1..=30).flat_map(|memo| [b']', b'q', memo]);
    let filled = (1..=30).flat_map(|memo| [&[b'h', memo, b'('], &all[..], b"e"].concat());
    assert_eq!(read(&Vec::from_iter(lists.chain(filled))).unwrap().len(), 30);
}

#[test]
fn a_tensor_is_listed_under_a_name_of_its_own_or_refused() {
    let read = |rest: &[u8]| decode(Format::Pytorch, pickled(rest));
    // A float, bytes, and a tuple of a bool and None.
    let keyed = read(b"0}(G\x3f\xe0\0\0\0\0\0\0h\0C\x01bh\0\x88N\x86h\0u").unwrap();
    assert_eq!(names(&keyed), "0.5 b True.None");
    assert_refused(read(b"0}(K\x01h\0U\x011h\0u"), ErrorKind::Unsupported, "the same name");
    assert_refused(read(b"0}C\x01\xffh\0s"), ErrorKind::Unsupported, "no spelling");
    assert_refused(read(b"0N"), ErrorKind::Unsupported, "no path leads to");
    // A key that doubles a hundred times over.
    let doubling = [b"0}N", &b"2\x86".repeat(100)[..], b"h\0s"].concat();
    assert_refused(read(&doubling), ErrorKind::Unsupported, "no spelling");
}

#[test]
fn a_module_and_numpy_s_arrays_have_their_names_and_values() -> Result<()> {
    let mut file = OpenOptions::new().open_bytes(project_file(FILES[6].1))?;
    let tensors = file.load()?;
    assert_eq!(names(&tensors), "model.weight 2 0");
    assert_eq!(tensors[1], counting(DType::F32, &[2, 3]));
    assert_eq!(tensors[2], Tensor::try_from(array![-1i16, 200])?);
    assert_eq!(file.warnings().kinds(), [WarningKind::TensorLeftOut, WarningKind::ValueLeftOut]);
    Ok(())
}

#[test]
fn a_listing_reads_only_headers_and_a_tensor_only_its_own_bytes() -> Result<()> {
    let tensor = |index| counting(DType::I32, &[1 << 16]).with_name(format!("w{index}"));
    for format in [Format::Pytorch, Format::Executorch] {
        let file = encode(format, &Vec::from_iter((0..30).map(tensor)));
        let blob = Counted::local(file);
        let tensors = OpenOptions::new().open_blob(blob.clone())?.collect::<Result<Vec<_>>>()?;
        let headers = blob.bytes_read();
        assert!(headers < 64 << 10, "{format}");
        assert_eq!(tensors[7].load()?, tensor(7));
        assert!(blob.bytes_read() - headers < (1 << 18) + 100, "{format}");
    }
    Ok(())
}

#[test]
fn the_columns_of_one_storage_cost_a_few_readings_of_it() -> Result<()> {
    const ROWS: usize = 100;
    for columns in [1200usize, 6000] {
        let int = |int: usize| [&b"J"[..], &(int as u32).to_le_bytes()].concat();
        let storage =
            [b"(U\x07storagectorch\nByteStorage\nU\x010N", &int(ROWS * columns)[..], b"tQ"];
        let column = |at| {
            let place = [int(at), int(ROWS), vec![0x85], int(columns), vec![0x85]].concat();
            [b"ctorch._utils\n_rebuild_tensor\n(", &storage.concat()[..], &place, b"tR"].concat()
        };
        let elements = Vec::from_iter((0..ROWS * columns).map(|at| (at % 251) as u8));
        let file = [
            &LEGACY_HEAD[..],
            b"(",
            &Vec::from_iter((0..300).flat_map(column)),
            b"l.U\x010\x85.",
            &(elements.len() as u64).to_le_bytes(),
            &elements,
        ];
        let blob = Counted::local(file.concat());
        let tensors = OpenOptions::new().open_blob(blob.clone())?.load()?;
        assert_eq!(tensors.len(), 300);
        for (at, tensor) in tensors.iter().enumerate() {
            assert!(tensor.to_vec::<u8>()?.iter().eq(elements[at..].iter().step_by(columns)));
        }
        assert!(blob.bytes_read() < 12 * elements.len() as u64);
        assert!(blob.reads() < 15 * ROWS as u64);
    }
    Ok(())
}

#[test]
fn a_folder_stands_for_its_model_and_not_for_what_a_trainer_leaves() -> Result<()> {
    let store = Arc::new(Memory::new());
    for (path, format) in [
        ("m/optimizer.pt", Format::Pytorch),
        ("m/pytorch_model.bin", Format::Pytorch),
        ("m/model.safetensors", Format::Safetensors),
    ] {
        let tensor = Tensor::scalar(1u8)?.with_name(path);
        SaveOptions::new().store(store.clone()).format(format).save(path, &[tensor])?;
        assert_eq!(names(&OpenOptions::new().store(store.clone()).open("m")?.load()?), path);
    }
    Ok(())
}
