//! The boundary with R: threads, Ctrl-C, progress, and failures returned as values.
//!
//! extendr would hand an `Err` to `Rf_error` as a format string, so entry points return a
//! `mixspline_failure` instead, which `from_rust()` raises in R.
//!
//! R answers Ctrl-C, a time limit or a failed allocation with a jump. [`guarded`] stops the jump,
//! Rust returns and frees what it holds, and `from_rust()` then sends the jump on its way.

use extendr_api::prelude::*;
use extendr_api::SEXP;
use mixspline_core::error::{Error, Result};
use mixspline_core::numeric::runtime::{attach, check_interrupt, Host};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::panic::{catch_unwind, resume_unwind, set_hook, AssertUnwindSafe};
use std::time::{Duration, Instant};

// The lint takes `SEXP` for more than an opaque pointer.
#[allow(improper_ctypes)]
extern "C" {
    fn R_CheckUserInterrupt();
    fn R_gc();
    static R_NilValue: SEXP;
    fn Rf_eval(call: SEXP, environment: SEXP) -> SEXP;
    fn mixspline_run_guarded(body: extern "C" fn(*mut c_void) -> SEXP, data: *mut c_void) -> c_int;
    fn mixspline_resume_jump();
}

const PROGRESS_INTERVAL: Duration = Duration::from_secs(3);

thread_local! {
    static THREADS: Cell<usize> = const { Cell::new(1) };
    /// Whether a jump of R waits to be resumed.
    static JUMPING: Cell<bool> = const { Cell::new(false) };
    /// When progress may next be shown; `None` keeps quiet.
    static NEXT_PROGRESS: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Runs `body`, which may jump and so must own nothing that has a destructor.
pub fn guarded<T: Copy, F: Fn() -> T>(body: F) -> Result<T> {
    extern "C" fn run<T, F: Fn() -> T>(data: *mut c_void) -> SEXP {
        // SAFETY: `data` is the pair below, which outlives the call.
        let (body, value) = unsafe { &mut *data.cast::<(F, Option<T>)>() };
        *value = Some(body());
        // SAFETY: R never changes this.
        unsafe { R_NilValue }
    }
    let mut task = (body, None);
    if !JUMPING.get() {
        // SAFETY: the binding, and the core when it calls its host, run on R's thread.
        let finished = unsafe { mixspline_run_guarded(run::<T, F>, (&raw mut task).cast()) };
        JUMPING.set(finished == 0);
    }
    task.1.ok_or(Error::Interrupted)
}

pub fn call_r(function: &Function, arguments: &[Robj]) -> Result<Robj> {
    let parts = std::iter::once(function.as_robj()).chain(arguments);
    let (call, environment) = (Language::from_values(parts.collect::<Vec<_>>()), base_env());
    // SAFETY: both objects are protected, and the value is before R allocates again.
    unsafe {
        let value = guarded(|| Rf_eval(call.get(), environment.get()))?;
        Ok(Robj::from_sexp(value))
    }
}

fn interrupted() -> bool {
    // Stages that have nothing to report still show that they are alive.
    if NEXT_PROGRESS
        .get()
        .is_some_and(|due| Instant::now() > due + PROGRESS_INTERVAL / 3)
    {
        progress("Still working.");
    }
    // SAFETY: the core calls its host on the thread that attached it, which is R's.
    guarded(|| unsafe { R_CheckUserInterrupt() }).is_err()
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

/// Unwinds to `respond`, from a function that has no `Result` to return.
pub fn abandon(error: Error) -> ! {
    resume_unwind(Box::new(error))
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
    JUMPING.set(false);
    let outcome = catch_unwind(AssertUnwindSafe(|| body().map(Into::into)));
    let outcome = outcome.or_else(|panic| panic.downcast::<Error>().map(|error| Err(*error)));
    // An interrupt leaves work unfinished, so it overrides whatever came of that.
    match check_interrupt().map_or_else(|error| Ok(Err(error)), |()| outcome) {
        Ok(Ok(value)) => value,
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

/// Does not return if a jump is waiting.
#[extendr]
fn rust_resume_jump() {
    if JUMPING.replace(false) {
        // SAFETY: no frame between here and R owns anything.
        unsafe { mixspline_resume_jump() }
    }
}

extendr_module! {
    mod host;
    fn rust_configure;
    fn rust_resume_jump;
}
