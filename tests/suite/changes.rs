//! Changes to some tensors, joins along any axis, and rows that are appended.

use tensorwire::*;

use crate::support::*;

fn named(name: &str, shape: &[usize]) -> Tensor<'static> {
    counting(DType::F32, shape).with_name(name)
}

fn changed(changes: Changes, tensors: &[Tensor<'static>]) -> Result<Vec<Tensor<'static>>> {
    let lazy = changes.apply(tensors.iter().map(|tensor| Ok(tensor.clone().into())))?;
    lazy.iter().map(LazyTensor::load).collect()
}

#[test]
fn only_the_chosen_tensors_change_and_they_go_by_their_old_names() {
    let (weight, norm) = (named("h.0.w", &[2, 3]), named("h.0.norm", &[3]));
    let changes = Changes::new().transpose([1, 0]).cast(DType::F16);
    let changes = changes.rename_regex(r"^h\.(\d+)", "layers.$1").unwrap();
    let expected = [
        weight.transpose(&[1, 0]).unwrap().cast(DType::F16).unwrap().with_name("layers.0.w"),
        norm.clone().with_name("layers.0.norm"),
    ];
    let model = [weight, norm];
    for chosen in [changes.clone().only(["h.*.w"]), changes.clone().except(["*norm"])] {
        assert_same_with_labels(&changed(chosen, &model).unwrap(), &expected);
    }
}

#[test]
fn a_rename_or_a_glob_that_matches_nothing_is_refused() {
    let cast = || Changes::new().cast(DType::F64);
    let by_pattern = cast().rename_regex("^absent", "x").unwrap();
    for changes in [
        cast().only(["absent"]),
        cast().except(["absent"]),
        cast().rename("absent", "x"),
        by_pattern,
    ] {
        assert_refused(changed(changes, &[named("w", &[1])]), ErrorKind::InvalidArgument, "absent");
    }
}

#[test]
fn a_group_ends_at_its_last_digit_and_must_exist() {
    let changes = Changes::new().rename_regex(r"(\d+)\.", "$1_").unwrap();
    assert_eq!(changed(changes, &[named("h.7.w", &[1])]).unwrap()[0].name(), Some("h.7_w"));
    for (pattern, replacement) in [("(a", "b"), ("(a)", "$2")] {
        let refused = Changes::new().rename_regex(pattern, replacement).unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
fn joins_and_unstacking_take_any_axis() {
    let whole = named("w", &[2, 3, 4]);
    for axis in [1, -2] {
        let parts =
            changed(Changes::new().unstack(true).axis(axis), std::slice::from_ref(&whole)).unwrap();
        assert_eq!(parts, whole.unstack(1).unwrap());
        let stacked = changed(Changes::new().join(Join::Stack).axis(axis), &parts).unwrap();
        assert_eq!(stacked[0], whole);
        let shards = [":,:1", ":,1:"].map(|part| whole.slice(&part.parse().unwrap()).unwrap());
        let joined = changed(Changes::new().join(Join::Concat).axis(axis), &shards).unwrap();
        assert_eq!(joined[0], whole);
    }
    let past_the_last = changed(Changes::new().join(Join::Concat).axis(3), &[whole]);
    assert_refused(past_the_last, ErrorKind::InvalidArgument, "no axis 3");
}

#[test]
fn appended_rows_are_one_tensor_for_each_name_and_a_refused_batch_adds_nothing() {
    let table = [named("e", &[5, 3]), named("id", &[5])];
    let rows =
        |part: &str| table.clone().map(|column| column.slice(&part.parse().unwrap()).unwrap());
    for format in [Format::Safetensors, Format::Parquet, Format::ArrowFile, Format::Npz] {
        let mut bytes = Vec::new();
        let mut writer = TensorWriter::new(&mut bytes, format, &EncodeOptions::new()).unwrap();
        writer.append(&rows(":2")).unwrap();
        let [e, id] = rows("2:");
        for unlike in [
            vec![e.clone()],
            vec![e.clone(), named("id", &[1])],
            vec![named("e", &[3, 4]), id.clone()],
            vec![e.clone(), id.cast(DType::F64).unwrap()],
            vec![e.clone(), id.clone(), named("more", &[3])],
        ] {
            assert_eq!(writer.append(&unlike).unwrap_err().kind(), ErrorKind::InvalidArgument);
        }
        writer.append(&[id, e]).unwrap();
        writer.finish().unwrap();
        assert_same_with_labels(&decode(format, bytes).unwrap(), &table);
    }
}
