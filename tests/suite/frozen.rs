//! What a release wrote must open in every later one. The files under tests/frozen/ are never
//! regenerated: a new stored form gets new files, and the cases here stay as they are.

use std::collections::BTreeSet;

use tensorwire::*;

use crate::support::*;

const FAMILIES: [(&str, &[&str]); 8] = [
    ("numbers", &["f32", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]),
    ("bool", &["bool"]),
    ("narrow-floats", &["f16", "bf16", "f8e4m3fn", "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz", "f8e8m0"]),
    ("complex", &["complex64", "complex128"]),
    ("string", &["string"]),
    ("binary", &["binary"]),
    ("media", &["image", "audio", "video"]),
    ("under-a-byte", &["int4", "uint4", "int2", "uint2", "f4e2m1"]),
];

/// The tensors of `CASE.EXTENSION`, and of `CASE.VARIANT.EXTENSION`.
fn expected(case: &str, format: Format) -> Vec<Tensor<'static>> {
    let labelled = |shape: &[usize], name: &str, unit: &str| {
        let tensor =
            counting(DType::I16, shape).with_name(name).with_metadata("unit", unit).unwrap();
        tensor.with_dim_names(["first", ""].into_iter().take(shape.len())).unwrap()
    };
    let mut tensors = match case {
        "labelled" => vec![labelled(&[2, 3], "x", "m")],
        "column-major" => {
            vec![Tensor::try_from(ndarray::array![[1u8, 2, 3], [4, 5, 6]].reversed_axes()).unwrap()]
        }
        "checkpoint" => vec![
            labelled(&[], "", "m"),
            labelled(&[2, 0], "x", "m"),
            labelled(&[3], "x", "m").cast(DType::F64).unwrap(),
        ],
        "frames" => vec![labelled(&[2, 3], "", "m"), labelled(&[2, 3], "", "m")],
        "ragged-frames" => vec![labelled(&[2, 3], "x", "m"), labelled(&[1, 2], "x", "km")],
        "rows" => vec![labelled(&[2, 3], "x", "m"), labelled(&[2, 3], "y", "km")],
        "shards" => vec![labelled(&[2, 3], "x", "m"), labelled(&[3], "y", "m")],
        "matrix" => {
            let dtype =
                [DType::F32, DType::I32, DType::U8].into_iter().find(|dtype| holds(format, *dtype));
            vec![counting(dtype.unwrap(), &[5, 3])]
        }
        "f4-pair" => vec![Tensor::from_element_bytes(DType::F4E2M1, &[2], vec![1, 15]).unwrap()],
        "unsafe-name" => vec![counting(DType::I16, &[2]).with_name("../x")],
        "prefixed" => vec![sample(DType::Image)],
        dtype if dtype.starts_with("dtype-") => {
            vec![sample(dtype["dtype-".len()..].parse().unwrap())]
        }
        family => {
            let names = FAMILIES.iter().find(|(name, _)| *name == family).unwrap().1;
            names
                .iter()
                .map(|name| name.parse().unwrap())
                .filter(|dtype| holds(format, *dtype))
                .map(sample)
                .collect()
        }
    };
    if matches!(format, Format::Npy | Format::Onnx) {
        tensors.truncate(1);
    } else if case != "unsafe-name"
        && matches!(format, Format::Npz | Format::Kserve | Format::Pytorch | Format::Executorch)
    {
        tensors = tensors
            .into_iter()
            .map(|tensor| tensor.clone().with_name(tensor.dtype().name()))
            .collect();
    }
    tensors
}

#[test]
fn every_frozen_file_reads_to_the_same_tensors() {
    let mut formats = BTreeSet::new();
    let files =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/frozen/0.1")).unwrap();
    let files: Vec<String> =
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    for file in &files {
        let (case, extension) = file.split_once('.').unwrap();
        let format = Format::from_extension(extension).unwrap();
        let tensors = decode(format, project_file(&format!("tests/frozen/0.1/{file}")));
        assert_same_with_labels(&tensors.expect(file), &expected(case, format));
        formats.insert(format.name());
    }
    assert_eq!((files.len(), formats.len()), (66, 8));
}

/// Checks the files of a release, and gives each format with each dtype that they have.
fn formats_and_dtypes(release: &str) -> BTreeSet<(&'static str, &'static str)> {
    let folder =
        std::fs::read_dir(format!("{}/tests/frozen/{release}", env!("CARGO_MANIFEST_DIR")))
            .unwrap();
    let mut pairs = BTreeSet::new();
    for path in folder.map(|file| file.unwrap().path()) {
        let name = path.file_name().unwrap().to_str().unwrap();
        // A folder of shards is named like a file.
        let ((case, _), (_, extension)) =
            (name.split_once('.').unwrap(), name.rsplit_once('.').unwrap());
        let format = Format::from_extension(extension).unwrap_or(Format::Kserve);
        let (expected, mut options) = (expected(case, format), DecodeOptions::new());
        if format == Format::Raw {
            let shape: Vec<_> = expected[0].shape().iter().map(|len| *len as isize).collect();
            options = options.input_dtype(expected[0].dtype()).input_shape(&shape);
        }
        let tensors = OpenOptions::new()
            .format(format)
            .decode(options)
            .open(&path)
            .expect(name)
            .load()
            .expect(name);
        assert_same_with_labels(&tensors, &expected);
        pairs.extend(tensors.iter().map(|tensor| (format.name(), tensor.dtype().name())));
    }
    pairs
}

#[test]
fn the_files_of_0_2_have_every_written_format_and_dtype() {
    // Each of its 13 written formats, with each of its 30 dtypes that the format holds.
    assert_eq!(formats_and_dtypes("0.2").len(), 320);
}

#[test]
fn the_files_of_0_3_have_every_written_format_and_dtype() {
    // Each of its 20 written formats, with each of its 30 dtypes that the format holds.
    assert_eq!(formats_and_dtypes("0.3").len(), 408);
}

/// These are the forms that 0.4 added. Beside each lie the tensors that it was made from, as JSON.
#[test]
fn the_files_of_0_4_read_as_what_they_were_made_from() {
    let folder = format!("{}/tests/frozen/0.4", env!("CARGO_MANIFEST_DIR"));
    let files = std::fs::read_dir(&folder).unwrap().map(|file| file.unwrap().file_name());
    let names = Vec::from_iter(
        files.filter_map(|file| Some(file.to_str()?.strip_suffix(".expected")?.to_owned())),
    );
    assert_eq!(names.len(), 13);
    for name in names {
        let options = match name.as_str() {
            "log.bin" => {
                let schema = project_file("tests/frozen/0.4/log.fbs");
                let schema = bridge::flatbuffer_message::Schema::from_bytes(&schema).unwrap();
                DecodeOptions::new().schema(&schema).size_prefixed(true)
            }
            "nulls.parquet" => DecodeOptions::new().fill_null(-1),
            _ => DecodeOptions::new(),
        };
        let file = OpenOptions::new().decode(options).open(format!("{folder}/{name}"));
        let mut json = Vec::new();
        let mut writer = SaveOptions::new().format(Format::Json).create_in(&mut json).unwrap();
        writer.convert(file.expect(&name), &Changes::new()).expect(&name);
        writer.finish().expect(&name);
        let expected = project_file(&format!("tests/frozen/0.4/{name}.expected"));
        assert_eq!(str::from_utf8(&json), str::from_utf8(&expected), "{name}");
    }
}
