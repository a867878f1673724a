//! The smoother's side of the search under a family: the iteration of Durbin and Koopman, in O(n).
//!
//! With `t = -log lambda` and `H` the hat matrix, `d eta / dt = (I - H) eta`. So one more smooth
//! gives both the tilt's part of the gradient and the average information.

use super::{Choice, Scatter, ScatterFit, SortedScatter};
use crate::error::{Error, Result};
use crate::family::{
    descend, estimate, find_mode, Fitted, Laplace, Maxima, Observations, Point, Precision, Shape,
    Slopes, Solved, Solver, Working,
};
use crate::search::{outline, Dispersion, Objective};
use nalgebra::{DMatrix, DVector};
use std::cell::RefCell;
use std::rc::Rc;

/// A working model's maximum within this deviance of its best may be the true best.
const NEAR: f64 = 3.0;
/// One whose log lambda is closer than this to another is the same.
const SAME: f64 = 2.0;

struct FamilySmoother<'a> {
    design: &'a SortedScatter<'a>,
    observations: &'a Observations<'a>,
    choice: Choice,
    /// Of the working models.
    dispersion: Dispersion,
    latest: RefCell<Option<(Rc<Working>, Rc<SortedScatter<'a>>)>>,
}

impl SortedScatter<'_> {
    fn working(&self, working: &Working, dispersion: Dispersion) -> Result<SortedScatter<'_>> {
        let problem = Scatter {
            dispersion,
            ..self.problem
        };
        SortedScatter::from_sorted(
            problem,
            Some(&working.weights),
            self.rows.clone(),
            self.grid.times[..].into(),
        )
    }

    /// The user's lambdas outside which the fit is at its limit.
    fn limits(&self) -> (f64, f64) {
        let ((least, most), unit) = (self.grid.range, self.lambda_unit());
        (least * unit, most * unit)
    }

    /// The smooth of `y`, with its penalised sum of squares and `log det C - log det D'D`.
    fn smoothed(&self, y: &[f64], lambda: f64) -> Result<(Vec<f64>, f64, f64)> {
        let ((curve, units), mut fitted) = (self.scaled(y)?, vec![0.0; y.len()]);
        let smooth = curve.smooth(lambda / self.lambda_unit(), false)?;
        self.write_fitted(&smooth, units, &mut fitted);
        let at = smooth.local.evaluation;
        let units_of_rows = self.log_weights + self.rank() as f64 * self.weight_scale.ln();
        Ok((
            fitted,
            at.rss * units.scale.powi(2) * self.weight_scale,
            at.log_determinant + units_of_rows + 2.0 * self.log_volume(),
        ))
    }

    /// As `fit`, with the linear predictor less any offset for the fitted values.
    pub fn fit_family(
        &self,
        observations: &Observations,
        choice: Choice,
        fitted: &mut [f64],
    ) -> Result<(ScatterFit, Fitted<f64>)> {
        if self.resolve(choice)? == Err(0.0) {
            return Err(Error::input(
                "A spline that interpolates has no likelihood under this family. Give a positive \
                 `lambda` or fewer `df`, or make the variable a factor.",
            ));
        }
        let solver = FamilySmoother {
            design: self,
            observations,
            choice,
            dispersion: observations.working_dispersion(),
            latest: RefCell::new(None),
        };
        let lost = Error::Numerical("The search for lambda found no maximum.".into());
        let found = estimate(observations, &solver)?.ok_or(lost)?;
        let (design, z) = (
            self.working(&found.working, found.dispersion)?,
            &found.working.response,
        );
        let estimated = matches!(choice, Choice::Reml);
        let mut fit = design.fit_as(
            z,
            (Choice::Lambda(found.parameters), estimated),
            true,
            fitted,
        )?;
        // The family's dispersion is not quite its working model's.
        let inflation = found.shape.dispersion / fit.summary.sigma.powi(2);
        fit.variance_errors
            .iter_mut()
            .for_each(|error| *error *= inflation);
        fit.summary.sigma = found.shape.dispersion.sqrt();
        fit.summary.variance = found.shape.dispersion / found.parameters;
        fit.summary.loglik = found.log_likelihood;
        Ok((fit, found))
    }
}

impl<'a> FamilySmoother<'a> {
    /// The rows with the weights of a working model. The latest are kept.
    fn weighted(&self, working: &Rc<Working>) -> Result<Rc<SortedScatter<'a>>> {
        let design = match self
            .latest
            .take()
            .filter(|known| Rc::ptr_eq(&known.0, working))
        {
            Some(known) => known.1,
            None => Rc::new(self.design.working(working, self.dispersion)?),
        };
        self.latest
            .replace(Some((Rc::clone(working), Rc::clone(&design))));
        Ok(design)
    }

    fn is_estimated(&self) -> bool {
        matches!(self.choice, Choice::Reml)
    }

    /// The lambda that the choice gives in a working model.
    fn choose(&self, design: &SortedScatter, working: &Working) -> Result<f64> {
        Ok(match design.resolve(self.choice)? {
            Ok(criterion) => {
                let lambda = design.scaled(&working.response)?.0.choose(criterion)?;
                (lambda * design.lambda_unit()).max(design.limits().0)
            }
            Err(lambda) => lambda,
        })
    }

    fn evaluate(&self, lambda: f64, shape: Shape, from: Rc<Working>) -> Result<Point<f64>> {
        let family = (self.observations, shape);
        let mode = find_mode(family, from, Precision::Full, |working| {
            self.solve(working, &lambda)
        })?;
        let mut leverages = vec![0.0; mode.here.eta.len()];
        self.weighted(&mode.solved)?
            .leverages(lambda, &mut leverages)?;
        Ok(Point {
            parameters: lambda,
            laplace: Rc::new(Laplace::new(family, mode, leverages)?),
            converged: true,
        })
    }

    fn slopes(&self, point: &Point<f64>) -> Result<Slopes> {
        let Laplace {
            mode,
            shape,
            leverages,
            tilt,
            ..
        } = &*point.laplace;
        let (design, eta) = (self.weighted(&mode.solved)?, &mode.here.eta);
        let (smooth, rss, _) = design.smoothed(eta, point.parameters)?;
        let edf = leverages.iter().sum::<f64>() - mode.rank;
        let tilted = tilt
            .iter()
            .zip(eta)
            .zip(smooth)
            .map(|((tilt, eta), smooth)| tilt * (eta - smooth));
        let gradient = edf - mode.penalty / shape.dispersion + tilted.sum::<f64>();
        Ok(Slopes {
            gradient: DVector::from_element(1, gradient),
            curvature: DMatrix::from_element(1, 1, rss / shape.dispersion),
        })
    }
}

impl Solver for FamilySmoother<'_> {
    type Parameters = f64;

    fn solve(&self, working: &Rc<Working>, &lambda: &f64) -> Result<Solved> {
        let design = self.weighted(working)?;
        let (eta, rss, log_determinant) = design.smoothed(&working.response, lambda)?;
        Ok(Solved {
            penalty: rss - working.squares_about(&eta),
            eta,
            log_determinant,
            rank: design.rank() as f64,
        })
    }

    fn approach(&self, working: &Rc<Working>, _: Option<&f64>) -> Result<(f64, f64)> {
        let design = self.weighted(working)?;
        let lambda = self.choose(&design, working)?;
        let edf = match self.observations.has_shape() {
            true => design.profile(&working.response, &[lambda])?[0].edf,
            false => 0.0,
        };
        Ok((lambda, edf))
    }

    fn maxima(&self, working: &Rc<Working>, &from: &f64) -> Result<Option<Maxima<f64>>> {
        let (mut found, mut gain) = (vec![from], 0.0);
        if self.is_estimated() {
            let design = self.weighted(working)?;
            let ((least, most), unit) = (design.limits(), design.lambda_unit());
            let (curve, inside) = (design.scaled(&working.response)?.0, |lambda: f64| {
                lambda.clamp(least, most)
            });
            let dips = outline(&curve, (from / unit).max(curve.lambda_range().0))?.dips;
            let best = dips.first().map_or(0.0, |best| best.value);
            let is_other = |lambda: f64| (inside(lambda) / inside(from)).ln().abs() > SAME;
            found.retain(|_| {
                best > -NEAR || dips.first().is_some_and(|dip| !is_other(dip.lambda * unit))
            });
            for (rank, dip) in dips
                .iter()
                .enumerate()
                .filter(|(_, dip)| dip.value < best + NEAR)
            {
                if is_other(dip.lambda * unit) {
                    found.insert(rank.min(found.len()), inside(dip.lambda * unit));
                    gain = if rank == 0 { -best } else { gain };
                }
            }
        }
        Ok(Some(Maxima { found, gain }))
    }

    fn climb(
        &self,
        (&from, working): (&f64, Rc<Working>),
        shape: Shape,
        tolerance: f64,
    ) -> Result<Point<f64>> {
        if !self.is_estimated() {
            return self.evaluate(from, shape, working);
        }
        let (least, most) = self.weighted(&working)?.limits();
        let from = from.clamp(least, most);
        let (point, converged) = descend(
            (
                DVector::from_element(1, -from.ln()),
                self.evaluate(from, shape, working)?,
            ),
            (&[(-most.ln(), -least.ln())], tolerance),
            |point| (point.laplace.deviance, point.laplace.noise),
            |t, point| self.evaluate((-t[0]).exp(), shape, Rc::clone(&point.laplace.mode.solved)),
            |_, point| self.slopes(point),
        )?;
        Ok(Point { converged, ..point })
    }

    fn smoothest(&self, _: &Rc<Working>, &from: &f64) -> Result<f64> {
        Ok(if self.is_estimated() {
            f64::INFINITY
        } else {
            from
        })
    }

    fn snap(&self, point: Point<f64>) -> Result<Point<f64>> {
        let Laplace {
            mode,
            shape,
            leverages,
            deviance,
            noise,
            ..
        } = &*point.laplace;
        if !self.is_estimated() || leverages.iter().sum::<f64>() > mode.rank + 1e-2 {
            return Ok(point);
        }
        let limit = self.evaluate(f64::INFINITY, *shape, Rc::clone(&mode.solved))?;
        Ok(if limit.laplace.deviance <= deviance + noise {
            limit
        } else {
            point
        })
    }

    fn is_tied(&self) -> bool {
        matches!(self.choice, Choice::Df(_))
    }

    fn tie(&self, working: &Rc<Working>, &from: &f64) -> Result<(f64, f64)> {
        let lambda = self.choose(&*self.weighted(working)?, working)?;
        Ok((
            lambda,
            if lambda == from {
                0.0
            } else {
                (lambda / from).ln().abs()
            },
        ))
    }
}
