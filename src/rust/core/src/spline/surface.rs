//! The tensor product of two or three curves, with a penalty for each direction.
//!
//! A margin has the coordinates `[null map]`, a penalty `P'P` on them, and a metric `H'H`. The
//! penalty of a direction is its own times the metrics of the others. With `V'H'HV = I` and
//! `V'P'PV` diagonal in each margin, any weighted sum of those is diagonal in the product of the
//! `V`, which gives its determinant and its inverse (Boer 2023). Products of unpenalised functions
//! alone are left to the fixed effects. The last margin varies fastest.

use super::basis::design;
use super::curve::Curve;
use super::penalty::gauss_legendre;
use crate::error::{Error, Result};
use crate::linalg::dense::right_singular;
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::{kronecker, product, scale, select, SparseTriangle};
use crate::numeric::runtime::{require_memory, FEWER_EFFECTS};
use nalgebra::DMatrix;

const MAX_MARGIN: usize = 1_000;
const MAX_COEFFICIENTS: usize = 100_000;

/// What the penalties of the other directions are summed over.
pub enum Measure<'a> {
    /// So many of the first coefficients, as for a P-spline.
    Coefficients(usize),
    /// The mean over the range of these knots.
    Range(&'a [f64]),
}

pub struct Margin<'a> {
    pub curve: &'a Curve,
    pub measure: Measure<'a>,
    /// Whether only its unpenalised functions enter.
    pub rigid: bool,
}

/// A margin in its own coordinates, with the penalty's eigenvalues of geometric mean one.
struct Side {
    coordinates: SparseRows,
    penalty: SparseRows,
    metric: SparseRows,
    unit: f64,
    values: Vec<f64>,
    vectors: DMatrix<f64>,
    /// The logs of the diagonal of the metric's triangular root.
    pivots: Vec<f64>,
    /// The projection on the unpenalised functions.
    centring: DMatrix<f64>,
}

impl Margin<'_> {
    fn metric(&self) -> Result<SparseRows> {
        let basis = self.curve.basis.as_ref();
        let knots = match self.measure {
            Measure::Coefficients(count) => return Ok(select(basis.size(), 0..count)),
            Measure::Range(knots) => knots,
        };
        let (parts, range) = (basis.width().div_ceil(4), knots[knots.len() - 1] - knots[0]);
        let (mut triangle, rule) = (SparseTriangle::new(basis.size()), gauss_legendre(4));
        for (pair, part) in knots
            .windows(2)
            .flat_map(|pair| (0..parts).map(move |k| (pair, k)))
        {
            let length = (pair[1] - pair[0]) / parts as f64;
            for &(point, weight) in &rule {
                let row = design(basis, &[pair[0] + length * (part as f64 + point)], 0);
                let size = (weight * length / range).sqrt();
                triangle.add(row.row(0).map(|(j, value)| (j, size * value)));
            }
        }
        Ok(triangle.to_sparse())
    }

    fn side(&self) -> Result<Side> {
        let (curve, fixed) = (self.curve, self.curve.null.ncols());
        let free = if self.rigid { 0 } else { curve.map.ncols() };
        let (mut coordinates, mut penalty) =
            (SparseRows::new(fixed + free), SparseRows::new(fixed + free));
        for (row, null) in curve.null.row_iter().enumerate() {
            let own = curve
                .map
                .row(row)
                .filter(|_| !self.rigid)
                .map(|(j, value)| (fixed + j, value));
            coordinates.push_row(null.iter().copied().enumerate().chain(own));
        }
        let metric = product(&self.metric()?, &coordinates);
        let triangle = metric.to_dense().qr().r();
        let mut vectors = DMatrix::identity(fixed + free, fixed + free);
        let singular = || {
            Error::Numerical("A margin of the surface is singular. Give it other `knots`.".into())
        };
        if !(triangle.is_square() && triangle.solve_upper_triangular_mut(&mut vectors)) {
            return Err(singular());
        }
        let centring = vectors.view((0, 0), (fixed, fixed)) * triangle.rows(0, fixed);
        let (mut values, mut unit) = (vec![0.0; fixed], 1.0);
        if free > 0 {
            let whitened = curve.root.to_dense() * vectors.view((fixed, fixed), (free, free));
            let (sizes, rotation) = right_singular(&whitened).ok_or_else(singular)?;
            let typical = (sizes.iter().map(|size| size.ln()).sum::<f64>() / free as f64).exp();
            values.extend(sizes.iter().map(|size| (size / typical).powi(2)));
            let rotated = vectors.columns(fixed, free) * rotation;
            vectors.columns_mut(fixed, free).copy_from(&rotated);
            penalty.append(&scale(&curve.root, typical.recip()), fixed, 1.0);
            unit = typical * typical;
        }
        let pivots = triangle
            .diagonal()
            .iter()
            .map(|pivot| pivot.abs().ln())
            .collect();
        Ok(Side {
            coordinates,
            penalty,
            metric,
            unit,
            values,
            vectors,
            pivots,
            centring,
        })
    }
}

pub struct Surface {
    /// As for a [`Curve`], on the products of the margins' basis functions.
    pub map: SparseRows,
    pub null: DMatrix<f64>,
    pub centring: DMatrix<f64>,
    /// For each direction, the root of its penalty over its unit.
    pub roots: Vec<SparseRows>,
    pub units: Vec<f64>,
    sides: Vec<Side>,
    /// The place of each penalised coordinate among all products.
    kept: Vec<usize>,
    /// The log determinant of the product of the metrics, on those.
    log_metric: f64,
}

/// The coordinate in each margin of the product at `place`, from the last margin back.
fn factors(sides: &[Side], mut place: usize) -> impl Iterator<Item = (&Side, usize)> {
    sides.iter().rev().map(move |side| {
        let own = place % side.values.len();
        place /= side.values.len();
        (side, own)
    })
}

impl Surface {
    pub fn new(label: &str, margins: &[Margin]) -> Result<Self> {
        let sizes = margins.iter().map(|margin| margin.curve.basis.size());
        let (longest, count) = (sizes.clone().max(), sizes.fold(1, usize::saturating_mul));
        if longest > Some(MAX_MARGIN) || count > MAX_COEFFICIENTS {
            return Err(Error::Limit(format!(
                "`{label}` has {count} coefficients, but the limit for a surface is \
                 {MAX_COEFFICIENTS}, and {MAX_MARGIN} along one margin. Give fewer `knots`."
            )));
        }
        require_memory(
            &[(count, 200 * 6_usize.pow(margins.len() as u32))],
            FEWER_EFFECTS,
        )?;
        let sides: Vec<Side> = margins.iter().map(Margin::side).collect::<Result<_>>()?;
        let all: usize = sides.iter().map(|side| side.values.len()).product();
        let is_penalised =
            |&place: &usize| factors(&sides, place).any(|(side, own)| own >= side.centring.nrows());
        let kept: Vec<usize> = (0..all).filter(is_penalised).collect();
        let keep = select(all, kept.iter().copied()).transpose();
        let across = |part: &dyn Fn(usize, &Side) -> &SparseRows| {
            let parts = sides.iter().enumerate().map(|(k, side)| part(k, side));
            product(
                &parts.fold(select(1, [0]), |all, part| kronecker(&all, part)),
                &keep,
            )
        };
        let root = |direction| {
            across(&|k, side| {
                if k == direction {
                    &side.penalty
                } else {
                    &side.metric
                }
            })
        };
        let one = || DMatrix::identity(1, 1);
        let centring = sides
            .iter()
            .fold(one(), |all, side| all.kronecker(&side.centring));
        let pivots = kept.iter().flat_map(|&place| factors(&sides, place));
        Ok(Self {
            map: across(&|_, side| &side.coordinates),
            null: margins
                .iter()
                .fold(one(), |all, margin| all.kronecker(&margin.curve.null)),
            centring: centring.select_columns(&kept),
            roots: (0..sides.len()).map(root).collect(),
            units: sides.iter().map(|side| side.unit).collect(),
            log_metric: pivots.map(|(side, own)| 2.0 * side.pivots[own]).sum(),
            sides,
            kept,
        })
    }

    /// The eigenvalues of the penalties summed with these `weights`, and each direction's share of
    /// the rank.
    pub fn spectrum(&self, weights: &[f64]) -> (Vec<f64>, Vec<f64>) {
        let mut shares = vec![0.0; weights.len()];
        let value = |&place: &usize| {
            let terms = || {
                let all = factors(&self.sides, place).zip(weights.iter().rev());
                all.map(|((side, own), weight)| weight * side.values[own])
            };
            let sum: f64 = terms().sum();
            shares
                .iter_mut()
                .rev()
                .zip(terms())
                .for_each(|(share, term)| *share += term / sum);
            sum
        };
        (self.kept.iter().map(value).collect(), shares)
    }

    pub fn log_determinant(&self, spectrum: &[f64]) -> f64 {
        self.log_metric + spectrum.iter().map(|value| value.ln()).sum::<f64>()
    }

    /// Multiplies by `V spectrum^-1/2`, a root of the inverse of the penalty, or by its transpose.
    pub fn solve(&self, spectrum: &[f64], effects: &mut [f64], transposed: bool) {
        let shrink = |effects: &mut [f64]| {
            effects
                .iter_mut()
                .zip(spectrum)
                .for_each(|(effect, value)| *effect /= value.sqrt())
        };
        if !transposed {
            shrink(effects);
        }
        let count: usize = self.sides.iter().map(|side| side.values.len()).product();
        let mut all = DMatrix::zeros(count, 1);
        self.kept
            .iter()
            .zip(&*effects)
            .for_each(|(&place, &effect)| all[place] = effect);
        // Each product moves the fastest margin to the back.
        for side in self.sides.iter().rev() {
            let size = side.values.len();
            let turned = DMatrix::from_column_slice(size, count / size, all.as_slice()).transpose();
            all = if transposed {
                turned * &side.vectors
            } else {
                turned * side.vectors.transpose()
            };
        }
        self.kept
            .iter()
            .zip(&mut *effects)
            .for_each(|(&place, effect)| *effect = all[place]);
        if transposed {
            shrink(effects);
        }
    }
}
