//! The eigenvalues of `G^1/2 Z' P Z G^1/2` for one variance, with `P` that of the null model.
//!
//! They are squared singular values, which keeps the small ones of a high-order penalty. A large
//! term gets its leading ones by subspace iteration, and the density of the rest by Lanczos
//! quadrature, so that the cost is a few hundred solves whatever its size.

use crate::error::{Error, Result};
use crate::linalg::dense::Eigen;
use crate::linalg::panel::Panel;
use crate::linalg::vector::dot;
use crate::mixed::design::spec::Smoothness;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::working::Working;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::prior::Root;
use crate::numeric::random::{seeded, sign};
use crate::numeric::runtime::{require_memory, FEWER_EFFECTS};
use nalgebra::{DMatrix, DVector};
use std::ops::Range;

/// Up to this many effects, every eigenvalue is computed.
const DENSE: usize = 256;
const LEADING: usize = 48;
const ITERATIONS: usize = 3;
const PROBES: usize = 4;
const LANCZOS_STEPS: usize = 20;
/// Eigenvalues below this share of the largest are rounding error.
const ROUNDING: f64 = 1e-26;

pub const BEYOND_PRECISION: &str =
    "The test is beyond double precision in these units. Rescale the variables or the weights.";

/// `B`, from independent effects to what the null model leaves of them. `P` enters as `B'B`.
struct Remainder<'a> {
    at: &'a Evaluation<'a>,
    columns: Range<usize>,
    root: &'a Root,
}

impl Remainder<'_> {
    fn working(&self, vector: &[f64]) -> Result<Working> {
        let mut effects = vector.to_vec();
        self.root.solve(&mut effects);
        Ok(self
            .at
            .working(&[(self.columns.start, effects)])?
            .swap_remove(0))
    }

    fn times(&self, vector: &[f64]) -> Result<Vec<f64>> {
        let working = self.working(vector)?;
        let data = self
            .at
            .data
            .rows()?
            .times(&self.at.model.structure, &working.effects);
        Ok([data, working.penalties].concat())
    }

    fn squared_times(&self, vector: &[f64]) -> Result<DVector<f64>> {
        let mut image = self.working(vector)?.scores;
        let own = &mut image[self.columns.clone()];
        self.root.solve_transposed(own);
        Ok(DVector::from_column_slice(own))
    }

    /// The eigenvalues on the span of orthonormal vectors.
    fn eigenvalues(&self, basis: &[DVector<f64>]) -> Result<Vec<f64>> {
        let images = basis.iter().map(|vector| self.times(vector.as_slice()));
        let (images, mut panel) = (images.collect::<Result<Vec<_>>>()?, Panel::new(basis.len()));
        for row in 0..images.first().map_or(0, Vec::len) {
            let entries = panel.push(0).iter_mut().zip(&images);
            entries.for_each(|(entry, image)| *entry = image[row]);
            if panel.nrows() > 2 * DENSE {
                panel.triangularise();
            }
        }
        panel.triangularise();
        if panel.nrows() == 0 {
            return Ok(Vec::new());
        }
        let triangle = DMatrix::from_fn(panel.width(), panel.nrows(), |j, i| panel.row(i)[j]);
        // The decomposition would never end on a NaN.
        if triangle.iter().any(|value| !value.is_finite()) {
            return Err(Error::Numerical(BEYOND_PRECISION.into()));
        }
        let values = triangle.singular_values_unordered();
        Ok(values.iter().map(|value| value * value).collect())
    }
}

/// Appends what `basis` leaves of `vector`, normalised, and returns its length; zero if nothing.
fn extend(basis: &mut Vec<DVector<f64>>, mut vector: DVector<f64>) -> f64 {
    let before = vector.norm();
    for unit in basis.iter().chain(basis.iter()) {
        vector.axpy(-dot(unit.as_slice(), vector.as_slice()), unit, 1.0);
    }
    let length = vector.norm();
    if length <= 1e-13 * before {
        return 0.0;
    }
    basis.push(vector / length);
    length
}

/// (eigenvalue, share) of the operator on the complement of `basis`, as seen from `start`.
fn quadrature(
    operator: &Remainder,
    basis: &mut Vec<DVector<f64>>,
    start: DVector<f64>,
) -> Result<Vec<(f64, f64)>> {
    let (first, mut jacobi) = (basis.len(), DMatrix::zeros(LANCZOS_STEPS, LANCZOS_STEPS));
    extend(basis, start);
    for step in 0..LANCZOS_STEPS {
        let Some(vector) = basis.get(first + step) else {
            break;
        };
        let image = operator.squared_times(vector.as_slice())?;
        jacobi[(step, step)] = image.dot(vector);
        if step + 1 < LANCZOS_STEPS {
            jacobi[(step + 1, step)] = extend(basis, image);
        }
    }
    basis.truncate(first);
    let eigen = Eigen::of(&jacobi)?;
    let nodes = eigen.values.iter().zip(eigen.vectors.column_iter());
    Ok(nodes
        .map(|(&node, vector)| (node, vector[0].powi(2)))
        .collect())
}

/// (eigenvalue, multiplicity), largest first, for the scale `index`. Other estimated
/// variances are taken as zero, and the parameters of the errors as they are in `errors`.
pub fn spectrum(
    likelihood: &Likelihood,
    index: usize,
    errors: &Parameters,
) -> Result<Vec<(f64, f64)>> {
    let model = likelihood.model;
    let mut null = likelihood.without_variances(|given| given != Smoothness::Estimated);
    null.residual.clone_from(&errors.residual);
    if let Some((component, process)) = model.process() {
        // A process has the last scales and shapes of any model.
        let scales = null.scales.iter_mut().rev().zip(errors.scales.iter().rev());
        let shapes = null.shapes.iter_mut().rev().zip(errors.shapes.iter().rev());
        let own = scales
            .take(process.sizes.len())
            .chain(shapes.take(component.shapes.len()));
        own.for_each(|(value, known)| *value = *known);
    }
    let (scale, at) = (&model.scales[index], likelihood.evaluate(null)?);
    let operator = Remainder {
        at: &at,
        columns: scale.columns.clone(),
        root: &at.prior.roots[scale.component],
    };

    require_memory(
        &[(model.ncols(), 32 * (LEADING + LANCZOS_STEPS))],
        FEWER_EFFECTS,
    )?;
    let (size, mut generator) = (scale.columns.len(), seeded(0));
    let mut noise = || DVector::from_fn(size, |_, _| sign(&mut generator));
    let (mut basis, mut spectrum) = (Vec::new(), Vec::new());
    if size <= DENSE {
        basis.extend((0..size).map(|j| DVector::from_fn(size, |i, _| f64::from(i == j))));
    } else {
        basis.resize_with(LEADING, &mut noise);
        for _ in 0..ITERATIONS {
            for vector in std::mem::take(&mut basis) {
                extend(&mut basis, operator.squared_times(vector.as_slice())?);
            }
        }
        let each = (size - basis.len()) as f64 / PROBES as f64;
        for _ in 0..PROBES {
            let nodes = quadrature(&operator, &mut basis, noise())?;
            spectrum.extend(nodes.iter().map(|&(node, share)| (node, share * each)));
        }
    }
    spectrum.extend(
        operator
            .eigenvalues(&basis)?
            .iter()
            .map(|&value| (value, 1.0)),
    );
    spectrum.sort_by(|a, b| b.0.total_cmp(&a.0));
    let floor = spectrum.first().map_or(0.0, |largest| ROUNDING * largest.0);
    spectrum.retain(|entry| entry.0 > floor);
    Ok(spectrum)
}
