//! Inner products of curves, and orthogonality in them. All is `O(K s^2)` for `s` curves of `K`
//! coefficients, after one pass over the points.

use super::LocalBasis;
use crate::error::{Error, Result};
use crate::linalg::sparse::SparseRows;
use crate::linalg::vector::{add_multiple, dot};
use crate::numeric::runtime;
use nalgebra::DMatrix;

/// An inner product of curves, as a symmetric band matrix on their coefficients.
pub struct Metric {
    width: usize,
    /// Element `(j, j + k)` is at `j * width + k`.
    band: Vec<f64>,
}

/// The decomposition `Q R` of some columns, with `Q` orthonormal in a metric.
pub struct Orthonormal {
    /// Which columns.
    pub kept: Vec<usize>,
    /// The metric times `Q`.
    pub duals: Vec<Vec<f64>>,
    /// The inverse of `R`.
    pub inverse: DMatrix<f64>,
}

/// Sums over each run of points in one interval, so that sorted points seldom touch `band`.
#[inline(always)]
fn add_outer_products(
    first: &[u32],
    values: &[f64],
    sums: &mut [f64],
    width: usize,
    band: &mut [f64],
) {
    let mut points = values.chunks_exact(width);
    for run in first.chunk_by(|a, b| a == b) {
        sums.fill(0.0);
        for values in points.by_ref().take(run.len()) {
            for i in 0..width {
                (i..width).for_each(|j| sums[i * width + j - i] += values[i] * values[j]);
            }
        }
        add_multiple(&mut band[run[0] as usize * width..], 1.0, sums);
    }
}

fn gram_band(basis: &dyn LocalBasis, x: &[f64]) -> Vec<f64> {
    const BLOCK: usize = 512;
    let width = basis.width();
    let mut band = vec![0.0; basis.size() * width];
    let mut first = vec![0; BLOCK.min(x.len())];
    let mut values = vec![0.0; first.len() * width];
    let mut sums = vec![0.0; width * width];
    for x in x.chunks(BLOCK) {
        let (first, values) = (&mut first[..x.len()], &mut values[..x.len() * width]);
        basis.locate(x, first);
        basis.evaluate(x, first, 0, values);
        match width {
            2 => add_outer_products(first, values, &mut [0.0; 4], 2, &mut band),
            4 => add_outer_products(first, values, &mut [0.0; 16], 4, &mut band),
            _ => add_outer_products(first, values, &mut sums, width, &mut band),
        }
    }
    band
}

impl Metric {
    /// The sum of products of the first `count` coefficients out of `size`.
    pub fn coefficients(count: usize, size: usize) -> Self {
        Self {
            width: 1,
            band: (0..size).map(|j| f64::from(j < count)).collect(),
        }
    }

    /// The sum of products of values at `x`.
    pub fn values(basis: &dyn LocalBasis, x: &[f64]) -> Result<Self> {
        let tasks = x.chunks(x.len().div_ceil(8).max(1 << 16)).collect();
        let mut band = vec![0.0; basis.size() * basis.width()];
        for part in runtime::map(tasks, |x| gram_band(basis, x))? {
            add_multiple(&mut band, 1.0, &part);
        }
        Ok(Self {
            width: basis.width(),
            band,
        })
    }

    /// The coefficients of the projection of each column of `map` on the functions `null`.
    pub fn centring(&self, null: &[Vec<f64>], map: &SparseRows) -> Result<DMatrix<f64>> {
        let Orthonormal { duals, inverse, .. } = self.orthonormalise(null)?;
        let overlaps = duals.iter().flat_map(|dual| map.transpose_times(dual));
        Ok(inverse * DMatrix::from_row_iterator(null.len(), map.ncols(), overlaps))
    }

    fn times(&self, vector: &[f64]) -> Vec<f64> {
        let mut result = vec![0.0; vector.len()];
        for (j, row) in self.band.chunks_exact(self.width).enumerate() {
            result[j] += dot(row, &vector[j..]);
            add_multiple(&mut result[j + 1..], vector[j], &row[1..]);
        }
        result
    }

    /// Orthonormalises the columns, passing over each whose remainder is at most `floor(index)`
    /// long. Gram-Schmidt, run twice, does not square the condition number.
    pub fn sift(&self, columns: &[Vec<f64>], floor: impl Fn(usize) -> f64) -> Orthonormal {
        let mut inverse = DMatrix::zeros(columns.len(), columns.len());
        let (mut units, mut duals): (Vec<Vec<f64>>, Vec<Vec<f64>>) = Default::default();
        let mut kept = Vec::new();
        for (index, column) in columns.iter().enumerate() {
            let (mut unit, j) = (column.clone(), kept.len());
            inverse.column_mut(j).fill(0.0);
            inverse[(j, j)] = 1.0;
            for i in (0..j).chain(0..j) {
                let overlap = dot(&duals[i], &unit);
                add_multiple(&mut unit, -overlap, &units[i]);
                (0..=i).for_each(|k| inverse[(k, j)] -= overlap * inverse[(k, i)]);
            }
            let mut dual = self.times(&unit);
            let norm = dot(&dual, &unit).sqrt();
            if norm.is_normal() && norm > floor(index) {
                unit.iter_mut()
                    .chain(&mut dual)
                    .for_each(|value| *value /= norm);
                inverse.column_mut(j).unscale_mut(norm);
                units.push(unit);
                duals.push(dual);
                kept.push(index);
            }
        }
        Orthonormal {
            inverse: inverse.resize(kept.len(), kept.len(), 0.0),
            duals,
            kept,
        }
    }

    pub fn undetermined() -> Error {
        Error::input("The values of the variable do not determine the curve's unpenalised part.")
    }

    pub fn orthonormalise(&self, columns: &[Vec<f64>]) -> Result<Orthonormal> {
        let all = Some(self.sift(columns, |_| 0.0)).filter(|all| all.kept.len() == columns.len());
        all.ok_or_else(Self::undetermined)
    }

    /// `vector` less its projection on the columns of `null`.
    pub fn residual(&self, null: &DMatrix<f64>, mut vector: Vec<f64>) -> Result<Vec<f64>> {
        let columns: Vec<_> = null
            .as_slice()
            .chunks(null.nrows())
            .map(Vec::from)
            .collect();
        let Orthonormal { duals, inverse, .. } = self.orthonormalise(&columns)?;
        let overlaps = DMatrix::from_fn(duals.len(), 1, |i, _| dot(&duals[i], &vector));
        add_multiple(&mut vector, -1.0, (null * (inverse * overlaps)).as_slice());
        Ok(vector)
    }
}

/// How firmly the data `x` hold each coefficient, from nearly zero to one, judged on a sample.
pub fn support(basis: &dyn LocalBasis, x: &[f64]) -> Vec<f64> {
    let stride = x.len() / (8 * basis.size() + 256) + 1;
    let sample: Vec<f64> = x.iter().step_by(stride).copied().collect();
    let band = gram_band(basis, &sample);
    let diagonal = band.iter().step_by(basis.width());
    diagonal
        .map(|mass| (2.0 * mass.sqrt()).min(1.0) + 1e-6)
        .collect()
}
