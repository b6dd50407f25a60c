//! Writes on a thread of its own, so that the system copies one block while the next is made.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use crate::base::copy_payload;

/// Together they fit the caches.
const BUFFER_BYTES: usize = 512 << 10;
const BUFFERS: usize = 4;

/// A buffer, and how much of it is filled.
type Buffer = (Vec<u8>, usize);

pub(super) struct WriteBehind<W> {
    filling: Buffer,
    full: Sender<Buffer>,
    emptied: Receiver<Vec<u8>>,
    /// There is none once its failure has been told.
    thread: Option<JoinHandle<io::Result<W>>>,
}

impl<W: Write + Send + 'static> WriteBehind<W> {
    pub fn new(mut writer: W) -> io::Result<Self> {
        let ((full, to_write), (written, emptied)) = (channel::<Buffer>(), channel());
        (1..BUFFERS).for_each(|_| _ = written.send(vec![0; BUFFER_BYTES]));
        let thread = std::thread::Builder::new().spawn(move || {
            for (buffer, len) in to_write {
                writer.write_all(&buffer[..len])?;
                let _ = written.send(buffer);
            }
            Ok(writer)
        })?;
        Ok(Self { filling: (vec![0; BUFFER_BYTES], 0), full, emptied, thread: Some(thread) })
    }

    /// Takes some of the bytes. An error may be that of earlier ones.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filling.1 == BUFFER_BYTES {
            // The thread ends early only if it fails.
            let Ok(next) = self.emptied.recv() else { return join(self.thread.take()).map(|_| 0) };
            let _ = self.full.send(std::mem::replace(&mut self.filling, (next, 0)));
        }
        let (buffer, filled) = &mut self.filling;
        let len = bytes.len().min(BUFFER_BYTES - *filled);
        copy_payload(&mut buffer[*filled..][..len], &bytes[..len]);
        *filled += len;
        Ok(len)
    }

    /// Waits until all is written.
    pub fn finish(self) -> io::Result<W> {
        let _ = self.full.send(self.filling);
        drop(self.full);
        join(self.thread)
    }
}

fn join<W>(thread: Option<JoinHandle<io::Result<W>>>) -> io::Result<W> {
    let outcome = thread.and_then(|thread| thread.join().ok());
    outcome.unwrap_or_else(|| Err(io::Error::other("an earlier write has failed")))
}

#[test]
fn all_bytes_arrive_in_order_or_the_failure_shows() {
    let bytes = Vec::from_iter((0..9 * BUFFER_BYTES + 5).map(|at| (at % 251) as u8));
    let written = |room: usize| {
        let (mut behind, mut rest) =
            (WriteBehind::new(io::Cursor::new(vec![0; room].into_boxed_slice()))?, &bytes[..]);
        while !rest.is_empty() {
            rest = &rest[behind.write(&rest[..rest.len().min(300_001)])?..];
        }
        behind.finish().map(io::Cursor::into_inner)
    };
    assert!(*written(bytes.len()).unwrap() == bytes);
    for room in [0, bytes.len() - 1] {
        assert_eq!(written(room).unwrap_err().kind(), io::ErrorKind::WriteZero);
    }
}
