//! Standard errors of variances, by the delta method on the average information.

use super::shapes::idle_shapes;
use crate::error::Result;
use crate::linalg::dense::positive_inverse;
use crate::mixed::design::spec::Smoothness;
use crate::mixed::likelihood::crowd::linked_information;
use crate::mixed::likelihood::derivatives::Derivatives;
use crate::mixed::likelihood::evaluation::Evaluation;
use crate::search::Dispersion;
use nalgebra::{DMatrix, DVector};

/// An estimate with its standard error, which is NaN on a boundary or for a given value.
pub type Estimate = (f64, f64);

/// The inverse of the average information `[A B; B' C]` over the coordinates that were estimated,
/// with `A` that of the crowded scales.
pub struct Uncertainty {
    /// The coordinates of `C`, and the inverse of `C - B' A^-1 B`.
    joint: Vec<usize>,
    covariance: Option<DMatrix<f64>>,
    /// The coordinates of `A`, the diagonal of its inverse, and `A^-1 B`.
    crowd: Vec<usize>,
    own: DVector<f64>,
    loadings: DMatrix<f64>,
    /// That of `log sigma^2`, unless it is known.
    last: Option<usize>,
}

impl Uncertainty {
    pub fn new(at: &Evaluation, derivatives: &Derivatives, noisy: bool) -> Result<Self> {
        let (information, all) = (&derivatives.information, &derivatives.crowd);
        let profiled = at.response.dispersion == Dispersion::Profiled;
        let last = profiled.then_some(derivatives.gradient.len());
        let idle = idle_shapes(at, derivatives);
        let estimated = |i: usize| match at.model.scales.get(i) {
            Some(scale) => scale.smoothness == Smoothness::Estimated && !at.model.has_weights(i),
            None => !idle.contains(&i),
        };
        let joint = derivatives.joint.iter().copied().chain(last).enumerate();
        let (places, joint): (Vec<usize>, _) = joint
            .filter(|&(place, i)| information[(place, place)] > 0.0 && estimated(i))
            .unzip();
        let members: Vec<usize> = (0..all.len())
            .filter(|&i| estimated(all[i].index))
            .collect();
        let shared = DMatrix::from_fn(members.len(), places.len(), |i, j| {
            all[members[i]].with_joint[places[j]]
        });
        let (own, loadings) = match linked_information(at, all)? {
            None => {
                let own = DVector::from_fn(members.len(), |i, _| all[members[i]].own.recip());
                let loadings = shared.map_with_location(|i, _, value| value * own[i]);
                (own, loadings)
            }
            Some(linked) => {
                let linked = linked.select_rows(&members).select_columns(&members);
                let inverse = positive_inverse(&linked).unwrap_or(linked * f64::NAN);
                (inverse.diagonal(), inverse * &shared)
            }
        };
        let left =
            information.select_rows(&places).select_columns(&places) - shared.tr_mul(&loadings);
        Ok(Self {
            joint,
            covariance: positive_inverse(&left).filter(|_| noisy),
            crowd: members.iter().map(|&i| all[i].index).collect(),
            own,
            loadings,
            last,
        })
    }

    /// By the delta method, from (coordinate, derivative) pairs, of which at most one is crowded.
    pub fn standard_error(&self, slopes: &[(usize, f64)]) -> f64 {
        let (mut direction, mut own) = (DVector::zeros(self.joint.len()), 0.0);
        for &(coordinate, slope) in slopes {
            if let Ok(at) = self.joint.binary_search(&coordinate) {
                direction[at] += slope;
            } else if let Ok(at) = self.crowd.binary_search(&coordinate) {
                direction -= self.loadings.row(at).transpose() * slope;
                own = slope * slope * self.own[at];
            } else {
                return f64::NAN;
            }
        }
        let joint = self
            .covariance
            .as_ref()
            .map_or(f64::NAN, |c| direction.dot(&(c * &direction)));
        (2.0 * (own + joint)).sqrt()
    }

    /// `sigma^2 * ratio`, where `slopes` are the derivatives of the ratio.
    pub fn variance(&self, sigma_squared: f64, ratio: f64, slopes: &[(usize, f64)]) -> Estimate {
        let slopes: Vec<_> = slopes
            .iter()
            .copied()
            .chain(self.last.map(|last| (last, ratio)))
            .collect();
        let error = if ratio > 0.0 && !slopes.is_empty() {
            self.standard_error(&slopes)
        } else {
            f64::NAN
        };
        (sigma_squared * ratio, sigma_squared * error)
    }
}
