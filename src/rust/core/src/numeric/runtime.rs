//! Threads, interrupts, progress and memory, as granted by the host for one call.
//!
//! Threads live for one `map` only, so a forked child inherits no pool. The calling thread takes
//! tasks too, because only it may ask the host about Ctrl-C. Callers cut work into tasks by the
//! size of the problem, never by the number of threads, so that results do not depend on it.

use crate::error::{Error, Result};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{channel, RecvTimeoutError};
use std::sync::Mutex;
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Host {
    pub threads: usize,
    pub interrupted: fn() -> bool,
    /// Told what a long job is doing; the host decides whether to show it.
    pub progress: fn(&str),
    /// Frees the memory that the host no longer uses.
    pub collect_garbage: fn(),
}

/// What worker threads and callers without a host get.
const DETACHED: Host = Host {
    threads: 1,
    interrupted: || false,
    progress: |_| (),
    collect_garbage: || (),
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

pub const FEWER_ROWS: &str = "Use fewer rows, or average the rows that are close together.";
pub const FEWER_EFFECTS: &str = "Use fewer `knots`, or factors with fewer levels.";
pub const FEWER_RESULTS: &str = "Ask for fewer values at a time.";

/// Needs below this are not checked. Those above must leave room for threads and small vectors.
const SMALL_NEED: usize = 1 << 20;
const SPARE_MEMORY: usize = 96 << 20;

/// Fails unless the system would grant all the `needs`: pairs of a count and the bytes for each.
///
/// A failed allocation ends the process, so call this before a large one. It touches no memory.
pub fn require_memory(needs: &[(usize, usize)], advice: &str) -> Result<()> {
    let sizes = needs
        .iter()
        .map(|&(count, each)| count.saturating_mul(each));
    let bytes = sizes.fold(0, usize::saturating_add);
    // The optimiser would drop an allocation that nothing reads.
    let granted = || {
        let mut trial = Vec::<u8>::new();
        let outcome = trial.try_reserve_exact(bytes.saturating_add(SPARE_MEMORY));
        std::hint::black_box(&trial);
        outcome.is_ok()
    };
    if bytes < SMALL_NEED || granted() {
        return Ok(());
    }
    (HOST.get().collect_garbage)();
    if granted() {
        return Ok(());
    }
    Err(Error::Limit(format!(
        "This needs about {:.1} GB more memory, which the system does not grant. {advice}",
        (bytes as f64 + SPARE_MEMORY as f64) / 1e9
    )))
}

/// Whether a loop over rows should give up at this one. Its caller must `check_interrupt`.
#[inline(always)]
pub fn interrupted_at(row: usize) -> bool {
    row % 4096 == 4095 && check_interrupt().is_err()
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
            let (working, finished) = channel::<()>();
            for working in vec![working; helpers] {
                let help = move || {
                    drain();
                    drop(working);
                };
                // If the system refuses a thread, the others take its share.
                let _ = std::thread::Builder::new().spawn_scoped(scope, help);
            }
            drain();
            while finished.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout)
            {
                let _ = check_interrupt();
            }
        });
        HOST.set(host);
    }
    drop(queue);
    // A task that was interrupted may have left its result unfinished.
    check_interrupt()?;
    let results: Option<Vec<R>> = results.into_iter().collect();
    results.ok_or(Error::Interrupted)
}

/// Applies `work` to the index of each of many responses and its equal share of `output`, with
/// `per_task` of them to a task.
pub fn map_responses<R: Send>(
    (count, per_task): (usize, usize),
    output: &mut [f64],
    work: impl Fn(usize, &mut [f64]) -> R + Sync,
) -> Result<Vec<R>> {
    let (share, mut rest) = (output.len() / count.max(1), output);
    let tasks = (0..count).step_by(per_task).map(|first| {
        let indices = first..count.min(first + per_task);
        let (own, later) = std::mem::take(&mut rest).split_at_mut(share * indices.len());
        rest = later;
        (indices, own)
    });
    let results = map(tasks.collect(), |(indices, output)| {
        report_progress(&format!("Response {} of {count}", indices.start + 1));
        let run = |(at, index)| work(index, &mut output[at * share..][..share]);
        indices.enumerate().map(run).collect::<Vec<_>>()
    })?;
    Ok(results.into_iter().flatten().collect())
}
