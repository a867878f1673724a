# Lines, some without data, whose kinship comes from markers. Centring makes it singular.
related_lines <- function(markers, seed = 1) {
  withr::local_seed(seed)
  names <- sprintf("L%02d", 1:30)
  scores <- scale(
    matrix(rbinom(30 * markers, 2, 0.4), 30, dimnames = list(names, NULL)), scale = FALSE
  )
  d <- data.frame(gen = sample(names[1:26], 150, TRUE), x = sample(8, 150, TRUE), site = gl(3, 50))
  effect <- function() drop(scores %*% rnorm(markers, sd = sqrt(2 / markers)))[d$gen]
  d$y <- effect() + effect() * d$x / 6 + effect() * sin(d$x / 1.5) + rnorm(150, sd = 0.5)
  list(data = d, kinship = tcrossprod(scores) / markers)
}

test_that("a kinship of any rank matches dense algebra, and predicts lines without data", {
  for (markers in c(8, 200)) {
    lines <- related_lines(markers)
    d <- lines$data
    for (kinship in list(lines$kinship, lines$kinship + diag(0.1, 30))) {
      fit <- mixspline(y ~ x + (1 | gen), d, covariance = list(gen = kinship[30:1, ]))
      dense <- function(v) {
        dense_mixed(d$y, cbind(1, d$x), v[1] * kinship[d$gen, d$gen], diag(v[2], 150))
      }
      at <- dense(variance_components(fit)$variance)
      expect_dense(fit, at)
      expect_gt(fit$loglik, dense_maximum(function(p) dense(exp(p))$loglik, c(0, 0)) - 1e-6)
      effects <- drop(component(fit, "gen") * kinship[, d$gen] %*% at$projection %*% d$y)
      expect_equal(ranef(fit)$gen[names(effects), 1], unname(effects), tolerance = 1e-6)
      loadings <- component(fit, "gen") * kinship[rownames(ranef(fit)$gen), d$gen]
      errors <- component(fit, "gen") * diag(kinship)[rownames(loadings)] -
        rowSums(loadings %*% at$projection * loadings)
      found <- attr(ranef(fit, condVar = TRUE)$gen, "postVar")
      expect_equal(c(found), unname(errors), tolerance = 1e-6)
      expect_equal(predict(fit, data.frame(gen = "L30", x = 0)), coef(fit)[[1]] + effects[["L30"]],
        ignore_attr = TRUE, tolerance = 1e-6
      )
    }
  }
})

test_that("random curves are related too", {
  lines <- related_lines(200)
  d <- lines$data
  fit <- mixspline(y ~ spl(x) + (spl(x) | gen), d, covariance = list(gen = lines$kinship))
  curve <- tcrossprod(hand_spline(d$x))
  within <- slope_covariance(
    fit, "gen", "x", d$x, rep(1, 150)
  ) + component(fit, "gen:spl(x)") * curve
  random <- component(fit, "spl(x)") * curve + within * lines$kinship[d$gen, d$gen]
  expect_dense(fit, dense_mixed(d$y, cbind(1, d$x), random, diag(sigma(fit)^2, 150)))

  fit <- mixspline(y ~ site + (x | gen), d, covariance = list(gen = lines$kinship))
  parts <- list(1, outer(d$x, d$x, "+"), outer(d$x, d$x))
  parts <- c(lapply(parts, `*`, lines$kinship[d$gen, d$gen]), list(diag(150)))
  total <- Reduce(`+`, Map(`*`, parts, c(VarCorr(fit)$gen[-2], sigma(fit)^2)))
  expected <- dense_kenward_roger(model.matrix(fit), total, parts)
  expect_close(coef(summary(fit))[, c("Std. Error", "df")], expected, 1e-3)
})

test_that("a sparse inverse of a pedigree is its covariance, matched by value", {
  withr::local_seed(3)
  parents <- cbind(rep(21:80, 2), c(sample(5, 60, TRUE), sample(6:20, 60, TRUE)))
  descent <- Matrix::Diagonal(80) - Matrix::sparseMatrix(
    parents[, 1], parents[, 2], x = 0.5, dims = c(80, 80)
  )
  inverse <- Matrix::crossprod(descent * sqrt(rep(1:2, c(20, 60))))
  dimnames(inverse) <- rep(list(sprintf("%d", 1e5 * 1:80)), 2)
  relationship <- solve(as.matrix(inverse))
  d <- data.frame(animal = 1e5 * rep(11:80, 2))
  d$y <- drop(crossprod(chol(relationship), rnorm(80)))[11:80] + rnorm(70) + rnorm(140, sd = 0.5)
  fit <- mixspline(y ~ (1 | animal) + (1 | I(animal)), d, precision = list(animal = inverse))
  v <- variance_components(fit)$variance
  random <- v[1] * relationship[d$animal / 1e5, d$animal / 1e5] + v[2] * same_level(d$animal)
  expect_dense(fit, dense_mixed(d$y, matrix(1, 140), random, diag(v[3], 140)))
  dense <- update(fit, precision = NULL, covariance = list(animal = as.data.frame(relationship)))
  expect_equal(ranef(dense), ranef(fit), tolerance = 1e-5)
  drawn <- cov(t(simulate(fit, 4000, 1, conditional = FALSE)))
  expect_lt(max(abs(drawn - random - diag(v[3], 140))), 0.12 * sum(v))
})

test_that("a faulty relationship is refused by name, and a rounded one is not", {
  lines <- related_lines(8)
  kinship <- lines$kinship
  fitted_with <- function(...) mixspline(y ~ (1 | gen), lines$data, ...)
  refused <- function(message, ...) {
    expect_error(fitted_with(...), message, class = "mixspline_error")
  }
  refused("`gen` is not symmetric", covariance = list(gen = replace(kinship, 2, 5)))
  refused("`gen` is indefinite", covariance = list(gen = kinship - diag(0.02, 30)))
  refused("`gen` is not positive definite", precision = list(gen = kinship))
  refused("`gen` lacks 1 level of the data: `L01`", covariance = list(gen = kinship[-1, -1]))
  refused("row names", covariance = list(gen = unname(kinship)))
  refused("missing", covariance = list(gen = replace(kinship, 1, NA)))
  refused("named list", covariance = kinship)
  refused("no term such as", covariance = list(site = kinship))
  refused("two relationships", covariance = list(gen = kinship), precision = list(gen = kinship))
  fit <- fitted_with(covariance = list(gen = kinship))
  expect_error(predict(fit, data.frame(gen = "L99")), "L99", class = "mixspline_error")
  expect_equal(
    fitted(fitted_with(covariance = list(gen = round(kinship, 5)))), fitted(fit), tolerance = 1e-3
  )
})

test_that("diag() gives each column its own variance", {
  lines <- related_lines(200)
  d <- lines$data
  fit <- mixspline(y ~ site + diag(0 + site | gen), d)
  columns <- cbind(d, s = model.matrix(~ 0 + site, d))
  peer <- lme4::lmer(y ~ site + (0 + s.site1 + s.site2 + s.site3 || gen), columns)
  expect_equal(fit$loglik, as.numeric(logLik(peer)), tolerance = 1e-8)
  expect_identical(variance_components(fit)$term, c(paste0("gen:site", 1:3), "Residual"))
  expect_named(ranef(fit)$gen, paste0("site", 1:3))
  expect_equal(predict(fit, d, re.form = ~ diag(0 + site | gen)), fitted(fit))

  fit <- update(fit, covariance = list(gen = lines$kinship))
  v <- variance_components(fit)$variance
  random <- v[d$site] * same_level(d$site) * lines$kinship[d$gen, d$gen]
  expect_dense(fit, dense_mixed(d$y, model.matrix(~site, d), random, diag(v[4], 150)))
})

test_that("heritability is that of means when balanced, and Oakey's otherwise", {
  d <- simulated_field(rows = 8, lost = 0)
  fit <- mixspline(y ~ (1 | gen), d)
  expect_equal(heritability(fit), 1 / (1 + sigma(fit)^2 / 4 / component(fit, "gen")))

  d <- transform(simulated_field(), early = as.integer(gen) < 5)
  fit <- mixspline(y ~ early + row + (1 | gen), d, residual = ar1(~ row + col))
  random <- component(fit, "gen") * same_level(d$gen)
  errors <- sigma(fit)^2 * grid_correlation(d, correlations_of(fit))
  dense <- dense_mixed(d$y, model.matrix(fit), random, errors)
  expect_equal(heritability(fit, "gen"), sum(dense$projection * random) / 12, tolerance = 1e-6)
  expect_error(heritability(mixspline(y ~ gen, d), "gen"), "random", class = "mixspline_error")
  expect_error(
    heritability(mixspline(y ~ spl(row) + (1 | gen), d), "spl(row)"), class = "mixspline_error"
  )
})

test_that("heritability counts the rank of a kinship, however it was rounded", {
  d <- transform(simulated_field(), clone = (as.integer(gen) + 1) %/% 2)
  clones <- kronecker(diag(7), matrix(1, 2, 2))
  dimnames(clones) <- rep(list(levels(d$gen)), 2)
  related <- mixspline(y ~ (1 | gen), d, covariance = list(gen = clones))
  expect_equal(heritability(related), heritability(mixspline(y ~ (1 | clone), d)), tolerance = 1e-6)
  expect_output(print(related), "Related levels: gen")

  lines <- related_lines(8)
  found <- sapply(c(15, 5, 3), function(digits) {
    kinship <- list(gen = round(lines$kinship, digits))
    heritability(mixspline(y ~ (1 | gen), lines$data, covariance = kinship))
  })
  expect_equal(found[2:3], found[c(1, 1)], tolerance = 1e-3)
})
