//! The nearest minimum of a costly function of one or two bounded coordinates, from its gradient
//! and a rough curvature, which secants correct.

use crate::error::Result;
use crate::linalg::dense::Eigen;
use nalgebra::{DMatrix, DVector};

const MOST_STEPS: usize = 100;
const LONGEST: f64 = 3.0;

pub struct Slopes {
    pub gradient: DVector<f64>,
    pub curvature: DMatrix<f64>,
}

impl Slopes {
    /// Leaves this coordinate no slope, and no bearing on the others.
    pub(super) fn hold(&mut self, index: usize) {
        self.gradient[index] = 0.0;
        self.curvature.fill_row(index, 0.0);
        self.curvature.fill_column(index, 0.0);
    }

    /// The gain that Newton's step from `x` promises.
    pub(super) fn promise(&self, x: &DVector<f64>, bounds: &[(f64, f64)]) -> Result<f64> {
        Ok(-0.5 * step(x, bounds, &self.gradient, &self.curvature)?.dot(&self.gradient))
    }
}

/// What secants have shown of a curvature that is always too high, as along a ridge. It is the update
/// of Broyden, Fletcher, Goldfarb and Shanno as a product `M' B M`, which outlasts a change of `B`.
#[derive(Default)]
pub(super) struct Secants {
    /// The last point, its gradient, and `M`.
    last: Option<(DVector<f64>, DVector<f64>, DMatrix<f64>)>,
}

impl Secants {
    pub fn correct(&mut self, x: &DVector<f64>, slopes: &mut Slopes) {
        let mut factor = DMatrix::identity(x.len(), x.len());
        if let Some((before, gradient, known)) = self.last.take() {
            let (moved, mut change) = (x - before, &slopes.gradient - gradient);
            let expected = known.tr_mul(&slopes.curvature) * &known * &moved;
            let (found, assumed) = (change.dot(&moved), expected.dot(&moved));
            if assumed > 0.0 && found.is_finite() {
                // Powell's damping: where the slope has not fallen, steps grow fivefold.
                if found < 0.2 * assumed {
                    change = expected.lerp(&change, 0.8 * assumed / (assumed - found));
                }
                let ratio = (change.dot(&moved) / assumed).sqrt();
                factor =
                    known * (factor + moved * (change / ratio - expected).transpose() / assumed);
                slopes.curvature = factor.tr_mul(&slopes.curvature) * &factor;
            }
        }
        self.last = Some((x.clone(), slopes.gradient.clone(), factor));
    }
}

/// Newton's step among the coordinates that can move, downhill whatever the curvature's sign.
fn step(
    x: &DVector<f64>,
    bounds: &[(f64, f64)],
    gradient: &DVector<f64>,
    curvature: &DMatrix<f64>,
) -> Result<DVector<f64>> {
    let has_room = |&i: &usize| {
        if gradient[i] > 0.0 {
            x[i] > bounds[i].0
        } else {
            x[i] < bounds[i].1
        }
    };
    let (moving, mut step): (Vec<usize>, _) = ((0..x.len()).filter(has_room).collect(), x * 0.0);
    if moving.is_empty() {
        return Ok(step);
    }
    let eigen = Eigen::of(&curvature.select_rows(&moving).select_columns(&moving))?;
    let gradient = gradient.select_rows(&moving);
    for (value, vector) in eigen.values.iter().zip(eigen.vectors.column_iter()) {
        let length =
            (vector.dot(&gradient) / value.abs().max(f64::MIN_POSITIVE)).clamp(-LONGEST, LONGEST);
        moving
            .iter()
            .zip(&vector)
            .for_each(|(&i, share)| step[i] -= length * share);
    }
    Ok(step)
}

/// `state` is what `evaluate` leaves at `x`, from an earlier state, and `value` reads the function
/// and its noise from it. Stops when a step promises less than `tolerance`; the flag says that it did.
pub fn descend<S>(
    (mut x, mut state): (DVector<f64>, S),
    (bounds, tolerance): (&[(f64, f64)], f64),
    value: impl Fn(&S) -> (f64, f64),
    evaluate: impl Fn(&DVector<f64>, &S) -> Result<S>,
    slopes: impl Fn(&DVector<f64>, &S) -> Result<Slopes>,
) -> Result<(S, bool)> {
    let mut last: Option<(DVector<f64>, DVector<f64>)> = None;
    for _ in 0..MOST_STEPS {
        let Slopes {
            gradient,
            mut curvature,
        } = slopes(&x, &state)?;
        if !gradient
            .iter()
            .chain(&curvature)
            .all(|slope| slope.is_finite())
        {
            break;
        }
        if let Some((moved, before)) = last.filter(|(moved, _)| moved.amax() < 1.0) {
            // The update of Broyden, Fletcher, Goldfarb and Shanno.
            let (change, expected) = (&gradient - before, &curvature * &moved);
            let (found, assumed) = (change.dot(&moved), expected.dot(&moved));
            if found > 0.0 && assumed > 0.0 {
                curvature += &change * change.transpose() / found
                    - &expected * expected.transpose() / assumed;
            }
        }
        let mut step = step(&x, bounds, &gradient, &curvature)?;
        let ((here, noise), promised) = (value(&state), -0.5 * step.dot(&gradient));
        if promised < tolerance {
            return Ok((state, true));
        }
        loop {
            let next = (&x + &step).map_with_location(|i, _, x| x.clamp(bounds[i].0, bounds[i].1));
            let (trial, linear) = (evaluate(&next, &state)?, -step.dot(&gradient));
            let gained = here - value(&trial).0;
            if gained > 0.0 || (linear < noise && gained > -noise) {
                if gained.max(linear) < noise {
                    return Ok((trial, true));
                }
                last = Some((&next - &x, gradient));
                (x, state) = (next, trial);
                break;
            }
            step *= 0.3;
            if linear < noise || step.amax() < 1e-7 {
                return Ok((state, promised < 1e-3));
            }
        }
    }
    Ok((state, false))
}
