//! The bytes of every dtype in every format. Review changes with `cargo insta review`.

use tensorwire::*;

use crate::hex::annotated;
use crate::support::*;

#[test]
fn every_dtype_in_every_format() {
    for format in Format::ALL {
        let section = |dtype: &DType| match format.encode(&sample(*dtype)) {
            Ok(frame) => format!("== {dtype}\n{}", annotated(*format, &frame.to_vec().unwrap())),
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
        format!(
            "== {format} {:?}\n{}",
            frame.notices(),
            annotated(*format, &frame.to_vec().unwrap())
        )
    };
    insta::assert_snapshot!(
        "labelled",
        Format::ALL.iter().map(section).collect::<Vec<_>>().join("\n")
    );
}
