//! What the library allocates, by a counting allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::sink;

use tensorwire::bridge::compact;
use tensorwire::bytes::{Buf, Bytes};
use tensorwire::ndarray::{Array1, Array2, Array4};
use tensorwire::stream::{Decoder, Reader};
use tensorwire::{DecodeOptions, Format, Tensor};

struct Counting;

thread_local!(static ALLOCATED: Cell<usize> = const { Cell::new(0) });

#[allow(unsafe_code)]
// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The sum of all that this thread allocates during the work.
fn allocated<T>(work: impl FnOnce() -> T) -> (usize, T) {
    let before = ALLOCATED.get();
    let result = work();
    (ALLOCATED.get() - before, result)
}

const WIRE: [Format; 3] = [Format::Compact, Format::ArrowTensor, Format::Flatbuffer];

#[test]
fn forwarding_allocates_a_header_at_any_size_and_alignment() {
    for (elements, shift) in [(256, 0), (256, 3), (4 << 20, 1), (4 << 20, 2)] {
        let tensor = Tensor::try_from(Array1::<f32>::ones(elements)).unwrap();
        for from in WIRE {
            let mut input = vec![0; shift];
            from.encode(&tensor).unwrap().write_to(&mut input).unwrap();
            let input = Bytes::from(input).slice(shift..);
            for to in WIRE {
                let forward = || to.encode(&from.decode(input.clone())?)?.into_buf();
                let (bytes, output) = allocated(forward);
                assert!(bytes < 2048, "{from} to {to} allocated {bytes}");

                let mut output = output.unwrap();
                output.advance(output.chunk().len());
                let payload = output.copy_to_bytes(4 * elements);
                assert_eq!(payload.as_ptr_range().end, input.as_ptr_range().end);
            }
        }
    }
}

#[test]
fn a_compact_message_up_to_rank_4_allocates_nothing() {
    let (array, mut buffer) = (Array4::<u8>::ones((2, 3, 300, 4)), [0; 8000]);
    let (bytes, sum) = allocated(|| {
        let len = compact::encode(&Tensor::try_from(&array).unwrap())
            .unwrap()
            .copy_to_slice(&mut buffer)
            .unwrap();
        compact::decode(&buffer[..len]).unwrap().to_array::<u8>().unwrap().len()
    });
    assert_eq!((bytes, sum), (0, array.len()));
}

#[test]
fn strings_are_forwarded_without_an_index() {
    let input = compact::encode(&Tensor::from_strings(&vec!["word"; 100_000]).unwrap())
        .unwrap()
        .to_vec()
        .unwrap();
    let (bytes, ()) = allocated(|| {
        compact::encode(&compact::decode(&input).unwrap()).unwrap().write_to(sink()).unwrap()
    });
    assert!(bytes < 1024, "{bytes}");
}

#[test]
fn a_gather_to_a_writer_takes_a_bounded_buffer() {
    let tensor = Tensor::try_from(Array2::<u64>::zeros((3000, 3000)).reversed_axes()).unwrap();
    let (bytes, ()) = allocated(|| compact::encode(&tensor).unwrap().write_to(sink()).unwrap());
    assert!(bytes < 20 << 20, "{bytes}");
}

#[test]
fn memory_follows_the_bytes_that_arrive_and_not_the_claim() {
    let claim_of_a_gibibyte = [7, 1, 254, 0x40, 0, 0, 0];
    let claim_of_a_long_header = [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 7];
    for (format, claim) in [
        (Format::Compact, &claim_of_a_gibibyte[..]),
        (Format::ArrowTensor, &claim_of_a_long_header),
    ] {
        let mut decoder = Decoder::new(format, &DecodeOptions::new()).unwrap();
        let (bytes, _) = allocated(|| assert!(decoder.push(&mut &*claim).unwrap().is_none()));
        assert!(bytes < 100_000, "{bytes}");

        let arrived = vec![0; 3 << 20];
        let (bytes, _) = allocated(|| {
            arrived.chunks(1000).all(|mut piece| decoder.push(&mut piece).unwrap().is_none())
        });
        assert!(bytes < 4 * arrived.len(), "{bytes}");
    }
}

#[test]
fn a_steady_stream_allocates_nothing_for_a_tensor() {
    for format in WIRE {
        let frame = |value| {
            let tensor =
                Tensor::try_from(Array2::<f32>::from_elem((300, 200), value).reversed_axes())
                    .unwrap();
            let labelled = tensor.clone().with_name("x").with_dim_names(["a", "b"]).unwrap();
            format
                .encode(if format == Format::Compact { &tensor } else { &labelled })
                .unwrap()
                .to_vec()
                .unwrap()
        };
        let stream = Vec::from_iter((0..9).flat_map(|value| frame(value as f32)));
        let (mut decoder, mut rest) =
            (Decoder::new(format, &DecodeOptions::new()).unwrap(), &stream[..]);
        let mut reader = Reader::new(&stream[..], format, &DecodeOptions::new()).unwrap();
        let pushed: &mut dyn Iterator<Item = _> =
            &mut std::iter::from_fn(|| decoder.push(&mut rest).transpose());
        for tensors in [pushed, &mut reader] {
            let (kept, mut held) = (tensors.next().unwrap().unwrap(), None);
            for value in 1..9 {
                let (bytes, next) = allocated(|| tensors.next().unwrap().unwrap());
                assert!(value < 3 || bytes == 0, "{format} allocated {bytes} for tensor {value}");
                assert_eq!(next.view::<f32>().unwrap().sum(), 60_000.0 * value as f32);
                held.replace(next);
            }
            assert_eq!(kept.view::<f32>().unwrap().sum(), 0.0);
        }
    }
}

#[test]
fn a_transposition_with_a_cast_goes_through_a_small_buffer() {
    let pixels = Tensor::from_vec(&[1000, 1000, 3], vec![1u8; 3_000_000]).unwrap();
    let (planes, mut out) = (pixels.transpose(&[2, 0, 1]).unwrap(), vec![0f32; pixels.len()]);
    let (bytes, ()) =
        allocated(|| planes.cast_into(&mut out, tensorwire::CastMode::Exact).unwrap());
    assert!(bytes < 100_000 && out.iter().all(|value| *value == 1.0), "{bytes}");
}
