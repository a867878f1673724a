#include <setjmp.h>

#include <Rinternals.h>

// R leaves a function by a long jump, which would skip the destructors of Rust's frames. These
// two stop such a jump, and send it on once Rust has returned: see rust/src/host.rs.
static SEXP stopped_jump;

static void stop_jump(void *landing, Rboolean jumping) {
    if (jumping) longjmp(*(jmp_buf *) landing, 1);
}

// Whether `body` ran to its end.
int mixspline_run_guarded(SEXP (*body)(void *), void *data) {
    jmp_buf landing;
    if (setjmp(landing)) return 0;
    R_UnwindProtect(body, data, stop_jump, &landing, stopped_jump);
    return 1;
}

void mixspline_resume_jump(void) {
    R_ContinueUnwind(stopped_jump);
}

// Forwards routine registration to Rust, so that the linker keeps the static library.
void R_init_mixspline_extendr(void *dll);

void R_init_mixspline(void *dll) {
    stopped_jump = R_MakeUnwindCont();
    R_PreserveObject(stopped_jump);
    R_init_mixspline_extendr(dll);
}
