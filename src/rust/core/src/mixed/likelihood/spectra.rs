//! The likelihood along a scale of few effects, such as each level of a crowd, from one factor.
//!
//! Let `R'R` be the prior precision of a level's effects `u`, and `R C^-1 R' = U diag(h) U'`. Then
//! `d = 1 - h` are the degrees of freedom of its independent parts, `z = U' R u`. With its variance
//! times `r` and all else held, the log determinant and the sum of squares grow by
//!
//! ```text
//! sum log(h + r d),        (1 - r) sum z^2 / (h + r d).
//! ```
//!
//! A level costs the cube of its number of effects, whatever the number of levels.

use super::evaluation::Evaluation;
use super::Likelihood;
use crate::error::Result;
use crate::linalg::dense::Eigen;
use crate::linalg::multifrontal::Reach;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::Model;
use crate::numeric::runtime::check_interrupt;
use crate::search::quadrature::DevianceParts;
use nalgebra::{DMatrix, DVector};

/// A level with fewer degrees of freedom is raised to these, so that `1 - h` keeps its digits.
const FEWEST: f64 = 1e-3;
/// What rounding may then leave of the deviance, and of a part that the data do not see.
const TOLERATED: f64 = 1e-9;
const UNSEEN: f64 = 1e-11;
/// A level's spectrum costs less than evaluations along it, if the square of its number of effects
/// is below this times the number of scales.
const WORTHWHILE: usize = 1000;
/// The multiplications of a factorisation that take a quarter as long as one spectrum, over the cube
/// of its size.
const SPECTRUM_COST: f64 = 5.0;

pub struct LevelSpectrum {
    pub index: usize,
    /// `U' R`, on the level's columns.
    pub to_parts: DMatrix<f64>,
    pub freedom: DVector<f64>,
    /// `h` and `z^2` of each part that the data see.
    parts: Vec<(f64, f64)>,
}

pub struct Spectra<'a> {
    /// The parameters that were given, but for levels that were raised.
    pub at: Evaluation<'a>,
    /// In the order of the scales.
    pub levels: Vec<LevelSpectrum>,
}

fn has_spectrum(model: &Model, index: usize) -> bool {
    let scale = &model.scales[index];
    let size = scale.columns.len();
    scale.crowded && scale.is_free() && size * size <= WORTHWHILE * model.scales.len()
}

fn raised<'a>(
    likelihood: &Likelihood<'a>,
    parameters: &Parameters,
    chosen: &[usize],
) -> Result<Evaluation<'a>> {
    let (mut inside, balance) = (parameters.clone(), &likelihood.balance.scales);
    for &k in chosen {
        inside.scales[k] = inside.scales[k].max(1e-40 * balance[k]);
    }
    let edf = likelihood.evaluate(inside.clone())?.traces()?.edf;
    for &k in chosen.iter().filter(|&&k| edf[k] < FEWEST) {
        let enough = inside.scales[k] * (FEWEST / edf[k].max(0.0)).sqrt();
        inside.scales[k] = enough.min(balance[k]).max(inside.scales[k]);
    }
    likelihood.evaluate_within(inside, TOLERATED)
}

/// `R`, from the `rows` of the prior's root that belong to a level.
fn precision_root(at: &Evaluation, index: usize, rows: &[usize]) -> DMatrix<f64> {
    let columns = &at.model.scales[index].columns;
    let mut root = DMatrix::zeros(rows.len(), columns.len());
    for (i, &row) in rows.iter().enumerate() {
        for (column, value) in at.prior.rows.row(row) {
            root[(i, column - columns.start)] = value;
        }
    }
    if root.is_square() {
        root
    } else {
        root.qr().r()
    }
}

impl LevelSpectrum {
    fn new(
        (at, solution): (&Evaluation, &[f64]),
        index: usize,
        rows: &[usize],
        reach: &mut Reach,
    ) -> Result<Self> {
        check_interrupt()?;
        let (root, columns) = (
            precision_root(at, index, rows),
            &at.model.scales[index].columns,
        );
        let size = columns.len();
        let entries = root.iter().enumerate().filter(|entry| *entry.1 != 0.0);
        let entries: Vec<_> = entries
            .map(|(k, &value)| (k % size, columns.start + k / size, value))
            .collect();
        let half = reach.half(&at.factor, size, &entries)?;
        let eigen = Eigen::of(&(&half * half.transpose()))?;
        let to_parts = eigen.vectors.transpose() * root;
        let z = &to_parts * DVector::from_column_slice(&solution[columns.clone()]);
        let parts = eigen.values.iter().zip(&z);
        let parts = parts.filter(|(&h, _)| h < 1.0 - UNSEEN);
        Ok(Self {
            index,
            to_parts,
            freedom: eigen.values.map(|h| (1.0 - h).max(0.0)),
            parts: parts.map(|(h, z)| (h.max(0.0), z * z)).collect(),
        })
    }
}

impl<'a> Spectra<'a> {
    /// Of the scales that are `wanted` and worth it, if there are any.
    pub fn new(
        likelihood: &Likelihood<'a>,
        parameters: &Parameters,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<Option<Self>> {
        let model = likelihood.model;
        let chosen = (0..model.scales.len()).filter(|&k| has_spectrum(model, k) && wanted(k));
        let chosen: Vec<usize> = chosen.collect();
        if chosen.is_empty() {
            return Ok(None);
        }
        let at = raised(likelihood, parameters, &chosen)?;
        if at.face.is_some() {
            return Ok(None);
        }
        Self::of(at, &chosen).map(Some)
    }

    /// Whether the spectrum of a scale is quicker than a few evaluations, and can stand for them.
    pub fn is_small(model: &Model, parameters: &Parameters, index: usize) -> bool {
        let size = model.scales[index].columns.len() as f64;
        model.conditions.is_none()
            && parameters.scales[index] > 0.0
            && SPECTRUM_COST * size.powi(3) < model.structure.cost()
    }

    /// Of such a scale, if all its parts are clear of rounding, so that it holds for any variance.
    pub fn of_small(at: &Evaluation<'a>, index: usize) -> Result<Option<Self>> {
        if at.laplace.is_some() || !Self::is_small(at.model, &at.parameters, index) {
            return Ok(None);
        }
        let spectra = Self::of(at.clone(), &[index])?;
        let noise = at.squaring_error.unwrap_or(0.0).max(UNSEEN);
        let is_clear = |&d: &f64| d > 1e3 * noise && 1.0 - d > 1e3 * UNSEEN;
        Ok(spectra.levels[0]
            .freedom
            .iter()
            .all(is_clear)
            .then_some(spectra))
    }

    fn of(at: Evaluation<'a>, chosen: &[usize]) -> Result<Self> {
        let mut rows = vec![Vec::new(); at.model.scales.len()];
        for row in 0..at.prior.rows.nrows() {
            let first = at.prior.rows.columns(row).first();
            if let Some(k) = first.and_then(|&column| at.model.scale_of(column)) {
                rows[k].push(row);
            }
        }
        let (solution, mut reach) = (at.solve(), Reach::new(&at.model.structure));
        let level = |&k: &usize| LevelSpectrum::new((&at, &solution), k, &rows[k], &mut reach);
        let levels = chosen.iter().map(level).collect::<Result<_>>()?;
        Ok(Self { at, levels })
    }

    pub fn level(&self, index: usize) -> Option<&LevelSpectrum> {
        let place = self
            .levels
            .binary_search_by_key(&index, |level| level.index);
        place.ok().map(|place| &self.levels[place])
    }

    /// The deviance, and its determinants, with a level at this `scale`.
    pub fn deviance(&self, level: &LevelSpectrum, scale: f64) -> DevianceParts {
        let (log_determinant, rss) = self.along(level, scale);
        let misfit = self.at.response.dispersion.misfit(rss, self.at.contrasts);
        DevianceParts {
            log_determinant,
            deviance: log_determinant + misfit,
        }
    }

    /// The log determinant and the sum of squares with a level at this `scale`.
    pub fn along(&self, level: &LevelSpectrum, scale: f64) -> (f64, f64) {
        let ratio = (scale / self.at.parameters.scales[level.index]).powi(2);
        let (mut log_determinant, mut rss) = (self.at.log_determinant, self.at.rss);
        for &(h, squared) in &level.parts {
            let growth = (h + ratio * (1.0 - h)).max(f64::MIN_POSITIVE);
            log_determinant += growth.ln();
            rss += (1.0 - ratio) * squared / growth;
        }
        (log_determinant, rss.max(f64::EPSILON * self.at.rss))
    }
}
