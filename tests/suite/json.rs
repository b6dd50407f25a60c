//! JSON as programs write it and as people type it.

use tensorwire::bridge::json;
use tensorwire::*;

use crate::support::*;

#[test]
fn every_value_of_the_narrow_dtypes_comes_back() {
    for dtype in DType::ALL.iter().filter(|dtype| dtype.width().is_some_and(|width| width <= 2)) {
        let bytes: Vec<u8> = (0..=u16::MAX)
            .take(1 << (8 * dtype.width().unwrap()))
            .flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.width().unwrap()))
            .collect();
        let tensor =
            Tensor::from_element_bytes(*dtype, &[bytes.len() / dtype.width().unwrap()], bytes)
                .unwrap();
        assert_eq!(json::decode(json::encode(&tensor).unwrap().to_vec().unwrap()).unwrap(), tensor);
    }
}

#[test]
fn other_spellings_read_the_same() {
    let expected = counting(DType::F64, &[2, 2]);
    for text in [
        "\u{feff}{\r\n\t\"data\": [[0, 1], [2, 3]],\r\n \"dtype\": \"float64\"\r\n}\r\n",
        r#"[{"shape": [2, 2], "data": [0.0, 1e0, 20E-1, 3], "name": null}]"#,
        r#"{"shape": [2.0, 2.0], "data": [0.0, 1.0, 2.0, 3.0]}"#,
        " [[0, 1.0],\n  [2, 3]]",
    ] {
        assert_eq!(json::decode(text.as_bytes()).unwrap(), expected, "{text}");
    }
    let dtypes = ["[1]", "[true]", r#"["NaN"]"#, r#"["NaN", 1]"#, "[NaN, -Infinity]"]
        .map(|text| json::decode(text.as_bytes()).unwrap().dtype());
    assert_eq!(dtypes, [DType::I64, DType::Bool, DType::String, DType::F64, DType::F64]);
    assert_eq!(
        decode(Format::Json, br#"[{"data": 1}, {"data": 2}] [3] {"data": 4}"#).unwrap().len(),
        4
    );
}

#[test]
fn an_empty_text_has_no_tensors_and_says_so() {
    for text in ["", "\u{feff}\r\n"] {
        let mut tensors = Format::Json.decode_all(text.as_bytes(), &DecodeOptions::new());
        assert!(tensors.next().is_none());
        assert_eq!(tensors.warnings().kinds(), [WarningKind::InputEmpty]);
    }
}

#[test]
fn a_decimal_rounds_once() {
    let read = |dtype: &str, number: &str| {
        json::decode(format!(r#"{{"dtype": "{dtype}", "data": {number}}}"#).into_bytes())?
            .item_as::<f64>()
    };
    // Each is an f64's width from a tie, on which the nearest f64 lies.
    assert_eq!(read("f32", "16777217.00000000001").unwrap(), 16777218.0);
    assert_eq!(read("f32", "7.0064923216240853547e-46").unwrap(), f64::from(f32::from_bits(1)));
    assert_eq!(read("f16", "2050.99999999999999999").unwrap(), 2050.0);
    assert_eq!(read("f16", "2051.0").unwrap(), 2052.0);
    assert_eq!(read("f16", "65519.99999999999999").unwrap(), 65504.0);
    assert_eq!(read("f32", "0.10000000149011612").unwrap(), f64::from(0.1f32));
    assert_eq!(read("u8", "2.50e2").unwrap(), 250.0);
    assert!(
        read("u8", "1.0000000000000000001").is_err()
            && read("f16", "65520").is_err()
            && read("f64", "1e999").is_err()
    );
}

#[test]
fn bad_json_is_refused_with_its_cause_and_place() {
    let deep = "[".repeat(100_000);
    let cases = [
        r#"{"dtype": "u8", "data": [[1, 2], [3, 300]]}"#,
        r#"{"dtype": "i32", "data": [1.5]}"#,
        "[1, null]",
        "[[1, 2],\n [3]]",
        "[[1], 2]",
        "[1, [2]]",
        "[1, 2,]",
        "{'data': 1}",
        "[True]",
        "[nan]",
        "[.5]",
        "[1 2]",
        "[1, ...]",
        "// note\n[1]",
        "[1, 2",
        "[]",
        r#"[1, "a"]"#,
        r#"{"Data": 1}"#,
        r#"{"data": 1, "data": 2}"#,
        r#"{"name": "x"}"#,
        r#"{"shape": [3], "data": [1, 2]}"#,
        r#"{"shape": [-1], "data": []}"#,
        r#"{"dtype": "float", "data": 1}"#,
        r#"{"dtype": "binary", "data": "*"}"#,
        r#"{"dtype": "complex64", "data": [1, 2, 3]}"#,
        r#"{"dtype": "f32", "data": "0x3f800000"}"#,
        r#"{"dim_names": ["a"], "data": 1}"#,
        "[\u{0}1\u{0}]\u{0}",
        &deep,
    ];
    let refusal = |text: &str| {
        format!(
            "{}\n    {:?}",
            text.escape_default().take(70).collect::<String>(),
            json::decode(text.as_bytes()).unwrap_err()
        )
    };
    insta::assert_snapshot!(cases.map(refusal).join("\n"));
}
