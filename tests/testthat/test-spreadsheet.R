cell_warnings <- function(call) {
  found <- character()
  withCallingHandlers(call, mixspline_warning_cell = function(condition) {
    found <<- c(found, conditionMessage(condition))
    invokeRestart("muffleWarning")
  })
  found
}

expect_cell <- function(call, text) {
  found <- cell_warnings(call)
  testthat::expect_length(found, 1L)
  testthat::expect_match(found, text, fixed = TRUE)
}

test_that("untidy labels get one warning, with the column and the cell", {
  d <- visits()
  for (label in c("a ", "A", "", " ", "a\u00a0", "a\u200b", "\ufeffa")) {
    for (type in c(identity, factor)) {
      e <- transform(d, g = type(replace(as.character(g), id == 6, label)))
      cell <- paste(encodeString(label, quote = "\""), "in row 61")
      for (model in c(y ~ g + spl(x, by = g), y ~ spl(x) + (1 | g), cbind(y, z) ~ g + spl(x))) {
        expect_cell(mixspline(model, e), cell)
      }
      expect_silent(mixspline(y ~ factor(g) + spl(x), e))
    }
  }
  expect_cell(mixspline(y ~ x, e, residual = independent(~g)), "`g`")
  expect_cell(odespline(y ~ x, e, reactions(k = "A ->"), series = ~g), "`g`")
})

test_that("numbers and dates held as text get one", {
  d <- transform(visits(), dose = c(0.5, 1, 1.5, 2.5)[id %% 4 + 1])
  fit <- function(values) mixspline(y ~ dose + spl(x), transform(d, dose = values))
  expect_cell(fit(chartr(".", ",", d$dose)), "`dose` has \"1,5\" in row 13")
  expect_cell(fit(factor(chartr(".", ",", d$dose))), "\"1,5\"")
  expect_cell(fit(replace(d$dose, 7, "<0.1")), "\"<0.1\" in row 7")
  expect_cell(fit(factor(replace(round(d$z, 1), 7, "n.d."))), "\"n.d.\" in row 7")
  expect_cell(fit(format(round(d$z, 1))), "numbers are text")
  expect_cell(fit(format(as.Date("2024-01-01") + d$id, "%d/%m/%Y")), "as.Date")
  days <- as.Date("2024-03-25") + d$x
  compact <- as.numeric(format(days, "%Y%m%d"))
  expect_cell(mixspline(y ~ spl(compact), d), "20240326 in row 1")
  expect_cell(smoothing_spline(compact, d$y), "as.Date")
  expect_silent(mixspline(y ~ spl(I(compact)), d))
  expect_refusal(predict(mixspline(y ~ spl(days), d), data.frame(days = 3)), "`days`")
})

test_that("so do numbers and dates in a spreadsheet's display formats", {
  d <- visits()
  fit <- function(values) mixspline(y ~ dose + spl(x), transform(d, dose = values[id]))
  forms <- c("%d.5%%", "$%d.50", "%d,50 \u20ac", "%d,250.75", "%d.250,75", "%d 250", "\u2212%d")
  for (form in forms) expect_cell(fit(sprintf(form, 1:12)), "numbers are text")
  for (form in c("%d-Mar-24", "%d March 2024", "Mar %d, 2024", "%02dMAR2024")) {
    expect_cell(fit(sprintf(form, 1:12)), "as.Date")
  }
  expect_silent(fit(rep(c("0%", "5%", "10%"), 4)))
  expect_silent(fit(month.abb))
  expect_refusal(smoothing_spline(1:5, paste0(1:5, ",250")), "thousands")
  d$`my site` <- replace(as.character(d$g), 2, "A")
  expect_cell(mixspline(y ~ `my site`, d), "factor(`my site`)")
})

test_that("a message names the row of the data, whatever rows were dropped before it", {
  d <- visits()
  d$y[1:5] <- NA
  text <- transform(d, z = replace(z, 20, "n/a"))
  expect_refusal(mixspline(y ~ spl(z), text), "row 20 holds")
  expect_refusal(mixspline(y ~ z + spl(x), text), "row 20 holds")
  expect_refusal(mixspline(y ~ spl(z), transform(d, z = replace(z, 20, Inf))), "in row 20.")
})

test_that("clean columns get none", {
  d <- visits()
  clean <- list(
    factor(d$id), factor(d$id / 4), factor(c(1:10, "X", "Y")[d$id]), sprintf("%03d", d$id),
    factor(c("0", "1", "2", ">2")[d$id %% 4 + 1]), c("control", "10", "20")[d$g], d$id > 6,
    factor(as.Date("2024-01-01") + d$id), paste(c(1, 11, 2), c(11, 1, 2))[d$g], 2e7 + d$z,
    c("1", "2", "3")[d$g], c("caf\xe9", "tea", "milk")[d$g]
  )
  for (values in clean) expect_length(cell_warnings(mixspline(y ~ values + spl(x), d)), 0L)
  expect_silent(mixspline(y ~ spl(x) + (1 | id), transform(d, id = as.character(id))))
})
