//! The boundary with R: threads, Ctrl-C, progress, and failures returned as values.
//!
//! extendr would hand an `Err` to `Rf_error` as a format string, so entry points return a
//! `mixspline_failure` instead, which `from_rust()` raises in R.

use extendr_api::prelude::*;
use mixspline_core::error::Result;
use mixspline_core::numeric::runtime::{attach, check_interrupt, Host};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::panic::{catch_unwind, set_hook, AssertUnwindSafe};
use std::time::{Duration, Instant};

extern "C" {
    fn R_CheckUserInterrupt();
    fn R_gc();
    fn R_ToplevelExec(body: extern "C" fn(*mut c_void), data: *mut c_void) -> c_int;
}

const PROGRESS_INTERVAL: Duration = Duration::from_secs(3);

thread_local! {
    static THREADS: Cell<usize> = const { Cell::new(1) };
    /// When progress may next be shown; `None` keeps quiet.
    static NEXT_PROGRESS: Cell<Option<Instant>> = const { Cell::new(None) };
}

fn interrupted() -> bool {
    extern "C" fn poll(_: *mut c_void) {
        // SAFETY: runs on R's thread, and R_ToplevelExec catches the jump.
        unsafe { R_CheckUserInterrupt() }
    }
    // Stages that have nothing to report still show that they are alive.
    if NEXT_PROGRESS
        .get()
        .is_some_and(|due| Instant::now() > due + PROGRESS_INTERVAL / 3)
    {
        progress("Still working.");
    }
    // SAFETY: the core calls its host on the thread that attached it, which is R's.
    unsafe { R_ToplevelExec(poll, std::ptr::null_mut()) == 0 }
}

fn collect_garbage() {
    // SAFETY: runs on R's thread, and every R object that Rust holds is protected.
    unsafe { R_gc() }
}

fn progress(message: &str) {
    if NEXT_PROGRESS.get().is_some_and(|due| Instant::now() > due) {
        NEXT_PROGRESS.set(Some(Instant::now() + PROGRESS_INTERVAL));
        reprintln!("{}", message);
    }
}

fn failure(kind: &str, message: &str) -> Robj {
    list!(mixspline_failure = kind, message = message).into()
}

/// Runs the body of an entry point.
pub fn respond<T: Into<Robj>>(body: impl FnOnce() -> Result<T>) -> Robj {
    attach(Host {
        threads: THREADS.get(),
        interrupted,
        progress,
        collect_garbage,
    });
    set_hook(Box::new(|_| ()));
    let outcome = catch_unwind(AssertUnwindSafe(body));
    // An interrupt leaves work unfinished, so it overrides whatever came of that.
    match check_interrupt().map_or_else(|error| Ok(Err(error)), |()| outcome) {
        Ok(Ok(value)) => value.into(),
        Ok(Err(error)) => failure(error.kind(), &error.to_string()),
        Err(panic) => {
            let cause = panic.downcast_ref::<String>().map(String::as_str);
            let cause = cause.or(panic.downcast_ref::<&str>().copied());
            let cause = cause.unwrap_or("unknown cause");
            failure(
                "internal",
                &format!("This is a bug in mixspline ({cause}). Please report it."),
            )
        }
    }
}

#[extendr]
fn rust_configure(threads: i32, show_progress: bool) {
    THREADS.set(threads.max(1) as usize);
    NEXT_PROGRESS.set(show_progress.then(|| Instant::now() + PROGRESS_INTERVAL));
}

extendr_module! {
    mod host;
    fn rust_configure;
}
