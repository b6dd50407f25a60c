use super::*;

/// Elements whose bits have every kind of exponent, and mantissas on and beside the ties.
fn elements(dtype: DType) -> Vec<u8> {
    let (width, bits) = (dtype.width().unwrap(), dtype.bits().unwrap() as u32);
    let patterns: Vec<u64> = match bits {
        _ if dtype == DType::Bool => vec![0, 1],
        ..=8 => (0..1 << bits).collect(),
        16 => (0..1 << 16).step_by(37).chain([0x7c00, 0x7f80, 0x8000, 0x7fff]).collect(),
        _ if dtype.is_integer() => (0..bits)
            .flat_map(|high| [0, 3, 4, 8, 11, 24, 53].map(|low| 1u64 << high | 1u64 << high >> low))
            .flat_map(|tie| [tie - 1, tie, tie + 1, tie.wrapping_neg()])
            .collect(),
        _ => {
            let exponents = (-152..-120).chain(-27..66).chain(125..130);
            let mantissas =
                [0, 1, 2, 3, 4, 8, 11, 24].map(|bit| 1.0 + 0.5f64.powi(bit)).into_iter();
            let mantissas = mantissas.chain([2, 3, 4, 8, 11, 24].map(|bit| 2.0 - 0.5f64.powi(bit)));
            let values = exponents.flat_map(|exponent| {
                mantissas.clone().map(move |mantissa| mantissa * 2f64.powi(exponent))
            });
            let as_bits = |value: f64| {
                if bits == 32 { (value as f32).to_bits().into() } else { value.to_bits() }
            };
            let ties = values.chain([0.0, f64::INFINITY, f64::NAN]).map(as_bits);
            ties.flat_map(|tie: u64| [tie.wrapping_sub(1), tie, tie + 1, tie | 1 << (bits - 1)])
                .collect()
        }
    };
    patterns.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(width)).collect()
}

#[test]
#[cfg_attr(miri, ignore = "it is slow")]
fn the_stages_agree_with_the_definition_at_every_alignment() {
    let reals = || DType::ALL.iter().copied().filter(|dtype| dtype.is_real());
    let (mut scratch, mut settled, mut all) = (Scratch::new(), 0, 0);
    for from in reals() {
        let elements = elements(from);
        for to in reals().filter(|to| *to != from) {
            for mode in [CastMode::Exact, CastMode::Round, CastMode::Saturate] {
                let cast = Cast::new(from, to, mode).unwrap();
                let [width, to_width] = cast.widths;
                let (mut accepted, mut expected) = (Vec::new(), Vec::<u8>::new());
                for element in elements.chunks(width) {
                    let (mut fast, mut slow) = ([0; 8], [0; 8]);
                    let is_allowed = cast.one_by_one(element, &mut slow[..to_width]).is_ok();
                    all += 1;
                    if cast.in_stages(element, &mut fast[..to_width], &mut scratch) {
                        assert!(
                            is_allowed && fast == slow,
                            "{from} {element:02x?} to {to}, {mode:?}: {fast:02x?}, not {slow:02x?}"
                        );
                        accepted.extend(element);
                        expected.extend(&slow[..to_width]);
                        settled += 1;
                    }
                }
                // In a run, the same elements take the vectorised loop.
                let offset = settled % 32;
                let (input, mut out) =
                    ([vec![0; offset], accepted].concat(), vec![0; 31 - offset + expected.len()]);
                cast.run(&input[offset..], &mut out[31 - offset..], &mut scratch).unwrap();
                assert!(out[31 - offset..] == expected, "{from} to {to}, {mode:?}");
            }
        }
    }
    assert!(settled > all / 2, "{settled} of {all}");
}

#[test]
#[cfg_attr(miri, ignore = "it is slow")]
fn long_runs_of_bytes_agree_with_the_definition_at_every_alignment() {
    let of_width = |most| {
        DType::ALL
            .iter()
            .copied()
            .filter(move |dtype| dtype.is_real() && dtype.width() <= Some(most))
    };
    let pairs = of_width(1)
        .flat_map(|from| of_width(2).map(move |to| (from, to)))
        .filter(|(from, to)| from != to);
    for (count, (from, to)) in pairs.enumerate() {
        let (cast, offset) = (Cast::new(from, to, CastMode::Round).unwrap(), count % 64);
        let made = |element: &u8| {
            let mut out = vec![0; cast.widths[1]];
            cast.one_by_one(&[*element], &mut out).ok().map(|()| out)
        };
        let (accepted, refused): (Vec<u8>, Vec<u8>) =
            elements(from).into_iter().partition(|element| made(element).is_some());
        let repeats = 40_000 / accepted.len();
        let mut input = [vec![0; offset], accepted.repeat(repeats)].concat();
        let expected = accepted.iter().flat_map(made).flatten().collect::<Vec<_>>().repeat(repeats);
        let mut out = vec![0; 63 - offset + expected.len()];
        assert_eq!(cast.run_once(&input[offset..], &mut out[63 - offset..]), Ok(()));
        assert!(out[63 - offset..] == expected, "{from} to {to}");
        if let Some(element) = refused.last() {
            input[offset + 777] = *element;
            assert_eq!(cast.run_once(&input[offset..], &mut out[63 - offset..]), Err(777));
        }
    }
}

#[test]
#[cfg_attr(miri, ignore = "it is slow")]
fn every_half_float_goes_to_the_other_floats_as_defined() {
    let is_narrow = |dtype: &DType| dtype.is_float() && dtype.width() <= Some(2);
    let mut scratch = Scratch::new();
    for from in [DType::F16, DType::BF16] {
        for to in DType::ALL.iter().copied().filter(|to| is_narrow(to) && *to != from) {
            for mode in [CastMode::Exact, CastMode::Round] {
                let cast = Cast::new(from, to, mode).unwrap();
                for element in (0..=u16::MAX).map(u16::to_le_bytes) {
                    let [fast, slow] = &mut [[0; 2]; 2];
                    let [fast, slow] = [fast, slow].map(|out| &mut out[..cast.widths[1]]);
                    if cast.in_stages(&element, fast, &mut scratch) {
                        let is_same = cast.one_by_one(&element, slow).is_ok() && fast == slow;
                        assert!(is_same, "{from} {element:02x?} to {to}, {mode:?}");
                    }
                }
            }
        }
    }
}

#[test]
#[cfg_attr(miri, ignore = "it is slow")]
fn every_half_float_that_an_exact_stage_narrows_keeps_its_value() {
    let is_narrower = |dtype: &&DType| dtype.is_float() && dtype.width() == Some(1);
    for (from, &to) in [DType::F16, DType::BF16]
        .into_iter()
        .flat_map(|from| DType::ALL.iter().filter(is_narrower).map(move |to| (from, to)))
    {
        let (cast, mut scratch) = (Cast::new(from, to, CastMode::Exact).unwrap(), Scratch::new());
        for element in (0..=u16::MAX).map(u16::to_le_bytes) {
            let (mut fast, mut slow) = ([0], [0]);
            if cast.in_stages(&element, &mut fast, &mut scratch) {
                let defined = cast.one_by_one(&element, &mut slow).map(|()| slow);
                assert_eq!(Ok(fast), defined, "{from} {element:02x?} to {to}");
            }
        }
    }
}

/// Where there is AVX-512, the other tests reach only its stages.
#[test]
#[cfg(all(tensorwire_avx512, not(tensorwire_portable)))]
fn the_stages_of_avx2_agree_with_those_of_avx512() {
    use DType::{F16, F32, U8};
    for (from, to) in [(F16, F32), (F32, F16), (U8, F16)] {
        let exact = vbmi::stage::<true>(from, to).zip(f16c::in_avx2::<true>(from, to));
        let rounding = vbmi::stage::<false>(from, to).zip(f16c::in_avx2::<false>(from, to));
        let (width, to_width) = (from.width().unwrap(), to.width().unwrap());
        for ((wide, narrow), len) in
            exact.into_iter().chain(rounding).flat_map(|pair| [(pair, 1), (pair, 37)])
        {
            for run in elements(from).chunks(len * width) {
                let made = |stage: Stage| {
                    let mut out = vec![0; run.len() / width * to_width];
                    (stage(run, &mut out), out)
                };
                assert_eq!(made(wide), made(narrow), "{from} {run:02x?} to {to}");
            }
        }
    }
}
