//! Tensors in structs that derive `Serialize` and `Deserialize`.

use proptest::prelude::*;
use serde::{Deserialize, Serialize};
use tensorwire::*;

use crate::support::*;

#[derive(Serialize, Deserialize)]
struct Request {
    dtype: DType,
    image: Tensor<'static>,
    id: u64,
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn any_tensor_survives_text_and_binary_formats(
        dtype in dtypes(),
        how in arrangements(),
        is_labelled: bool,
    ) {
        let mut image = how.tensor(dtype).0;
        if is_labelled {
            image = image
                .clone()
                .with_name("x")
                .with_metadata("k", "v")
                .unwrap()
                .with_dim_names(["a", ""].iter().cycle().take(image.rank()))
                .unwrap();
        }
        let request = Request { dtype, image, id: 7 };
        let copies: [Request; 6] = [
            serde_json::from_str(&serde_json::to_string(&request).unwrap()).unwrap(),
            // A Value sorts its keys, so that the data comes before its dtype.
            serde_json::from_value(serde_json::to_value(&request).unwrap()).unwrap(),
            serde_norway::from_str(&serde_norway::to_string(&request).unwrap()).unwrap(),
            rmp_serde::from_slice(&rmp_serde::to_vec_named(&request).unwrap()).unwrap(),
            rmp_serde::from_read(rmp_serde::to_vec(&request).unwrap().as_slice()).unwrap(),
            postcard::from_bytes(&postcard::to_stdvec(&request).unwrap()).unwrap(),
        ];
        for copy in copies {
            assert_same_with_labels(&[copy.image], std::slice::from_ref(&request.image));
            prop_assert_eq!((copy.dtype, copy.id), (dtype, 7));
        }
        prop_assert_eq!(
            &Format::Json.decode(serde_json::to_vec(&request.image).unwrap()).unwrap(),
            &request.image
        );
    }
}

#[test]
fn deserializing_validates() {
    let refusal = |json| serde_json::from_str::<Tensor<'_>>(json).unwrap_err().to_string();
    assert!(refusal(r#"{"data": [300], "dtype": "u8"}"#).contains("u8 has no value 300"));
    assert!(refusal(r#"{"shape": [2], "data": [1]}"#).contains("the shape is [2]"));
    let whole = postcard::to_stdvec(&sample(DType::String)).unwrap();
    let not_utf8 = [&whole[..whole.len() - 1], &[0xff]].concat();
    assert!(postcard::from_bytes::<Tensor<'_>>(&not_utf8).is_err());
    assert!((0..whole.len()).all(|len| postcard::from_bytes::<Tensor<'_>>(&whole[..len]).is_err()));
}

#[test]
fn message_pack_carries_a_tensor_inside_any_kind_of_type() {
    #[derive(serde::Serialize, serde::Deserialize, PartialEq, Debug)]
    struct Holder {
        tensor: Tensor<'static>,
    }
    #[derive(serde::Serialize, serde::Deserialize, PartialEq, Debug)]
    #[serde(tag = "kind")]
    enum Tagged {
        Field { tensor: Tensor<'static> },
        Itself(Tensor<'static>),
    }
    #[derive(serde::Serialize, serde::Deserialize, PartialEq, Debug)]
    #[serde(untagged)]
    enum Untagged {
        Number(u8),
        Tensor(Tensor<'static>),
    }
    #[derive(serde::Serialize, serde::Deserialize, PartialEq, Debug)]
    struct Flat {
        #[serde(flatten)]
        holder: Holder,
    }
    for dtype in DType::ALL {
        for tensor in
            [sample(*dtype), sample(*dtype).with_name("f32").with_dim_names(["a", ""]).unwrap()]
        {
            let all = (
                Tagged::Field { tensor: tensor.clone() },
                Tagged::Itself(tensor.clone()),
                Untagged::Tensor(tensor.clone()),
                Flat { holder: Holder { tensor } },
            );
            for bytes in [rmp_serde::to_vec(&all).unwrap(), rmp_serde::to_vec_named(&all).unwrap()]
            {
                assert_eq!(all, rmp_serde::from_slice(&bytes).unwrap());
            }
        }
    }
}
