//! The expected information of the variance parameters, as `tr(P V_i P V_j)` with `V_i = dV`.
//!
//! `V` is linear in the variances of random effects, so this is minus the derivative along `V_j`
//! of `tr(P V_i)`, which a selected inverse gives exactly. Each parameter thus costs two
//! factorisations. The differences are one-sided, which serves a zero variance too, and good to
//! about seven digits. The levels of one crowd have theirs from their spectra. What two of them share
//! is left out: it is zero for independent levels, and otherwise falls as the square of their number.

use super::residual_information::residual_information;
use super::shape_information::{complete_shapes, shape_directions};
use crate::error::{Error, Result};
use crate::linalg::dense::{lower_triangle, widened, Eigen};
use crate::mixed::design::spec::Smoothness;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::mixed::likelihood::spectra::{LevelSpectrum, Spectra};
use crate::mixed::likelihood::traces::Traces;
use crate::mixed::likelihood::Likelihood;
use crate::mixed::model::parameters::Parameters;
use crate::search::Dispersion;
use nalgebra::{DMatrix, DVector};

/// The relative change of `V` in a step.
const STEP: f64 = 2e-4;
/// (steps, weight) of the second-order forward difference.
const STENCIL: [(f64, f64); 3] = [(0.0, -1.5), (1.0, 2.0), (2.0, -0.5)];
/// Stand-ins for a zero standard deviation, relative to its balance, that leave `V` as it is.
const NEGLIGIBLE_SCALE: f64 = 1e-40;
const NEGLIGIBLE_FACTOR: f64 = 1e-4;
/// A variance that can reach no more degrees of freedom than this is aliased with fixed effects.
const ALIASED: f64 = 1e-9;

/// A way in which `V` can change, of the size that makes the change about as large as `V`.
pub enum Direction {
    /// Adds to the square of a scale.
    Scale { index: usize, size: f64 },
    /// Adds `v v'` to the covariance of an unstructured term.
    Factor { index: usize, v: DVector<f64> },
    /// Adds one to a shape parameter of the prior.
    Shape(usize),
    /// Adds one to a residual parameter.
    Residual(usize),
}

impl Direction {
    /// For a scale, the multiple of its variance that is added.
    pub fn relative_size(&self, at: &Evaluation) -> f64 {
        match self {
            Self::Scale { index, size } => size / at.parameters.scales[*index].powi(2),
            _ => f64::NAN,
        }
    }

    pub fn moved(&self, from: &Parameters, step: f64) -> Parameters {
        let mut to = from.clone();
        match self {
            Self::Scale { index, size } => {
                to.scales[*index] = from.scales[*index].hypot((step * size).sqrt());
            }
            Self::Factor { index, v } => {
                let extra = DMatrix::from_column_slice(v.len(), 1, v.as_slice()) * step.sqrt();
                to.factors[*index] = widened(&from.factors[*index], &extra);
            }
            Self::Shape(index) => to.shapes[*index] += step,
            Self::Residual(index) => to.residual[*index] += step,
        }
        to
    }
}

/// `tr(P Z G Z')` for each scale, and the sum of `Z' P Z` over the levels of each factor.
struct Scores {
    scales: Vec<f64>,
    factors: Vec<DMatrix<f64>>,
    traces: Traces,
}

impl Scores {
    fn along(&self, directions: &[Direction]) -> DVector<f64> {
        let one = |direction: &Direction| match direction {
            Direction::Scale { index, size } => size * self.scales[*index],
            Direction::Factor { index, v } => v.dot(&(&self.factors[*index] * v)),
            Direction::Shape(index) => self.traces.shapes[*index],
            Direction::Residual(_) => 0.0,
        };
        DVector::from_iterator(directions.len(), directions.iter().map(one))
    }
}

pub struct ExpectedInformation<'a> {
    /// The estimates, with every zero variance made positive but negligible.
    pub at: Evaluation<'a>,
    /// The random effects' first. A given smoothness is known, and has none.
    pub directions: Vec<Direction>,
    /// The spectrum of each of the first directions, which are those of a crowd.
    pub crowd: Vec<LevelSpectrum>,
    /// With one more coordinate, the first, along `V` itself; zero if the dispersion is known.
    pub matrix: DMatrix<f64>,
}

fn scores(at: &Evaluation) -> Result<Scores> {
    let (traces, parameters) = (at.traces()?, &at.parameters);
    let scales = traces.edf.iter().zip(&parameters.scales);
    let factors = traces.unstructured.iter().zip(&parameters.factors);
    let factors: Option<Vec<_>> = factors
        .map(|(trace, factor)| factor.tr_solve_lower_triangular(&trace.transpose()))
        .collect();
    Ok(Scores {
        scales: scales.map(|(edf, scale)| edf / scale / scale).collect(),
        factors: factors.ok_or(Error::Numerical("A covariance is singular.".into()))?,
        traces,
    })
}

fn off_boundary<'a>(
    likelihood: &Likelihood<'a>,
    parameters: &Parameters,
) -> Result<Evaluation<'a>> {
    let mut inside = parameters.clone();
    for (scale, balance) in inside.scales.iter_mut().zip(&likelihood.balance.scales) {
        *scale = scale.max(NEGLIGIBLE_SCALE * balance);
    }
    for (factor, unit) in inside
        .factors
        .iter_mut()
        .zip(likelihood.balance.factors.iter().copied())
    {
        let identity = DMatrix::identity(factor.nrows(), factor.nrows());
        *factor = widened(factor, &(identity * NEGLIGIBLE_FACTOR * unit));
    }
    likelihood.evaluate(inside)
}

fn directions(likelihood: &Likelihood, at: &Evaluation, scores: &Scores) -> Result<Vec<Direction>> {
    let (model, parameters, mut directions) = (at.model, &at.parameters, Vec::new());
    let shapes = shape_directions(at, &scores.traces);
    // The weights of a surface stand for its scale, unless it has vanished.
    let is_weighed = |scale: usize| {
        model.has_weights(scale)
            && shapes
                .iter()
                .any(|own| matches!(own, Direction::Shape(i) if model.shapes[*i].scale == scale))
    };
    for (index, scale) in likelihood.model.scales.iter().enumerate() {
        let (variance, score) = (parameters.scales[index].powi(2), scores.scales[index]);
        let reach = score * variance.max(likelihood.balance.scales[index].powi(2));
        if scale.smoothness == Smoothness::Estimated && reach > ALIASED && !is_weighed(index) {
            let size = variance.max((scale.levels as f64).sqrt() / score);
            directions.push(Direction::Scale { index, size });
        }
    }
    let terms = likelihood
        .model
        .unstructured_components()
        .zip(likelihood.balance.factors.iter().copied());
    for (index, (component, unit)) in terms.enumerate() {
        let eigen = Eigen::of(&scores.factors[index])?;
        let spread = parameters.factors[index].norm_squared().max(unit * unit);
        let levels = (component.levels as f64).sqrt();
        let axes = eigen.vectors.column_iter().zip(&eigen.values);
        let axes: Vec<DVector<f64>> = axes
            .filter(|axis| axis.1 * spread > ALIASED)
            .map(|(axis, score)| axis * (levels / score).sqrt())
            .collect();
        directions.extend(lower_triangle(axes.len()).map(|(i, j)| Direction::Factor {
            index,
            v: (&axes[i] + &axes[j]) / 2.0,
        }));
    }
    directions.extend(shapes);
    let residual = parameters.residual.iter().enumerate();
    directions
        .extend(residual.filter_map(|(i, x)| x.is_finite().then_some(Direction::Residual(i))));
    Ok(directions)
}

/// Puts first the directions that have one of the `spectra`, and returns those.
fn crowd_first(directions: &mut [Direction], spectra: Vec<LevelSpectrum>) -> Vec<LevelSpectrum> {
    let mut crowd = Vec::new();
    for level in spectra {
        let rest = &mut directions[crowd.len()..];
        let is_own = |one: &Direction| matches!(one, Direction::Scale { index, .. } if *index == level.index);
        let place = rest.iter().position(is_own);
        if let Some(place) = place.filter(|_| level.freedom.max() > ALIASED) {
            rest[..=place].rotate_right(1);
            crowd.push(level);
        }
    }
    crowd
}

/// Along the directions that are `wanted`; the others count as known.
pub fn expected_information<'a>(
    likelihood: &Likelihood<'a>,
    estimates: &Parameters,
    wanted: impl Fn(&Direction) -> bool,
) -> Result<ExpectedInformation<'a>> {
    let scales = &likelihood.model.scales;
    let is_in_crowd = |&index: &usize| {
        scales[index].crowded
            && scales[index].is_free()
            && wanted(&Direction::Scale { index, size: 1.0 })
    };
    // Levels of two crowds may have the same rows, so what they share must be found.
    let first = (0..scales.len()).find(is_in_crowd);
    let is_wanted =
        |index: usize| first.is_some_and(|k| scales[k].component == scales[index].component);
    let (at, spectra) = match Spectra::new(likelihood, estimates, is_wanted)? {
        Some(Spectra { at, levels }) => (off_boundary(likelihood, &at.parameters)?, levels),
        None => (off_boundary(likelihood, estimates)?, Vec::new()),
    };
    let here = scores(&at)?;
    let mut directions = directions(likelihood, &at, &here)?;
    directions.retain(&wanted);
    let crowd = crowd_first(&mut directions, spectra);
    let (count, base) = (directions.len(), here.along(&directions));
    let residual = residual_information(&at, &directions)?;
    let random = count - residual.scores.len();

    // Column j holds the change along direction j.
    let mut inner = DMatrix::zeros(count, count);
    for (j, level) in crowd.iter().enumerate() {
        inner[(j, j)] = directions[j].relative_size(&at).powi(2) * level.freedom.norm_squared();
    }
    for (j, direction) in directions.iter().enumerate().skip(crowd.len()) {
        for (steps, weight) in STENCIL {
            let moved = (steps > 0.0)
                .then(|| likelihood.evaluate(direction.moved(&at.parameters, steps * STEP)))
                .transpose()?;
            let mut column = match &moved {
                Some(moved) if random > 0 => scores(moved)?.along(&directions),
                _ => base.clone(),
            };
            if j >= random {
                let traces = residual.hat_traces(moved.as_ref().unwrap_or(&at))?;
                column.rows_mut(random, count - random).copy_from(&traces);
            }
            inner.column_mut(j).axpy(-weight / STEP, &column, 1.0);
        }
    }
    inner.fill_lower_triangle_with_upper_triangle();
    complete_shapes(&at, &directions, &mut inner)?;
    residual.complete(&mut inner);

    let mut matrix = inner.insert_row(0, 0.0).insert_column(0, 0.0);
    let first = base.iter().take(random).chain(&residual.scores);
    for (j, &score) in std::iter::once(&likelihood.contrasts)
        .chain(first)
        .enumerate()
    {
        (matrix[(0, j)], matrix[(j, 0)]) = (score, score);
    }
    if likelihood.response.dispersion != Dispersion::Profiled {
        matrix.row_mut(0).fill(0.0);
        matrix.column_mut(0).fill(0.0);
    }
    Ok(ExpectedInformation {
        at,
        directions,
        crowd,
        matrix,
    })
}
