//! The bytes of every dtype in every format. Review changes with `cargo insta review`.

use tensorwire::*;

use crate::hex::annotated;
use crate::support::*;

/// The bytes of the others are mostly their containers'.
fn shown_formats() -> impl Iterator<Item = &'static Format> {
    writable().filter(|format| ![Format::Parquet, Format::Npz, Format::Pytorch].contains(format))
}

fn shown(format: Format, frame: &Frame<'_>) -> String {
    match format {
        Format::Json => String::from_utf8(frame.to_vec().unwrap()).unwrap(),
        Format::FlatbufferBundle => frame.snapshot().unwrap(),
        _ => annotated(format, &frame.to_vec().unwrap()),
    }
}

#[test]
fn tensors_have_a_short_snapshot_that_is_the_same_for_any_layout() {
    let large = counting(DType::F32, &[40, 30, 20])
        .with_dim_names(["N", "", "W"])
        .unwrap()
        .with_metadata("unit", "m")
        .unwrap();
    let turned = large.transpose(&[2, 1, 0]).unwrap().contiguous().unwrap();
    let relaid = turned.transpose(&[2, 1, 0]).unwrap();
    assert!(relaid.memory_order() != large.memory_order() && relaid.snapshot() == large.snapshot());
    let all = [
        large,
        counting(DType::U8, &[]),
        counting(DType::U8, &[0, 3]),
        sample(DType::String),
        sample(DType::Image),
    ];
    insta::assert_snapshot!(all.map(|tensor| tensor.snapshot()).join("\n"));
}

#[test]
fn every_dtype_in_every_format() {
    for format in shown_formats() {
        let section = |dtype: &DType| match format.encode(&sample(*dtype)) {
            Ok(frame) => format!("== {dtype}\n{}", shown(*format, &frame)),
            Err(error) => format!("== {dtype}\nrefused: {error}\n"),
        };
        insta::assert_snapshot!(
            format.name(),
            DType::ALL.iter().map(section).collect::<Vec<_>>().join("\n")
        );
    }
}

#[test]
fn a_column_major_tensor_with_names_and_metadata() {
    let array = ndarray::array![[1u8, 2, 3], [4, 5, 6]];
    let tensor =
        Tensor::try_from(array.t()).unwrap().with_name("x").with_metadata("unit", "m").unwrap();
    let section = |format: &Format| {
        let named = tensor.clone().with_dim_names(["W", ""]).unwrap();
        let frame = format.encode(&named).or_else(|_| format.encode(&tensor)).unwrap();
        format!("== {format} {:?}\n{}", frame.warnings().kinds(), shown(*format, &frame))
    };
    insta::assert_snapshot!(
        "labelled",
        shown_formats().map(section).collect::<Vec<_>>().join("\n")
    );
}
