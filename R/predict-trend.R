# Marginal means over a trend. emmeans holds a number at its mean, where a curve may have a ridge
# or a trough. So a curve or surface that is the same for every treatment is averaged over instead.

# The variables of such curves, if the request leaves all those of one curve or surface at their
# means.
trend_inputs <- function(fit, grid, re_form) {
  design <- fit$design
  frame <- active_frame(fit$model)
  curved <- unlist(lapply(curve_arguments(design), label_inputs, design = design))
  free <- setdiff(intersect(curved, names(grid)), requested_variables())
  free <- Filter(function(input) {
    isTRUE(all.equal(unique(as.double(grid[[input]])), mean(as.double(frame[[input]]))))
  }, free)
  sets <- linked_sets(term_inputs(fit, re_form))
  unlist(Filter(function(set) all(set %in% free), sets))
}

# Those that the call to emmeans names in `specs`, `by` or `at`, none of which it passes on.
requested_variables <- function() {
  asked <- list()
  for (i in seq_len(sys.nframe())) {
    home <- environment(sys.function(i))
    if (!identical(home, asNamespace("emmeans"))) next
    for (name in intersect(c("specs", "by", "at"), names(formals(sys.function(i))))) {
      if (eval(call("missing", as.name(name)), sys.frame(i))) next
      value <- sys.frame(i)[[name]]
      asked <- c(asked, if (name == "at") names(value) else value)
    }
  }
  unlist(lapply(asked, function(one) if (is.language(one)) all.vars(one) else one))
}
