//! The indexes of a Parquet dictionary: unpacking them, and looking them up.

#[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
mod avx2;

/// Unpacks groups of eight indexes of `bits` bits, up to 32. Bytes that are missing count as zeros.
pub(crate) fn unpack(bits: usize, packed: &[u8], out: &mut [[u32; 8]]) {
    #[cfg(all(target_arch = "x86_64", not(tensorwire_portable)))]
    let (packed, out) = {
        let done = avx2::unpack(bits, packed, out);
        (packed.get(done * bits..).unwrap_or_default(), &mut out[done..])
    };
    unpack_plainly(bits, packed, out);
}

fn unpack_plainly(bits: usize, packed: &[u8], out: &mut [[u32; 8]]) {
    macro_rules! with_bits {
        ($($bits:literal)*) => {
            match bits {
                $($bits => super::vectorised(#[inline(always)] || unpack_groups::<$bits>(packed, out)),)*
                _ => out.fill([0; 8]),
            }
        };
    }
    with_bits!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
}

/// A group's bytes, and as many more as a load of its last index takes.
const WINDOW: usize = 32 + 8;

#[inline(always)]
fn unpack_groups<const BITS: usize>(packed: &[u8], out: &mut [[u32; 8]]) {
    for (at, out) in out.iter_mut().enumerate() {
        let rest = packed.get(at * BITS..).unwrap_or_default();
        match rest.first_chunk() {
            Some(window) => unpack_group::<BITS>(window, out),
            None => unpack_group::<BITS>(&padded(rest), out),
        }
    }
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; WINDOW] {
    std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))
}

#[inline(always)]
fn unpack_group<const BITS: usize>(window: &[u8; WINDOW], out: &mut [u32; 8]) {
    // As many indexes as fit share a load, which the compiler then shifts as a vector.
    let shared = match BITS {
        ..=8 => 8,
        9..=16 => 4,
        _ => 1,
    };
    for (at, out) in out.iter_mut().enumerate() {
        let start = (at - at % shared) * BITS / 8;
        let word: u64 = bytemuck::pod_read_unaligned(&window[start..][..8]);
        *out = (word >> (at * BITS - 8 * start) & ((1 << BITS) - 1)) as u32;
    }
}

/// Writes each index's entry, of `width` bytes. It gives `None` if the dictionary lacks one.
pub(crate) fn look_up(
    dictionary: &[u8],
    width: usize,
    indexes: &[u32],
    out: &mut [u8],
) -> Option<()> {
    fn each<const W: usize>(dictionary: &[u8], indexes: &[u32], out: &mut [u8]) -> Option<()> {
        let entries = dictionary.as_chunks::<W>().0;
        let (groups, rest) = indexes.as_chunks::<8>();
        let (places, last_places) = out.as_chunks_mut::<W>().0.as_chunks_mut::<8>();
        for (places, indexes) in places.iter_mut().zip(groups) {
            for (place, index) in places.iter_mut().zip(indexes) {
                *place = *entries.get(*index as usize)?;
            }
        }
        last_places.iter_mut().zip(rest).try_for_each(|(place, index)| {
            entries.get(*index as usize).map(|entry| *place = *entry)
        })
    }
    match width {
        1 => each::<1>(dictionary, indexes, out),
        2 => each::<2>(dictionary, indexes, out),
        4 => each::<4>(dictionary, indexes, out),
        8 => each::<8>(dictionary, indexes, out),
        _ => out.chunks_exact_mut(width).zip(indexes).try_for_each(|(place, index)| {
            dictionary
                .chunks_exact(width)
                .nth(*index as usize)
                .map(|entry| place.copy_from_slice(entry))
        }),
    }
}

#[test]
fn indexes_of_every_width_come_back() {
    for bits in 0..=32 {
        let indexes = Vec::from_iter(
            (0..104u64)
                .map(|at| (at.wrapping_mul(0x9e37_79b9_7f4a) >> 7 & ((1 << bits) - 1)) as u32),
        );
        let mut packed = vec![0u8; 13 * bits];
        for bit in 0..104 * bits {
            packed[bit / 8] |= ((indexes[bit / bits] >> (bit % bits)) as u8 & 1) << (bit % 8);
        }
        // Only with bytes to spare do all groups take the vectors.
        let spare = [&packed[..], &[0xff; WINDOW]].concat();
        for (unpack, packed) in
            [(unpack_plainly as fn(_, &_, &mut _), &packed), (unpack, &packed), (unpack, &spare)]
        {
            let mut unpacked = [[1; 8]; 13];
            unpack(bits, packed, &mut unpacked);
            assert_eq!(unpacked.as_flattened(), indexes, "{bits} bits");
        }
    }
    for width in 1..=9 {
        let (dictionary, mut out) = (Vec::from_iter(0..3 * width as u8), vec![0; 9 * width]);
        assert_eq!(look_up(&dictionary, width, &[0, 1, 2].repeat(3), &mut out), Some(()));
        assert_eq!(out, dictionary.repeat(3));
        assert_eq!(look_up(&dictionary, width, &[0, 0, 0, 0, 0, 0, 0, 0, 3], &mut out), None);
    }
}
