//! Threads, interrupts and progress, as granted by the host for one call.
//!
//! Threads live for one `map` only, so a forked child inherits no pool. The calling thread takes
//! tasks too, because only it may ask the host about Ctrl-C. Callers cut work into tasks by the
//! size of the problem, never by the number of threads, so that results do not depend on it.

use crate::error::{Error, Result};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::Mutex;

#[derive(Clone, Copy)]
pub struct Host {
    pub threads: usize,
    pub interrupted: fn() -> bool,
    /// Told what a long job is doing; the host decides whether to show it.
    pub progress: fn(&str),
}

/// What worker threads and callers without a host get.
const DETACHED: Host = Host {
    threads: 1,
    interrupted: || false,
    progress: |_| (),
};

thread_local!(static HOST: Cell<Host> = const { Cell::new(DETACHED) });
static STOPPING: AtomicBool = AtomicBool::new(false);

/// Sets the host of the calling thread for the work that follows.
pub fn attach(host: Host) {
    HOST.set(host);
    STOPPING.store(false, Ordering::Relaxed);
}

/// Fails once the user has interrupted. Costs about 50 ns.
pub fn check_interrupt() -> Result<()> {
    if STOPPING.load(Ordering::Relaxed) || (HOST.get().interrupted)() {
        STOPPING.store(true, Ordering::Relaxed);
        return Err(Error::Interrupted);
    }
    Ok(())
}

pub fn report_progress(message: &str) {
    (HOST.get().progress)(message);
}

/// Applies `work` to each task, in parallel, and returns the results in order.
///
/// Starting a thread costs about 50 microseconds, so pass a small job as a single task.
/// A `map` inside a task runs serially.
pub fn map<T: Send, R: Send>(tasks: Vec<T>, work: impl Fn(T) -> R + Sync) -> Result<Vec<R>> {
    let host = HOST.get();
    let helpers = host.threads.min(tasks.len()).saturating_sub(1);
    let mut results: Vec<Option<R>> = tasks.iter().map(|_| None).collect();
    let queue = Mutex::new(tasks.into_iter().zip(&mut results));
    let drain = || {
        while check_interrupt().is_ok() {
            let Some((task, slot)) = queue.lock().ok().and_then(|mut rest| rest.next()) else {
                break;
            };
            *slot = Some(work(task));
        }
    };
    if helpers == 0 {
        drain();
    } else {
        HOST.set(Host { threads: 1, ..host });
        std::thread::scope(|scope| {
            for _ in 0..helpers {
                // If the system refuses a thread, the others take its share.
                let _ = std::thread::Builder::new().spawn_scoped(scope, drain);
            }
            drain();
        });
        HOST.set(host);
    }
    drop(queue);
    let results: Option<Vec<R>> = results.into_iter().collect();
    results.ok_or(Error::Interrupted)
}
