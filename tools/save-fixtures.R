# Saves a small fit of each class, with its predictions, for the current format. Run it once for
# each format: every later version must open these files.

library(mixspline)

rats <- nlme::BodyWeight[nlme::BodyWeight$Rat %in% c(1:3, 9:11), ]
rats <- data.frame(weight = rats$weight, day = rats$Time, rat = format(rats$Rat), diet = rats$Diet)
speeds <- data.frame(speed = c(3, 12.5, 24))
days <- data.frame(day = c(5, 40), rat = rats$rat[[1]], diet = "1")
quadratic <- mixspline(dist ~ pspl(speed, diff = 3), cars)
drug <- reactions(ka = "gut -> blood", ke = "blood ->")
first <- Theoph[Theoph$Time == 0, ]
doses <- data.frame(Subject = first$Subject, time = 0, amount = first$Dose, into = "gut")
cases <- list(
  smoother = list(fit = mixspline(dist ~ spl(log(speed)), cars), newdata = speeds),
  mixed = list(
    fit = mixspline(weight ~ diet * pspl(day) + (spl(day) | rat), rats,
      residual = ar1(~ day | rat)
    ),
    newdata = days
  ),
  l_spline = list(
    fit = mixspline(weight ~ lspl(day, harmonics(50, trend = 1)) + (1 | rat), rats), newdata = days
  ),
  ode = list(
    fit = odespline(conc ~ Time, Theoph[Theoph$Subject == 1, ], drug, "blood"),
    newdata = data.frame(Time = c(1, 10))
  ),
  population = list(
    fit = odespline(conc ~ Time, Theoph, drug, "blood / V", series = ~Subject, doses = doses),
    newdata = data.frame(Time = c(1, 10), Subject = "1")
  ),
  stand_ins = list(
    fit = mixspline(mag ~ spl(depth) + spl(long) + (1 | stations), quakes),
    newdata = quakes[c(1, 500), ]
  ),
  many = list(
    fit = mixspline(cbind(dist, root = sqrt(dist)) ~ pspl(speed), cars), newdata = speeds
  ),
  average = list(
    fit = average_fits(mixspline(dist ~ pspl(speed, diff = 1), cars), quadratic), newdata = speeds
  )
)
for (name in names(cases)) {
  cases[[name]]$expected <- predict(cases[[name]]$fit, cases[[name]]$newdata, se.fit = TRUE)
}

path <- file.path("tests/testthat/fixtures", paste0("format-", quadratic$format, ".rds"))
stopifnot(!file.exists(path))
dir.create(dirname(path), showWarnings = FALSE)
saveRDS(cases, path, compress = "xz")
