// Forwards routine registration to Rust, so that the linker keeps the static library.
void R_init_mixspline_extendr(void *dll);

void R_init_mixspline(void *dll) {
    R_init_mixspline_extendr(dll);
}
