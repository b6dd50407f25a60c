//! The opcodes that `torch.load(weights_only=True)` runs, which are some of protocol 2.

use super::super::{DTYPES, STORAGES};
use super::ties::Place;

pub(super) const MARK: u8 = b'(';
pub(super) const TUPLE: u8 = b't';
pub(super) const TUPLE1: u8 = 0x85;
pub(super) const REDUCE: u8 = b'R';
pub(super) const BUILD: u8 = b'b';
pub(super) const NONE: u8 = b'N';
pub(super) const EMPTY_LIST: u8 = b']';
pub(super) const APPEND: u8 = b'a';
pub(super) const EMPTY_DICT: u8 = b'}';
pub(super) const SETITEM: u8 = b's';

pub(super) struct Pickler {
    bytes: Vec<u8>,
    memo_len: u32,
}

impl Pickler {
    pub fn new() -> Self {
        const PROTO: u8 = 0x80;
        Self { bytes: vec![PROTO, 2], memo_len: 0 }
    }

    pub fn finish(mut self) -> Vec<u8> {
        const STOP: u8 = b'.';
        self.bytes.push(STOP);
        self.bytes
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Takes back what follows. None of that may have been [remembered](Self::remember).
    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
    }

    pub fn ops(&mut self, opcodes: &[u8]) {
        self.bytes.extend(opcodes);
    }

    /// Puts the last value in the memo, and gives the number by which to [`recall`](Self::recall) it.
    pub fn remember(&mut self) -> u32 {
        const LONG_BINPUT: u8 = b'r';
        self.with_argument(LONG_BINPUT, &self.memo_len.to_le_bytes());
        self.memo_len += 1;
        self.memo_len - 1
    }

    pub fn recall(&mut self, number: u32) {
        const LONG_BINGET: u8 = b'j';
        self.with_argument(LONG_BINGET, &number.to_le_bytes());
    }

    /// Both names are constants of ours, so that no input can choose what a loader imports.
    pub fn global(&mut self, module: &'static str, name: &'static str) {
        self.bytes.extend(format!("c{module}\n{name}\n").bytes());
    }

    pub fn bool(&mut self, is_true: bool) {
        const NEWTRUE: u8 = 0x88;
        const NEWFALSE: u8 = 0x89;
        self.bytes.push(if is_true { NEWTRUE } else { NEWFALSE });
    }

    pub fn int(&mut self, int: i128) {
        const BININT: u8 = b'J';
        match (i32::try_from(int), i64::try_from(int)) {
            (Ok(small), _) => self.with_argument(BININT, &small.to_le_bytes()),
            (_, Ok(large)) => self.long(&large.to_le_bytes()),
            _ => self.long(&int.to_le_bytes()),
        }
    }

    /// An integer of at most 255 bytes, in little-endian two's complement.
    pub fn long(&mut self, digits: &[u8]) {
        const LONG1: u8 = 0x8a;
        self.ops(&[LONG1]);
        self.with_argument(digits.len() as u8, digits);
    }

    pub fn float(&mut self, float: f64) {
        const BINFLOAT: u8 = b'G';
        self.with_argument(BINFLOAT, &float.to_be_bytes());
    }

    /// UTF-8 of under 4 GiB.
    pub fn text(&mut self, text: impl AsRef<[u8]>) {
        const BINUNICODE: u8 = b'X';
        self.with_argument(BINUNICODE, &(text.as_ref().len() as u32).to_le_bytes());
        self.bytes.extend(text.as_ref());
    }

    /// Protocol 2 makes bytes from text, with a character for each.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.global("_codecs", "encode");
        self.ops(&[MARK]);
        self.text(String::from_iter(bytes.iter().copied().map(char::from)));
        self.text("latin1");
        self.ops(&[TUPLE, REDUCE]);
    }

    pub fn empty_ordered_dict(&mut self) {
        const EMPTY_TUPLE: u8 = b')';
        self.global("collections", "OrderedDict");
        self.ops(&[EMPTY_TUPLE, REDUCE]);
    }

    pub fn tensor(&mut self, place: &Place, requires_grad: bool) {
        const BINPERSID: u8 = b'Q';
        let class = place.dtype.code_in(STORAGES);
        let rebuild = if class.is_some() { "_rebuild_tensor_v2" } else { "_rebuild_tensor_v3" };
        self.global("torch._utils", rebuild);
        self.ops(&[MARK, MARK]);
        self.text("storage");
        match class {
            Some(class) => self.global("torch", class),
            None => self.global("torch.storage", "UntypedStorage"),
        }
        self.text(place.storage.to_string());
        self.text("cpu");
        let unit = if class.is_some() { 1 } else { place.dtype.width().unwrap_or(1) };
        self.int((place.storage_len * unit) as i128);
        self.ops(&[TUPLE, BINPERSID]);

        self.int(place.offset as i128);
        for per_axis in [&place.shape, &place.strides] {
            self.ops(&[MARK]);
            per_axis.iter().for_each(|int| self.int(*int as i128));
            self.ops(&[TUPLE]);
        }
        self.gradient(requires_grad);
        if let (None, Some(dtype)) = (class, place.dtype.code_in(DTYPES)) {
            self.global("torch", dtype);
        }
        self.ops(&[TUPLE, REDUCE]);
    }

    pub fn parameter(&mut self, place: &Place, requires_grad: bool) {
        self.global("torch._utils", "_rebuild_parameter");
        self.ops(&[MARK]);
        self.tensor(place, false);
        self.gradient(requires_grad);
        self.ops(&[TUPLE, REDUCE]);
    }

    /// Whether it needs a gradient, and its hooks for that, which are never saved.
    fn gradient(&mut self, requires_grad: bool) {
        self.bool(requires_grad);
        self.empty_ordered_dict();
    }

    fn with_argument(&mut self, opcode: u8, argument: &[u8]) {
        self.bytes.push(opcode);
        self.bytes.extend(argument);
    }
}
