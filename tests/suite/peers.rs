//! Files that real peers wrote, by scripts/make_fixtures.py.

use tensorwire::ndarray::{arr0, array};
use tensorwire::*;

use crate::support::*;

#[track_caller]
fn check(path: &str, expected: &[Tensor<'_>]) {
    let bytes = project_file(path);
    let format = Format::from_extension(path.rsplit('.').next().unwrap()).unwrap();
    assert!(
        Format::from_signature(&bytes[..128.min(bytes.len())]).is_none_or(|shown| shown == format)
    );
    assert_same_with_labels(&decode(format, bytes).unwrap(), expected);
}

fn column_major() -> Tensor<'static> {
    Tensor::try_from(array![[0f32, 2.0, 4.0], [1.0, 3.0, 5.0]]).unwrap()
}

#[test]
fn pyarrow() {
    let matrix = counting(DType::F32, &[2, 3]);
    check(
        "tests/fixtures/pyarrow-named.tensor",
        &[matrix.clone().with_dim_names(["row", "column"]).unwrap()],
    );
    check("tests/fixtures/pyarrow-column-major.tensor", &[matrix]);
    let scalar = Tensor::try_from(arr0(2.5)).unwrap();
    let several = [
        counting(DType::U8, &[3]),
        scalar,
        counting(DType::I64, &[0, 2]),
        counting(DType::F16, &[2]),
    ];
    check("tests/fixtures/pyarrow-several.tensor", &several);
    for compressed in ["tests/fixtures/pyarrow-zstd.arrows", "tests/fixtures/pyarrow-lz4.feather"] {
        check(compressed, &[counting(DType::F32, &[2, 2, 3]).with_name("x")]);
    }
}

#[test]
fn embeddings_from_pyarrow_and_polars() {
    let embeddings =
        counting(DType::F32, &[3, 4]).to_array::<f32>().unwrap().mapv(|element| element / 4.0);
    let table = [
        Tensor::try_from(array![7i64, 8, 9]).unwrap().with_name("id"),
        Tensor::from_strings(&["short", "a text too long to lie in its view", "größer"])
            .unwrap()
            .with_name("text"),
        Tensor::try_from(embeddings).unwrap().with_name("embedding"),
    ];
    check("samples/embeddings.arrow", &table);
    check("tests/fixtures/polars-embeddings.arrows", &table);
}

#[test]
fn arrow_js() {
    check(
        "tests/fixtures/js-named.fb",
        &[column_major().with_dim_names(["row", "column"]).unwrap()],
    );
    let rows =
        counting(DType::F32, &[2, 2, 3]).with_name("x").with_dim_names(["", "row", "column"]);
    check("tests/fixtures/js-table.arrows", &[rows.unwrap()]);
}

#[test]
fn the_python_client_of_decthings() {
    let image =
        Tensor::from_media(DType::Image, &[Media::new("png", b"\x89PNG").unwrap()]).unwrap();
    let strings = Tensor::from_strings(&["", "größer"]).unwrap();
    for (name, tensor) in
        [("f32", counting(DType::F32, &[2, 300])), ("string", strings), ("image", image)]
    {
        let (path, tensors) = (format!("tests/fixtures/python-{name}.compact"), [tensor]);
        check(&path, &tensors);
        assert_eq!(encode(Format::Compact, &tensors), project_file(&path));
    }
}

#[test]
fn numpy() {
    check("samples/image.npy", &[counting(DType::U8, &[1, 3, 2, 2])]);
    check("tests/fixtures/numpy-big-endian.npy", &[counting(DType::I32, &[2, 3])]);
    check(
        "tests/fixtures/numpy-unicode.npy",
        &[Tensor::from_strings(&array![["", "größer"], ["a\0b", "😀"]]).unwrap()],
    );
}

#[test]
fn onnx() {
    for (name, tensor) in [
        ("raw", counting(DType::BF16, &[2, 3])),
        ("typed", Tensor::try_from(array![-128i8, 0, 127]).unwrap()),
        ("floats", counting(DType::F32, &[2, 3])),
        ("string", Tensor::from_strings(&["", "größer"]).unwrap()),
    ] {
        check(&format!("tests/fixtures/onnx-{name}.pb"), &[tensor.with_name("w")]);
    }
}

#[test]
fn safetensors() {
    let weight = |name, dtype, shape| {
        counting(dtype, shape).with_name(name).with_metadata("format", "np").unwrap()
    };
    check(
        "samples/model.safetensors",
        &[weight("bias", DType::F32, &[2]), weight("weight", DType::F16, &[2, 3])],
    );
}
