# The designs of bench/simulate-assumptions.R. Each draws data and returns the call that fits them.

sine <- function(x) sin(2 * pi * x)
peak <- function(x) 2 * x + 2 * exp(-400 * (x - 0.5)^2)
autoregressive <- function(n, phi) {
  c(stats::filter(rnorm(n) * c(1, rep(sqrt(1 - phi^2), n - 1)), phi, "recursive"))
}
# A draw from the prior of the spline of this order, at sorted x, with a standard deviation of one.
prior_curve <- function(x, order = 2) {
  path <- rnorm(2000)
  for (i in seq_len(order)) path <- cumsum(path)
  path <- stats::approx(seq(min(x), max(x), length.out = 2000), path, x)$y
  path / 2000^(order - 0.5) * 4^(order - 1) * 2.5
}
even <- function(n) seq_len(n) / n

fitting <- function(data, ...) {
  call <- match.call()
  call[[1L]] <- quote(mixspline)
  call$data <- data[sample(nrow(data)), ]
  call
}
lone <- function(x, mean = sine(x), noise = rnorm(length(x), sd = 0.3)) {
  data.frame(x, y = mean + noise)
}
subjects <- function(count, each, slope = 0, bend = 0, phi = 0, jitter = 0) {
  id <- rep(seq_len(count), each = each)
  x <- rep(even(each), count) + runif(length(id), 0, jitter / each)
  own <- if (bend > 0) bend * unlist(lapply(split(x, id), prior_curve)) else 0
  noise <- c(replicate(count, autoregressive(each, phi)))
  y <- sine(x) + rnorm(count)[id] + slope * rnorm(count)[id] * x + own + 0.3 * noise
  data.frame(x, y, id = factor(id), g = factor(id %% 2))
}
groups <- function(count, each, own = function(x, g) 0.5 * prior_curve(x), x = even(each)) {
  do.call(rbind, lapply(seq_len(count), function(g) {
    cbind(lone(x, sine(x) + own(x, g)), g = letters[[g]])
  }))
}
field <- function(rows, cols, phi = 0, genetic = 0) {
  d <- expand.grid(row = seq_len(rows), col = seq_len(cols))
  root <- function(n) t(chol(phi^abs(outer(seq_len(n), seq_len(n), "-"))))
  noise <- root(rows) %*% matrix(rnorm(rows * cols), rows) %*% t(root(cols))
  d$gen <- factor(sample(rep_len(seq_len(nrow(d) / 4), nrow(d))))
  d$y <- sine(d$row / rows) * d$col / cols + genetic * rnorm(nlevels(d$gen))[d$gen] + 0.3 * c(noise)
  d
}
additive <- function(n, noise = rnorm(n, sd = 0.3)) {
  d <- data.frame(x = even(n), z = runif(n), g = sample(letters[1:3], n, TRUE))
  cbind(d, y = sine(d$x) + cos(2 * pi * d$z) + (d$g == "a") + noise)
}
drawn <- function(n, draw) {
  x <- runif(n)
  data.frame(x, y = draw(sine(x)))
}

true_designs <- alist(
  "sine, 15 rows" = fitting(lone(even(15)), y ~ spl(x)),
  "sine, 30 rows" = fitting(lone(runif(30)), y ~ spl(x)),
  "sine, 100 rows" = fitting(lone(even(100)), y ~ spl(x)),
  "sine, 100 rows, little noise" = fitting(
    lone(even(100), noise = rnorm(100, sd = 0.01)), y ~ spl(x)
  ),
  "sine, 400 rows" = fitting(lone(runif(400)), y ~ spl(x)),
  "sine, 10,000 rows" = fitting(lone(runif(1e4)), y ~ spl(x)),
  "five sines, 200 rows" = fitting(lone(even(200), sine(5 * even(200))), y ~ spl(x)),
  "five sines, 100 rows" = fitting(lone(even(100), sine(5 * even(100))), y ~ spl(x)),
  "ten sines, 120 uneven x" = {
    x <- runif(120)
    fitting(lone(x, 2 * x + sine(10 * x)), y ~ spl(x))
  },
  "season, L-spline" = fitting(lone(1:120, sine(1:120 / 12)), y ~ lspl(x, harmonics(12))),
  "season, periodic" = fitting(lone(1:120, sine(1:120 / 12)), y ~ spl(x, period = 12)),
  "line, 60 rows" = fitting(lone(even(60), 5 + 10 * even(60)), y ~ spl(x)),
  "prior draw, 200 rows" = fitting(lone(even(200), 10 * prior_curve(even(200))), y ~ spl(x)),
  "prior draw, order 1" = fitting(
    lone(even(200), prior_curve(even(200), 1)), y ~ spl(x, order = 1)
  ),
  "prior draw, order 3" = fitting(
    lone(even(200), 10 * prior_curve(even(200), 3)), y ~ spl(x, order = 3)
  ),
  "sine, skewed x" = fitting(lone(rexp(200) / 4), y ~ spl(x)),
  "sine, 8 tied x" = fitting(lone(rep(even(8), 10)), y ~ spl(x)),
  "sine, 25 tied x" = fitting(lone(sample(even(25), 150, TRUE)), y ~ spl(x)),
  "sine, weights" = {
    w <- rexp(150) + 0.05
    fitting(cbind(lone(runif(150), noise = rnorm(150) / sqrt(w) * 0.3), w), y ~ spl(x), weights = w)
  },
  "sine, rounded" = fitting(
    drawn(150, function(f) round(20 + 8 * f + rnorm(150, sd = 3))), y ~ spl(x)
  ),
  "sine, P-spline" = fitting(lone(even(100)), y ~ pspl(x)),
  "sine, GCV" = fitting(lone(even(100)), y ~ spl(x), method = "GCV"),
  "prior draw, rough" = {
    x <- runif(1000)
    fitting(lone(x, 3000 * prior_curve(x)), y ~ spl(x))
  },
  "sharp peak, adaptive" = fitting(
    lone(even(200), peak(even(200)), rnorm(200, sd = 0.1)), y ~ spl(x, adaptive = TRUE)
  ),
  "chirp, adaptive" = fitting(lone(even(400), sine(6 * even(400)^3)), y ~ spl(x, adaptive = TRUE)),
  "large field, surface" = fitting(field(30, 30), y ~ pspl(row):pspl(col)),
  "linear model" = fitting(lone(even(40), even(40)), y ~ x),
  "additive" = fitting(additive(200), y ~ g + spl(x) + spl(z)),
  "3 groups" = fitting(groups(3, 40), y ~ g * spl(x)),
  "4 groups, shifted sines" = fitting(
    groups(4, 60, function(x, g) sine(x + g / 4) - sine(x)), y ~ g * spl(x)
  ),
  "2 parallel groups" = fitting(groups(2, 50, function(x, g) g), y ~ g + spl(x)),
  "6 groups, own smoothness" = fitting(
    groups(6, 30, function(x, g) (g - 1) * prior_curve(x)), y ~ spl(x, by = g)
  ),
  "5 subjects of 7" = fitting(subjects(5, 7), y ~ spl(x) + (1 | id)),
  "60 subjects of 4" = fitting(subjects(60, 4, jitter = 0.9), y ~ spl(x) + (1 | id)),
  "20 subjects, slopes" = fitting(subjects(20, 10, slope = 1), y ~ g * spl(x) + (x | id)),
  "15 subjects, curves" = fitting(subjects(15, 12, 1, 1), y ~ spl(x) + (spl(x) | id)),
  "20 subjects, sines" = fitting(
    transform(subjects(20, 12), y = y + rnorm(20, sd = 0.7)[id] * sine(x)),
    y ~ spl(x) + (spl(x) | id)
  ),
  "20 subjects, ar1" = fitting(
    subjects(20, 8, phi = 0.6), y ~ spl(x) + (1 | id), residual = ar1(~ x | id)
  ),
  "sine, ar1" = fitting(
    lone(even(150), noise = 0.3 * autoregressive(150, 0.6)), y ~ spl(x), residual = ar1(~x)
  ),
  "sine, ar1 and nugget" = fitting(
    lone(even(150), noise = 0.3 * autoregressive(150, 0.7) + rnorm(150, sd = 0.2)), y ~ spl(x),
    residual = ar1(~x, nugget = TRUE)
  ),
  "field, surface" = fitting(field(12, 10, genetic = 0.3), y ~ pspl(row):pspl(col) + (1 | gen)),
  "field, ar1" = fitting(field(12, 10, 0.5), y ~ gen + spl(row) * col, residual = ar1(~ row + col)),
  "Poisson, small means" = fitting(
    drawn(200, function(f) rpois(200, exp(f - 1))), y ~ spl(x), family = poisson
  ),
  "Poisson, large means" = fitting(
    drawn(60, function(f) rpois(60, exp(f + 4))), y ~ spl(x), family = poisson
  ),
  "binary" = fitting(
    drawn(300, function(f) rbinom(300, 1, plogis(2 * f))), y ~ spl(x), family = binomial
  ),
  "binomial" = fitting(
    drawn(80, function(f) rbinom(80, 8, plogis(2 * f))), cbind(y, 8 - y) ~ spl(x), family = binomial
  ),
  "negative binomial" = fitting(
    drawn(150, function(f) rnbinom(150, 2, mu = exp(f + 1))),
    y ~ spl(x), family = negative_binomial()
  ),
  "Gamma" = fitting(
    drawn(150, function(f) rgamma(150, 3, 3 / exp(f))), y ~ spl(x), family = Gamma("log")
  ),
  "Student's t" = fitting(
    drawn(150, function(f) f + 0.2 * rt(150, 3)), y ~ spl(x), family = student_t()
  ),
  "Poisson, subjects" = fitting(
    transform(subjects(25, 8), y = rpois(200, exp(sine(x) + 0.5 * rnorm(25)[id] + 1))),
    y ~ spl(x) + (1 | id), family = poisson
  ),
  "Poisson, 300 subjects" = fitting(
    transform(subjects(300, 6), y = rpois(1800, exp(sine(x) + rnorm(300)[id] - 0.5))),
    y ~ spl(x) + (1 | id), family = poisson
  ),
  "binary, 300 subjects" = fitting(
    transform(subjects(300, 5), y = rbinom(1500, 1, plogis(3 * x - 3 + 1.5 * rnorm(300)[id]))),
    y ~ spl(x) + (1 | id), family = binomial
  ),
  "binary, subjects" = fitting(
    transform(subjects(40, 8), y = rbinom(320, 1, plogis(sine(x) + rnorm(40)[id]))),
    y ~ spl(x) + (1 | id), family = binomial
  )
)

correlated <- function(n, phi, x = even(n)) lone(x, noise = 0.3 * autoregressive(n, phi))
growing <- function(n, x = runif(n)) lone(x, noise = rnorm(n, sd = 0.1 * 5^x))

faulty_designs <- alist(
  "phi 0.6, 100 rows" = fitting(correlated(100, 0.6), y ~ spl(x)),
  "phi 0.6, 100 uneven x" = fitting(correlated(100, 0.6, sort(runif(100))), y ~ spl(x)),
  "phi 0.6, 100 rows, P-spline" = fitting(correlated(100, 0.6), y ~ pspl(x)),
  "phi 0.6, 100 rows, additive" = fitting(
    additive(100, 0.3 * autoregressive(100, 0.6)), y ~ g + spl(x) + spl(z)
  ),
  "phi 0.6, 10 subjects of 10" = fitting(subjects(10, 10, phi = 0.6), y ~ spl(x) + (1 | id)),
  "phi 0.6, 10 by 10 field" = fitting(field(10, 10, 0.6), y ~ pspl(row):pspl(col)),
  "phi -0.5, 100 rows" = fitting(correlated(100, -0.5), y ~ spl(x)),
  "phi 0.8, 300 rows" = fitting(correlated(300, 0.8), y ~ spl(x)),
  "phi 0.6, 1,000 rows" = fitting(correlated(1000, 0.6), y ~ spl(x)),
  "phi 0.6, 100 rows, adaptive" = fitting(correlated(100, 0.6), y ~ spl(x, adaptive = TRUE)),
  "phi 0.6, 120 rows, L-spline" = fitting(
    lone(1:120, sine(1:120 / 12), 0.3 * autoregressive(120, 0.6)), y ~ lspl(x, harmonics(12))
  ),
  "phi 0.2, 1,000 rows" = fitting(correlated(1000, 0.2), y ~ spl(x)),
  "noise grows fivefold" = fitting(growing(100), y ~ spl(x)),
  "noise grows fivefold, 1,000 rows" = fitting(growing(1000), y ~ spl(x)),
  "noise follows the mean" = fitting(
    drawn(200, function(f) (1.3 + f) * rnorm(200, 1, 0.1)), y ~ spl(x)
  ),
  "sharp peak" = fitting(lone(even(200), peak(even(200)), rnorm(200, sd = 0.2)), y ~ spl(x)),
  "chirp" = fitting(lone(even(400), sine(6 * even(400)^3)), y ~ spl(x)),
  "saturation on log-normal x" = {
    x <- rlnorm(300)
    fitting(lone(x, x / (0.3 + x), rnorm(300, sd = 0.05)), y ~ spl(x))
  },
  "one rough group" = fitting(groups(3, 60, function(x, g) (g == 1) * sine(4 * x)), y ~ g * spl(x)),
  "subjects' slopes" = fitting(subjects(20, 8, slope = 0.7), y ~ spl(x) + (1 | id)),
  "subjects' curves" = fitting(subjects(20, 10, 1, 2), y ~ spl(x) + (x | id)),
  "t errors on 3 df" = fitting(drawn(200, function(f) f + 0.2 * rt(200, 3)), y ~ spl(x)),
  "counts as Gaussian" = fitting(drawn(100, function(f) rpois(100, exp(f + 1))), y ~ spl(x)),
  "overdispersed counts" = fitting(
    drawn(100, function(f) rnbinom(100, 5, mu = exp(f + 2))), y ~ spl(x), family = poisson
  ),
  "overdispersed large counts" = fitting(
    drawn(100, function(f) rnbinom(100, 10, mu = exp(f + 7))), y ~ spl(x), family = poisson
  )
)

# What each costs, at these numbers of rows.
timed_designs <- alist(
  "spl(x), even x" = fitting(lone(even(n)), y ~ spl(x)),
  "spl(x), correlated" = fitting(correlated(n, 0.6), y ~ spl(x)),
  "spl(x), growing noise" = fitting(growing(n), y ~ spl(x)),
  "pspl(x)" = fitting(lone(runif(n)), y ~ pspl(x)),
  "additive" = fitting(additive(n), y ~ g + spl(x) + spl(z)),
  "groups" = fitting(groups(4, n / 4), y ~ g * spl(x)),
  "subjects" = fitting(subjects(n / 10, 10), y ~ spl(x) + (1 | id)),
  "subjects, correlated" = fitting(subjects(n / 10, 10, 1, phi = 0.6), y ~ spl(x) + (1 | id)),
  "field" = fitting(field(round(sqrt(n)), round(sqrt(n))), y ~ pspl(row):pspl(col)),
  "field, correlated" = fitting(
    field(round(sqrt(n)), round(sqrt(n)), 0.6), y ~ pspl(row):pspl(col)
  ),
  "lspl(x)" = fitting(lone(1:n, sine(1:n / 12)), y ~ lspl(x, harmonics(12))),
  "Poisson" = fitting(drawn(n, function(f) rpois(n, exp(f + 1))), y ~ spl(x), family = poisson)
)
