//! What the command takes upon itself, and a library may not: signals, and the allocator's settings.
#![allow(unsafe_code)]

pub use signals::{cancel_on_signals, survive_file_size_limit};

/// By default glibc gives each freed page's buffer back to the system, and the next page pays for its page faults.
pub fn keep_freed_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes only integers, and `main` calls this before there is another thread.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
    }
}

#[cfg(unix)]
mod signals {
    use std::io;
    use std::sync::Arc;

    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
    use tensorwire::store::Cancellation;

    /// A write past the limit then fails, as it does on a full disk.
    pub fn survive_file_size_limit() -> io::Result<()> {
        signal_hook::flag::register(SIGXFSZ, Arc::default()).map(drop)
    }

    /// Ctrl-C ends a pipeline's producer too, whose end then looks clean. So the handler itself sets
    /// the flag, before this process can see that end.
    pub fn cancel_on_signals(cancellation: &Cancellation) -> io::Result<()> {
        let heeded: Vec<_> = [SIGHUP, SIGINT, SIGQUIT, SIGTERM]
            .into_iter()
            .filter(|signal| !is_ignored(*signal))
            .collect();
        let (mut signals, cancelling) =
            (signal_hook::iterator::Signals::new(&heeded)?, cancellation.clone());
        heeded.into_iter().try_for_each(|signal| {
            signal_hook::flag::register(signal, cancellation.flag()).map(drop)
        })?;
        let wait = move || {
            if let Some(signal) = signals.forever().next() {
                cancelling.cancel();
                // A shell ends its loop only if the command has died by the signal.
                let _ = signal_hook::low_level::emulate_default_handler(signal);
                std::process::exit(128 + signal);
            }
        };
        std::thread::Builder::new().stack_size(128 << 10).spawn(wait).map(drop)
    }

    /// Whether the signal was ignored when the process started, as under `nohup`.
    fn is_ignored(signal: libc::c_int) -> bool {
        // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only fills it.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        }
    }
}

#[cfg(windows)]
mod signals {
    use std::io;

    pub fn survive_file_size_limit() -> io::Result<()> {
        Ok(())
    }

    pub fn cancel_on_signals(cancellation: &tensorwire::store::Cancellation) -> io::Result<()> {
        let cancellation = cancellation.clone();
        let handler = move || {
            cancellation.cancel();
            std::process::exit(130);
        };
        ctrlc::set_handler(handler).map_err(io::Error::other)
    }
}
