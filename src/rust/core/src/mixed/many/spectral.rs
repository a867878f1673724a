//! One variance component, diagonalised once for all responses (Welham, slide 27).
//!
//! With `R'R = D'D`, and `X = Q T` and `Z` whitened, take the singular value decomposition
//! `(I - Q Q') Z R^-1 = U S V'`. In the rotated response `z = U'y`, with eigenvalues `mu = S^2`,
//!
//! ```text
//! rss = rest + sum z^2 / (1 + mu / lambda),        log det = sum log(1 + mu / lambda) + constant.
//! ```
//!
//! For K effects this costs O(n K^2 + K^3) once, O(n K) for a response, and O(K) for a likelihood.
//! No cross-product is formed, but the singular values have absolute errors. Whatever those could
//! spoil is declined here, and left to the sparse equations.

use crate::error::Result;
use crate::mixed::design::columns::Scaling;
use crate::mixed::design::residual::Whitening;
use crate::mixed::design::rows::Rows;
use crate::mixed::design::spec::Smoothness;
use crate::mixed::likelihood::balance::TOP;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::Model;
use crate::mixed::report::coefficients::coefficient_functionals;
use crate::mixed::report::fit::{MixedFit, TermFit};
use crate::numeric::brent;
use crate::search::{choose, AtLambda, Criterion, Dispersion, Objective};
use nalgebra::{DMatrix, DVector, Matrix2};

/// Relative to the norm of `Z R^-1`, each singular value must be rounding error or well above it.
const NEGLIGIBLE: f64 = 1e-14;
const RESOLVED: f64 = 1e-10;
/// The most by which a fit may magnify the decomposition's rounding error.
const MAGNIFICATION: f64 = 1e7;
/// A scale this far beyond the least singular value interpolates. The sparse equations, which serve
/// the fit later, lose digits at larger ones.
const INTERPOLATING: f64 = 1e6;
/// The sparse fit of a response costs like this many multiplications for each effect and each row.
const SPARSE_COST: (f64, f64) = (3e4, 500.0);
/// The most multiplications in the decomposition, which cannot be interrupted.
const MAX_COST: f64 = 2e9;
/// The most values in a dense copy of the design.
const MAX_VALUES: usize = 1 << 22;

pub struct Spectrum<'a> {
    model: &'a Model<'a>,
    whitening: Whitening<'a>,
    /// `Q` and `U`.
    fixed: DMatrix<f64>,
    random: DMatrix<f64>,
    /// `mu`, falling and positive.
    eigenvalues: Vec<f64>,
    /// The effects whose fitted values are the columns of `Q`, then those of `U`.
    effects: DMatrix<f64>,
    /// The reported fixed effects as functionals of the effects, and those of the constant one.
    reported: DMatrix<f64>,
    constant: DVector<f64>,
    norm: f64,
    /// The scale that stands for interpolation.
    top: f64,
    /// The log-likelihood less its parts that depend on the response or on lambda.
    base: f64,
    contrasts: usize,
}

/// A standardised response in the coordinates of a spectrum.
struct Rotated<'a> {
    spectrum: &'a Spectrum<'a>,
    scaling: Scaling,
    fixed: DVector<f64>,
    random: DVector<f64>,
    rest: f64,
}

/// Whether the model is one curve of unknown smoothness with a free level, and `responses` are
/// enough to repay the decomposition.
fn suits(model: &Model, responses: usize) -> bool {
    let (spec, size) = (&model.design.spec, model.ncols());
    let one_curve = matches!(
        (&model.components[..], &model.scales[..]),
        ([component], [scale]) if component.to_reported.is_empty()
            && !scale.columns.is_empty()
            && scale.smoothness == Smoothness::Estimated
    );
    let (effects, rows) = (size as f64, spec.frame.nrows as f64);
    let sparse = responses as f64 * (SPARSE_COST.0 * effects + SPARSE_COST.1 * rows);
    one_curve
        && spec.residual.parameter_count() == 0
        && spec.dispersion == Dispersion::Profiled
        && model.shapes.is_empty()
        && spec.curves.iter().all(|curve| curve.0.offset.is_none())
        && model.fixed.constant.is_some()
        && spec.frame.nrows > model.fixed.rank() + 1
        && spec.frame.nrows * size <= MAX_VALUES
        && effects * effects * (10.0 * effects + 4.0 * rows) <= sparse.min(MAX_COST)
}

/// `[Z X]`, whitened.
fn dense_design(model: &Model, whitening: &Whitening) -> DMatrix<f64> {
    let mut design = DMatrix::zeros(model.design.spec.frame.nrows, model.ncols());
    Rows::plain(model.design).for_each_entry(|row, raw, value| {
        let entries = model.map.row(raw);
        entries.for_each(|(j, weight)| design[(row, j)] += value * weight);
    });
    let columns = design.as_slice().chunks(design.nrows());
    DMatrix::from_iterator(
        design.nrows(),
        design.ncols(),
        columns.flat_map(|c| whitening.times(c)),
    )
}

impl<'a> Spectrum<'a> {
    /// `None` if the model does not suit it. `likelihood` may have any response.
    pub fn new(likelihood: &Likelihood<'a>, responses: usize) -> Option<Self> {
        let model = likelihood.model;
        if !suits(model, responses) {
            return None;
        }
        let (size, rank) = (model.first_fixed(), model.fixed.rank());
        let whitening = Whitening::new(model.design, likelihood.response.weights(), &[]);
        let design = dense_design(model, &whitening);
        let root = model.prior.rows.to_dense().columns(0, size).qr().r();
        let random = root.tr_solve_upper_triangular(&design.columns(0, size).transpose())?;
        let (mut random, norm) = (random.transpose(), random.norm());
        let (fixed, triangle) = design.columns(size, rank).qr().unpack();
        let shared = fixed.tr_mul(&random);
        random -= &fixed * &shared;
        random -= &fixed * fixed.tr_mul(&random);

        let svd = random
            .clone()
            .try_svd(true, true, f64::EPSILON, 100 * size)?;
        let above = |floor: f64| svd.singular_values.iter().filter(|&&s| s > floor).count();
        let count = above(NEGLIGIBLE * norm);
        if count == 0 || above(RESOLVED * norm) < count {
            return None;
        }
        let values = svd.singular_values.rows(0, count);
        let left = svd.u?.columns(0, count).into_owned();
        let mut right = svd.v_t?.rows(0, count).transpose();
        if (&random * &right - &left * DMatrix::from_diagonal(&values)).amax() > NEGLIGIBLE * norm {
            return None;
        }
        right *= DMatrix::from_diagonal(&values.map(f64::recip));

        let inverse = triangle.solve_upper_triangular(&DMatrix::identity(rank, rank))?;
        let mut effects = DMatrix::zeros(model.ncols(), rank + count);
        let mut place =
            |at, block: DMatrix<f64>| effects.view_mut(at, block.shape()).copy_from(&block);
        place((0, rank), root.solve_upper_triangular(&right)?);
        place((size, rank), -&inverse * (shared * right));
        place((size, 0), inverse);

        let mut constant = DVector::zeros(rank);
        let entries = model.fixed.constant.iter().flatten();
        entries.for_each(|&(j, value)| constant[j] = value);
        model.fixed.report(constant.as_mut_slice());
        let information: f64 = triangle.diagonal().iter().map(|t| (t * t).ln()).sum();
        Some(Self {
            model,
            base: -0.5
                * (information + whitening.log_determinant() + model.fixed.log_determinant()),
            whitening,
            fixed,
            random: left,
            eigenvalues: values.iter().map(|s| s * s).collect(),
            effects,
            reported: coefficient_functionals(model, true),
            constant,
            norm,
            top: (TOP * likelihood.balance.scales[0]).min(INTERPOLATING / values[count - 1]),
            contrasts: design.nrows() - rank,
        })
    }

    fn least(&self) -> f64 {
        self.eigenvalues[self.eigenvalues.len() - 1]
    }

    fn can_interpolate(&self) -> bool {
        self.eigenvalues.len() == self.contrasts
    }

    fn is_accurate(&self, scale: f64) -> bool {
        self.norm * scale.min(self.least().sqrt().recip()) <= MAGNIFICATION
    }

    fn rotate(&self, y: &[f64]) -> Rotated<'_> {
        let scaling = Scaling::of(y);
        let scaled: Vec<f64> = y
            .iter()
            .map(|y| (y - scaling.centre) / scaling.spread)
            .collect();
        let mut rest = DVector::from(self.whitening.times(&scaled));
        let [fixed, random] = [&self.fixed, &self.random].map(|basis| {
            let coordinates = basis.tr_mul(&rest);
            rest.gemv(-1.0, basis, &coordinates, 1.0);
            coordinates
        });
        Rotated {
            spectrum: self,
            scaling,
            fixed,
            random,
            rest: if self.can_interpolate() {
                0.0
            } else {
                rest.norm_squared()
            },
        }
    }

    /// The raw coefficients of the fit to `y` at a relative standard deviation, if accurate.
    pub fn raw_coefficients(&self, y: &[f64], scale: f64) -> Option<Vec<f64>> {
        self.is_accurate(scale).then(|| {
            let rotated = self.rotate(y);
            rotated.raw_coefficients(&rotated.effects(scale))
        })
    }

    /// The REML fit, or `None` for a response that is all but free of noise.
    pub fn fit(&self, y: &[f64], fitted: &mut [f64]) -> Result<Option<MixedFit>> {
        let rotated = self.rotate(y);
        if rotated.is_noiseless() {
            return Ok(None);
        }
        let scale = rotated.best_scale()?;
        if !self.is_accurate(scale) {
            return Ok(None);
        }
        let effects = rotated.effects(scale);
        Rows::plain(self.model.design).times(&rotated.raw_coefficients(&effects), fitted)?;
        Ok(Some(rotated.report(scale, &effects)))
    }
}

impl Objective for Rotated<'_> {
    fn evaluate(&self, lambdas: &[f64]) -> Result<Vec<AtLambda>> {
        let at = |&lambda: &f64| self.at(lambda.max(1e-16 * self.spectrum.least()));
        Ok(lambdas.iter().map(at).collect())
    }

    fn lambda_range(&self) -> (f64, f64) {
        // Beside a small `rest`, the sum of squares goes on falling below the least eigenvalue.
        let reach = match self.rest / self.random.norm_squared() {
            0.0 => 1.0,
            share => (share / self.spectrum.contrasts as f64).min(1.0),
        };
        (
            1e-4 * reach * self.spectrum.least(),
            1e4 * self.spectrum.eigenvalues[0],
        )
    }
}

impl Rotated<'_> {
    /// Whether the fixed effects, or those and the curve, leave nothing but rounding error.
    fn is_noiseless(&self) -> bool {
        let left = self.rest + self.random.norm_squared();
        let shift = (self.scaling.centre / self.scaling.spread).powi(2);
        let floor = (1e-12 + 1e-24 * shift) * (left + self.fixed.norm_squared());
        left <= floor || (self.rest <= floor && !self.spectrum.can_interpolate())
    }

    fn at(&self, lambda: f64) -> AtLambda {
        let (mut rss, mut log_determinant, mut product) = (self.rest, 0.0, 1.0_f64);
        let ratio = lambda.recip();
        for (mu, z) in self.spectrum.eigenvalues.iter().zip(self.random.as_slice()) {
            let variance = 1.0 + mu * ratio;
            rss += z * z / variance;
            product *= variance;
            if product > 1e200 {
                log_determinant += std::mem::replace(&mut product, 1.0).ln();
            }
        }
        AtLambda {
            lambda,
            rss,
            log_determinant: log_determinant + product.ln(),
            contrasts: self.spectrum.contrasts,
            ..AtLambda::default()
        }
    }

    /// With `h` the share of each direction that is fitted: `sum h`, and `sum (1 - h) z^2` times
    /// one (with `rest`), `h` and `h^2`.
    fn moments(&self, ratio: f64) -> (f64, [f64; 3]) {
        let (mut edf, mut sums) = (0.0, [self.rest, 0.0, 0.0]);
        for (mu, z) in self.spectrum.eigenvalues.iter().zip(self.random.as_slice()) {
            let left = (1.0 + mu * ratio).recip();
            let (share, squares) = (mu * ratio * left, left * z * z);
            edf += share;
            sums = [
                sums[0] + squares,
                sums[1] + share * squares,
                sums[2] + share * share * squares,
            ];
        }
        (edf, sums)
    }

    /// The global maximum, finished on the exact gradient.
    fn best_scale(&self) -> Result<f64> {
        let mut log_ratio = -choose(self, Criterion::Reml)?.ln();
        let gradient = |log_ratio: f64| {
            let (edf, [rss, explained, _]) = self.moments(log_ratio.exp());
            edf - self.spectrum.contrasts as f64 * explained / rss
        };
        let (low, high) = (log_ratio - 1e-3, log_ratio + 1e-3);
        if log_ratio.is_finite() && gradient(low) < 0.0 && gradient(high) > 0.0 {
            log_ratio = brent::root(|at| Ok(gradient(at)), low, high, 1e-10)?;
        }
        Ok((0.5 * log_ratio).exp().min(self.spectrum.top))
    }

    fn effects(&self, scale: f64) -> DVector<f64> {
        let shrunk = self.spectrum.eigenvalues.iter().zip(&self.random);
        let shrunk = shrunk.map(|(mu, z)| z / (1.0 + (mu * scale * scale).recip()));
        let coordinates = self.fixed.iter().copied().chain(shrunk);
        let effects = &self.spectrum.effects;
        effects * (DVector::from_iterator(effects.ncols(), coordinates) * self.scaling.spread)
    }

    fn raw_coefficients(&self, effects: &DVector<f64>) -> Vec<f64> {
        let model = self.spectrum.model;
        let mut raw = model.map.times(effects.as_slice());
        raw[model.design.constant()] += self.scaling.centre;
        raw
    }

    fn report(&self, scale: f64, effects: &DVector<f64>) -> MixedFit {
        let (spectrum, model, ratio) = (self.spectrum, self.spectrum.model, scale * scale);
        let (Scaling { centre, spread }, contrasts) = (self.scaling, spectrum.contrasts as f64);
        let (at, (edf, [rss, explained, working])) = (self.at(ratio.recip()), self.moments(ratio));
        let variance = at.sigma2() * spread * spread;
        let interpolates = contrasts - edf < 1e-6;
        let residual = if interpolates { 0.0 } else { variance };

        // The average information about the logs of the ratio and of sigma^2.
        let information = Matrix2::new(working, explained, explained, rss) / (2.0 * at.sigma2());
        let errors = match information.cholesky().map(|factor| factor.inverse()) {
            _ if interpolates => [f64::NAN; 2],
            _ if ratio == 0.0 => [f64::NAN, (2.0 / contrasts).sqrt()],
            Some(covariance) => [covariance.sum().sqrt(), covariance[(1, 1)].sqrt()],
            None => [f64::NAN; 2],
        };

        let mut coefficients = vec![f64::NAN; model.design.spec.fixed.len()];
        let estimates = spectrum.reported.tr_mul(effects) + &spectrum.constant * centre;
        let kept = model.fixed.kept.iter().zip(&estimates);
        kept.for_each(|(&j, &estimate)| coefficients[j] = estimate);
        MixedFit {
            parameters: Parameters {
                scales: vec![scale],
                factors: Vec::new(),
                shapes: Vec::new(),
                residual: Vec::new(),
            },
            orthogonal: model.orthogonal,
            converged: true,
            log_likelihood: at.restricted() - contrasts * spread.ln() + spectrum.base,
            sigma: residual.sqrt(),
            edf: edf + model.fixed.rank() as f64,
            rank: model.fixed.rank(),
            coefficients,
            terms: vec![TermFit {
                variances: vec![(variance * ratio, variance * ratio * errors[0])],
                lambdas: vec![if interpolates { 0.0 } else { ratio.recip() }],
                edf: vec![edf],
                ..TermFit::default()
            }],
            residual_variances: vec![(residual, residual * errors[1])],
            phi: Vec::new(),
        }
    }
}
