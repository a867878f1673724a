destination: .build/site

template:
  bootstrap: 5

reference:
  - title: Fitting
    contents: [mixspline, smoothing_spline, odespline, mixspline_many]
  - title: Families
    contents: [families]
  - title: Curve terms
    contents: [spl, pspl, shapes, tpspl, lspl, genspl, harmonics, linear_operator]
  - title: Residual structures
    contents: [ar1, independent, variance-functions]
  - title: Using a fit
    contents:
      - variance_components
      - heritability
      - VarCorr.mixspline
      - mixspline-methods
      - mixspline-terms
      - mixspline-influence
      - predict.mixspline
      - plot.mixspline
      - summary.mixspline
      - update.mixspline
      - turning_points
      - curve_difference
      - curve_area
  - title: Testing and choosing
    contents:
      - anova.mixspline
      - spline_test
      - lack_of_fit
      - check_assumptions
      - AIC.mixspline
      - compare_fits
      - average_fits
  - title: Bases, penalties and constraints
    contents:
      - bspline_basis
      - power_basis
      - natural_basis
      - difference_penalty
      - derivative_penalty
      - ridge_penalty
      - natural
      - periodic
      - through
      - penalty_matrix
      - change_basis
      - transform_penalty
      - as_mixed
  - title: Differential equations
    contents:
      - reactions
      - linear_ode
      - check_system
      - mean_power
      - odespline-methods
      - predict.odespline
      - ode_endpoints
      - ode_states
      - plot.odespline
  - title: With other packages
    contents: [tidy.mixspline, mixspline-emmeans, autoplot.mixspline]
