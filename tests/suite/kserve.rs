//! The Open Inference Protocol.

use proptest::prelude::*;
use tensorwire::bridge::kserve::{self, Message, Part};
use tensorwire::*;

use crate::support::*;

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_binary_form_keeps_every_bit_and_json_all_but_those_of_a_nan(
        dtype in dtypes().prop_filter("held", |dtype| Format::Kserve.holds(*dtype)),
        how in arrangements(),
    ) {
        let tensor = how.tensor(dtype).0.with_name("x");
        let response = Message::response([
            Part::new(tensor.clone()).binary(true),
            Part::new(sample(DType::String).with_name("y")),
        ]);
        let (body, header_len) = response.encode(&EncodeOptions::new()).unwrap();
        let body = body.to_vec().unwrap();
        let read = Message::decode(&body, header_len, &DecodeOptions::new()).unwrap();
        prop_assert!(read.is_response && read.parts[0].is_binary && !read.parts[1].is_binary);
        prop_assert_eq!(
            [&read.parts[0].tensor, &decode(Format::Kserve, &body).unwrap()[0]],
            [&tensor; 2]
        );
        prop_assert!(decode(Format::Kserve, &body[..body.len() - 1]).is_err());
        let json = kserve::encode(&tensor).unwrap();
let back = kserve::decode(json.to_vec().unwrap()).unwrap();
if back != tensor {
prop_assert_eq!(json.warnings().kinds(), [WarningKind::NanBitsLeftOut]);
let by_value = DiffOptions::new().tolerance(0.0, 0.0);
            prop_assert!(back.diff_with(&tensor, &by_value).unwrap().is_none());
}
    }
}

#[test]
fn a_request_keeps_its_fields_and_says_which_outputs_are_binary() {
    let text = br#"{"outputs": [{"name": "a", "parameters": {"binary_data": false}}], "id": "7", "parameters": {"binary_data_output": true, "k": 1},
        "inputs": [{"data": [[0, 1], [2, NaN]], "datatype": "FP32", "name": "x", "parameters": null, "shape": [2, 2]}]}"#;
    let mut request = Message::decode(text, None, &DecodeOptions::new()).unwrap();
    assert_eq!([request.wants_binary("a"), request.wants_binary("b")], [false, true]);
    request.set_binary_outputs(false);
    let written =
        String::from_utf8(request.encode(&EncodeOptions::new()).unwrap().0.to_vec().unwrap())
            .unwrap();
    assert_eq!(
        written,
        r#"{"id":"7","outputs":[{"name":"a"}],"parameters":{"k":1},"inputs":[{"name":"x","shape":[2,2],"datatype":"FP32","data":[0.0,1.0,2.0,NaN]}]}"#
    );
}

#[test]
fn bad_messages_are_refused_with_their_cause() {
    let input = |rest: &str, after: &str| {
        format!(r#"{{"inputs": [{{"name": "x", "shape": [1], {rest}}}]}}{after}"#)
    };
    let cases = [
        input(r#""datatype": "UINT8", "data": [300]"#, ""),
        input(r#""datatype": "FP32", "data": [null]"#, ""),
        input(r#""datatype": "FP8", "data": [1]"#, ""),
        input(r#""datatype": "UINT8", "data": [1, 2]"#, ""),
        input(r#""datatype": "UINT8", "data": [1]"#, "x"),
        input(r#""datatype": "UINT8""#, ""),
        input(r#""datatype": "UINT8", "parameters": {"binary_data_size": 2}"#, "xy"),
        input(r#""datatype": "BYTES", "parameters": {"binary_data_size": 4}"#, "long"),
        "{}".into(),
    ];
    insta::assert_snapshot!(
        cases
            .map(|text| format!("{:?}", kserve::decode(text.into_bytes()).unwrap_err()))
            .join("\n")
    );
}

#[test]
fn tensors_in_shared_memory_keep_their_places() {
    let shared =
        r#"{"datatype":"INT8","name":"a","parameters":{"shared_memory_region":"r"},"shape":[1]}"#;
    let inputs =
        format!(r#"{shared},{{"name":"b","shape":[1],"datatype":"INT8","data":[1]}},{shared}"#);
    let text = format!(r#"{{"outputs":[{shared}],"inputs":[{inputs}]}}"#);
    let request = Message::decode(text.as_bytes(), None, &DecodeOptions::new()).unwrap();
    assert_eq!(request.encode(&EncodeOptions::new()).unwrap().0.to_vec().unwrap(), text.as_bytes());
    // As a file it would lose them.
    assert!(decode(Format::Kserve, text.as_bytes()).is_err());

    let answer = |name| {
        format!(r#"{{"outputs":[{{"name":"{name}","datatype":"INT8","shape":[1]}}]}}"#).into_bytes()
    };
    let response = |name| request.decode_response(answer(name), None, &DecodeOptions::new());
    assert_eq!(response("a").unwrap().shared[0].1.shape, [1]);
    assert!(response("b").is_err());
}
