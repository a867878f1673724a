//! One scaled response on a grid, with whichever filter suits it.

use super::grid::{Grid, Pool};
use super::lspline::Steps;
use super::{SortedScatter, Units};
use crate::error::Result;
use crate::search::{choose_guided, AtLambda, Criterion, Dispersion, Guide, Local, Objective};
use crate::smoother::cubic::{Cubic, Lane, Meeting};
use crate::smoother::range::positive;
use crate::smoother::rotation::EMPTY;
use crate::smoother::start::Start;
use crate::smoother::sweep::Probes;
use crate::smoother::{Dynamics, Smoother, Spread, StateSpace, Target};
use nalgebra::{DMatrix, DVector};

/// Bins guide the search if each can have the least number of rows. They get the usual number
/// unless that makes them too few.
const LEAST_BINS: usize = 2048;
const BIN_ROWS: (usize, usize) = (12, 150);

pub struct GridCurve<'a> {
    design: &'a SortedScatter<'a>,
    pub grid: &'a Grid<'a>,
    response: Vec<f64>,
    within: Option<DMatrix<f64>>,
    dispersion: Dispersion,
}

pub struct Smooth {
    pub local: Local,
    /// The curve at each row of the grid.
    pub values: Vec<f64>,
    /// Of the covariates.
    pub coefficients: DVector<f64>,
    /// Of the curve's projection and those coefficients, per unit sigma^2, if it was asked for.
    pub covariance: Option<DMatrix<f64>>,
}

/// The curve at some first rows, summed into its projection if `sums` is its order.
struct Values<'a> {
    design: &'a SortedScatter<'a>,
    grid: &'a Grid<'a>,
    count: usize,
    sums: usize,
}

impl Probes for Values<'_> {
    fn count(&self) -> usize {
        self.count
    }

    fn row(&self, probe: usize) -> usize {
        probe
    }

    fn target(&self, _: usize) -> Target<'_> {
        Target::State(self.design.polynomial.derivative(0))
    }

    fn covariate(&self, _: usize, _: usize) -> f64 {
        0.0
    }

    fn sums(&self) -> usize {
        self.sums
    }

    fn shares(&self, probe: usize, shares: &mut [f64]) {
        if self.grid.opens_knot(probe) {
            let time = self.grid.times[probe];
            match &self.design.lspline {
                Some(lspline) => lspline.shares(time, shares),
                None => self.design.projection.shares(time, shares),
            }
        } else {
            shares.fill(0.0);
        }
    }
}

impl SortedScatter<'_> {
    /// The response on the rows themselves.
    pub(super) fn unpooled(&self, response: Vec<f64>) -> GridCurve<'_> {
        GridCurve {
            design: self,
            grid: &self.grid,
            response,
            within: None,
            dispersion: Dispersion::Profiled,
        }
    }

    /// The user's response, scaled, with its dispersion.
    pub(super) fn scaled(&self, y: &[f64]) -> Result<(GridCurve<'_>, Units)> {
        let (response, units) = self.response(y)?;
        let mut curve = self.curve(response);
        curve.dispersion = self
            .problem
            .dispersion
            .in_units_of(units.scale * self.weight_scale.sqrt());
        Ok((curve, units))
    }

    pub(super) fn curve(&self, response: Vec<f64>) -> GridCurve<'_> {
        let curve = self.unpooled(response);
        match &self.ties {
            Some(ties) => curve.pooled(ties),
            None => curve,
        }
    }

    /// A root of the covariates' cross-products after the polynomial is removed.
    pub(super) fn residual_root(&self) -> Result<DMatrix<f64>> {
        let curve = self.unpooled(vec![0.0; self.nobs()]);
        let nothing = curve.values(0, 0);
        let sweep = |smoother: Smoother| smoother.sweep(&[f64::INFINITY], &nothing, Spread::None);
        Ok(curve.general(sweep)?.swap_remove(0).regression)
    }
}

impl<'a> GridCurve<'a> {
    fn pooled(&self, pool: &'a Pool) -> Self {
        let (response, mut within) = pool.summarise(self.grid, &self.response);
        if let Some(earlier) = &self.within {
            let size = earlier.nrows();
            within = within.insert_rows(0, size, 0.0);
            within.rows_mut(0, size).copy_from(earlier);
        }
        Self {
            design: self.design,
            grid: &pool.grid,
            response,
            within: Some(within),
            dispersion: self.dispersion,
        }
    }

    fn values(&self, count: usize, sums: usize) -> Values<'a> {
        Values {
            design: self.design,
            grid: self.grid,
            count,
            sums,
        }
    }

    /// Runs `work` on the general smoother.
    pub fn general<R>(&self, work: impl FnOnce(Smoother) -> R) -> R {
        let (design, grid) = (self.design, self.grid);
        let covariates: Vec<&[f64]> = grid.covariates.iter().map(Vec::as_slice).collect();
        work(Smoother {
            model: StateSpace {
                times: &grid.times,
                weights: grid.full_weights(),
                response: &self.response,
                covariates: &covariates,
                series: &grid.series,
                dynamics: grid
                    .steps
                    .as_ref()
                    .map_or(Dynamics::Polynomial(&design.polynomial), Steps::dynamics),
            },
            nonnegative: false,
            starts: vec![Start::free(design.problem.order)],
            nobs: design.nobs(),
            log_weights: design.log_weights,
            range: grid.range,
            within: self.within.as_ref(),
            dispersion: self.dispersion,
        })
    }

    /// The likelihood's parts, except those that only a comparison of systems needs.
    #[inline(always)]
    fn evaluation(&self, (meeting, lane): (&Meeting, &Lane)) -> AtLambda {
        let within = self.within.as_ref().map_or(0.0, DMatrix::norm_squared);
        AtLambda {
            lambda: lane.lambda,
            rss: meeting.rss + within + EMPTY,
            log_determinant: meeting.log_determinant - self.design.log_weights,
            contrasts: self.design.nobs() - 2,
            rank: 2,
            log_information: f64::NAN,
            dispersion: self.dispersion,
        }
    }

    pub fn knots(&self) -> usize {
        self.design.knots()
    }

    fn bin_rows(&self) -> usize {
        (self.grid.times.len() / LEAST_BINS).min(BIN_ROWS.1)
    }

    /// Bins are good while the smoother's bandwidth h, with h^(2m) = lambda / density, is above
    /// their width. Below that, steps of about three in h let the search's bounds close.
    fn rough_lambdas(&self, bins: &Pool) -> (f64, Vec<f64>) {
        let (times, polynomial) = (&self.grid.times, &self.design.polynomial);
        let power = 2 * polynomial.order as i32;
        let scales = bins
            .runs
            .iter()
            .zip(&bins.grid.weights)
            .map(|(run, weight)| {
                weight
                    * (polynomial.scale * (times[run.end - 1] - times[run.start])).powi(power - 1)
            });
        let trusted = scales.fold(self.grid.range.0, f64::max) * 1.5_f64.powi(power);
        let finest = 0.4 / self.bin_rows() as f64;
        let count = (finest.ln() / -2.7_f64.ln()).ceil();
        let ratio = finest.powf(f64::from(power) / count);
        let rough = (1..=count as i32).map(|step| trusted * ratio.powi(step));
        (
            trusted,
            rough.filter(|&lambda| lambda > self.grid.range.0).collect(),
        )
    }

    pub fn choose(&self, criterion: Criterion) -> Result<f64> {
        let (design, rows) = (self.design, self.grid.times.len());
        let bins = design.bins.get_or_init(|| {
            let count = self.bin_rows();
            let width = 1.25 * count as f64 / (design.polynomial.scale * rows as f64);
            (count >= BIN_ROWS.0).then(|| design.pool(self.grid, count, width))?
        });
        let Some(bins) = bins else {
            return choose_guided(self, criterion, None);
        };
        let (trusted, rough) = self.rough_lambdas(bins);
        let guide = Guide {
            objective: &self.pooled(bins),
            trusted,
            rough,
        };
        choose_guided(self, criterion, Some(&guide))
    }

    /// The smooth of u / w, for weights u on the knots, has the inner product u'(W + lambda K)^-1 u
    /// with them. That is a variance of the projection, and also sum u^2 / w less their rss.
    fn smooth_cubic(mut self, cubic: Cubic, lambda: f64, spread: bool) -> Result<Smooth> {
        let projection = &self.design.projection;
        let (level, slope) = (1.0 / projection.norms[0], 1.0 / projection.norms[1]);
        let offset = -projection.centre() * slope;
        let lines = [(level, 0.0), (offset, slope), (level + offset, slope)];
        let mut lanes = Local::stencil(lambda).map(Lane::new).to_vec();
        // Without weights or ties u is a straight line, whose rss is zero.
        if spread && (!self.grid.weights.is_empty() || self.design.knots() < self.response.len()) {
            lanes.extend(lines.map(|(constant, trend)| Lane {
                lambda,
                response: 0.0,
                constant,
                trend,
            }));
        }
        let meetings = cubic.smooth(&mut self.response, &lanes)?;
        let stencil = [0, 1, 2, 3].map(|lane| self.evaluation((&meetings[lane], &lanes[lane])));
        let covariance = spread.then(|| {
            let squares = self.share_squares();
            let [first, second, both] =
                [4, 5, 6].map(|lane| meetings.get(lane).map_or(0.0, |meeting| meeting.rss));
            let cross = 0.5 * (both - first - second);
            squares - DMatrix::from_row_slice(2, 2, &[first, cross, cross, second])
        });
        Ok(Smooth {
            local: Local::new(&stencil),
            values: self.response,
            coefficients: DVector::zeros(0),
            covariance,
        })
    }

    /// sum u u' / w, for the rows at which the cubic filter meets each knot.
    fn share_squares(&self) -> DMatrix<f64> {
        let (grid, projection) = (self.grid, &self.design.projection);
        let Some(cubic) = grid
            .cubic(&self.design.polynomial)
            .filter(|_| !grid.weights.is_empty())
        else {
            return DMatrix::from_diagonal(&DVector::from_fn(2, |j, _| 1.0 / projection.norms[j]));
        };
        let (mut sums, mut shares) = ([0.0; 3], [0.0; 2]);
        for (row, weight) in grid.weights.iter().enumerate() {
            let closes_knot = || row + 1 == grid.times.len() || grid.opens_knot(row + 1);
            if if row < cubic.middle {
                grid.opens_knot(row)
            } else {
                closes_knot()
            } {
                projection.shares(grid.times[row], &mut shares);
                sums[0] += shares[0] * shares[0] / weight;
                sums[1] += shares[0] * shares[1] / weight;
                sums[2] += shares[1] * shares[1] / weight;
            }
        }
        DMatrix::from_row_slice(2, 2, &[sums[0], sums[1], sums[1], sums[2]])
    }

    /// Lambda, raised if need be so that a whole stencil lies above the least that is evaluated.
    pub fn raised(&self, lambda: f64) -> f64 {
        lambda.max(2.0 * positive(0.0, self.grid.range))
    }

    pub fn smooth(self, lambda: f64, spread: bool) -> Result<Smooth> {
        let lambda = self.raised(lambda);
        if let Some(cubic) = self.grid.cubic(&self.design.polynomial) {
            return self.smooth_cubic(cubic, lambda, spread);
        }
        let (m, p) = (self.design.problem.order, self.grid.covariates.len());
        let values = self.values(self.grid.times.len(), if spread { m } else { 0 });
        let kind = if spread {
            Spread::Variance
        } else {
            Spread::None
        };
        let result = self
            .general(|smoother| smoother.sweep(&[lambda], &values, kind))?
            .swap_remove(0);
        let mut inverse = DMatrix::identity(p, p);
        let root = &result.regression;
        root.view((0, 0), (p, p))
            .solve_upper_triangular_mut(&mut inverse);
        let covariance = spread.then(|| {
            let mut loadings =
                (-result.sum_smooths.columns(0, p) * &inverse).resize_vertically(m + p, 0.0);
            loadings.rows_mut(m, p).copy_from(&inverse);
            &loadings * loadings.transpose()
                + result.sum_covariance.clone().resize(m + p, m + p, 0.0)
        });
        Ok(Smooth {
            local: Local::at(&self, &[lambda])?[0],
            coefficients: inverse * root.column(p).rows(0, p),
            values: result.mean,
            covariance,
        })
    }
}

impl Objective for GridCurve<'_> {
    fn evaluate(&self, lambdas: &[f64]) -> Result<Vec<AtLambda>> {
        let Some(cubic) = self.grid.cubic(&self.design.polynomial) else {
            return self.general(|smoother| smoother.evaluate(lambdas));
        };
        let lane = |&lambda: &f64| Lane::new(positive(lambda, self.grid.range));
        let lanes: Vec<Lane> = lambdas.iter().map(lane).collect();
        let meetings = cubic.evaluate(&self.response, &lanes)?;
        Ok(meetings
            .iter()
            .zip(&lanes)
            .map(|pair| self.evaluation(pair))
            .collect())
    }

    fn is_profiled(&self) -> bool {
        self.dispersion == Dispersion::Profiled
    }

    fn lambda_range(&self) -> (f64, f64) {
        self.grid.range
    }
}
