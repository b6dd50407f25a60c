//! Exact, rounding and saturating casts. tests/interop compares the narrow floats with ml_dtypes too.

use tensorwire::half::{bf16, f16};
use tensorwire::ndarray::{Array, arr0, array};
use tensorwire::*;

use crate::support::*;

fn scalar<T: Element>(value: T) -> Tensor<'static> {
    Tensor::try_from(arr0(value)).unwrap()
}

fn saturated<To: Element>(value: impl Element) -> To {
    scalar(value).cast_with(To::DTYPE, CastMode::Saturate).unwrap().item().unwrap()
}

#[test]
fn every_value_of_a_narrow_float_goes_to_f32_and_back() {
    for dtype in DType::ALL
        .iter()
        .filter(|dtype| dtype.name().starts_with("f8") || dtype.name().ends_with("f16"))
    {
        let width = dtype.width().unwrap();
        let bytes: Vec<u8> = (0..1u32 << (8 * width))
            .flat_map(|bits| bits.to_le_bytes().into_iter().take(width))
            .collect();
        let all = Tensor::from_element_bytes(*dtype, &[bytes.len() / width], &bytes).unwrap();
        let wide = all.cast(DType::F32).unwrap();
        let back = elements(&wide.cast(*dtype).unwrap());
        for ((value, before), after) in
            wide.view::<f32>().unwrap().iter().zip(elements(&all)).zip(back)
        {
            assert!(value.is_nan() || before == after, "{dtype} {before:?}");
            let by_half = match dtype {
                DType::F16 => f16::from_le_bytes([before[0], before[1]]).to_f32(),
                DType::BF16 => bf16::from_le_bytes([before[0], before[1]]).to_f32(),
                _ => continue,
            };
            assert!(value.to_bits() == by_half.to_bits() || (value.is_nan() && by_half.is_nan()));
        }
    }
}

#[test]
fn rounding_to_16_bits_agrees_with_half_within_the_range() {
    let values = Array::from_iter(
        (0..0x477f_0000u32).step_by(4096 * 3).flat_map(|bits| [bits, bits + 1]).map(f32::from_bits),
    );
    let tensor = Tensor::try_from(&values).unwrap();
    assert_eq!(
        tensor.cast_with(DType::F16, CastMode::Saturate).unwrap(),
        Tensor::try_from(values.mapv(f16::from_f32)).unwrap()
    );
    assert_eq!(
        tensor.cast_with(DType::BF16, CastMode::Saturate).unwrap(),
        Tensor::try_from(values.mapv(bf16::from_f32)).unwrap()
    );
}

#[test]
fn a_value_that_would_change_is_refused() {
    for (tensor, dtype, words) in [
        (scalar(-1i8), DType::U64, "u64 has no value -1"),
        (scalar(u64::MAX), DType::F64, "18446744073709551615"),
        (scalar(i64::MAX), DType::F32, "9223372036854775807"),
        (scalar(2f64.powi(63)), DType::I64, "9.223372036854776e18"),
        (scalar(f32::NAN), DType::I32, "NaN"),
        (scalar(f32::INFINITY), DType::F8E4M3Fn, "inf"),
        (scalar(-0.0f32), DType::F8E5M2Fnuz, "-0.0"),
        (scalar(0.1f64), DType::F32, "0.1"),
        (scalar(0u8), DType::F8E8M0, "value 0"),
        (scalar(2u8), DType::Bool, "bool has no value 2"),
    ] {
        assert_refused(tensor.cast(dtype), ErrorKind::WouldLoseData, words);
    }
    for dtype in [DType::Complex64, DType::String] {
        assert_refused(
            scalar(1u8).cast_with(dtype, CastMode::Saturate),
            ErrorKind::TypeMismatch,
            dtype.name(),
        );
    }
}

#[test]
fn the_first_changed_element_is_named_in_logical_order() {
    let tensor = Tensor::try_from(array![[0.0, 0.5], [0.25, 0.0]].reversed_axes()).unwrap();
    assert_eq!(
        tensor.cast(DType::I8).unwrap_err().to_string(),
        "i8 has no value 0.25 (at element [0, 1]); round it with CastMode::Round"
    );
    assert_eq!(
        counting(DType::U32, &[70, 1000]).cast(DType::U16).unwrap_err().cell(),
        Some(&[65, 536][..])
    );
}

#[test]
fn exact_casts_keep_what_they_can() {
    assert_eq!(scalar(-0.0f32).item_as::<u8>().unwrap(), 0);
    assert_eq!(scalar(i64::MIN).item_as::<f32>().unwrap(), -(2f32.powi(63)));
    assert_eq!(scalar(true).item_as::<f64>().unwrap(), 1.0);
    assert!(scalar(f64::NAN).item_as::<f16>().unwrap().is_nan());

    let tensor = counting(DType::U8, &[2]).with_name("x").with_dim_names(["n"]).unwrap();
    let wide = tensor.cast(DType::F64).unwrap();
    assert_same_with_labels(&[wide.cast(DType::U8).unwrap()], std::slice::from_ref(&tensor));
    assert_eq!(
        tensor.cast(DType::U8).unwrap().view::<u8>().unwrap().as_ptr(),
        tensor.view::<u8>().unwrap().as_ptr()
    );
}

#[test]
fn saturating_casts_round_once_and_saturate() {
    assert_eq!([2.5, 3.5, -1e9, f64::INFINITY].map(saturated::<i8>), [2, 4, -128, 127]);
    assert_eq!([-1, 300].map(saturated::<u8>), [0, 255]);
    assert_eq!([1e300, f64::INFINITY].map(saturated::<f32>), [f32::MAX, f32::INFINITY]);
    assert_eq!(saturated::<f16>(1e6f32), f16::MAX);
    assert_eq!(saturated::<F8E4M3Fn>(f32::NEG_INFINITY).to_bits(), 0xfe);
    assert_eq!([0.0, 3.0, 2.9].map(|value| saturated::<F8E8M0>(value).to_bits()), [0, 129, 128]);
    assert_eq!([0.0, -0.0, 0.1, -3.0].map(saturated::<bool>), [false, false, false, false]);
    // Just over a tie, by less than an f32 or an f64 can tell.
    assert_eq!(saturated::<f16>(1.0 + 2f64.powi(-11) + 2f64.powi(-40)).to_bits(), 0x3c01);
    assert_eq!(saturated::<bf16>((1u64 << 63) + (1 << 55) + 1).to_bits(), 0x5f01);
}
