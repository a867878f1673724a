//! The prior of a surface, or of one for each level: `S = sum_k exp(w_k) P_k'P_k`.
//!
//! Every direction has a weight, so the scale is redundant. The search keeps it at the largest of
//! the directions' standard deviations, and a zero scale is then a surface that has vanished.

use super::{Law, Role, Root, ShapeParameter, Slope};
use crate::error::Result;
use crate::linalg::multifrontal::Cliques;
use crate::linalg::sparse::SparseRows;
use crate::linalg::sparse_algebra::scale;
use crate::mixed::design::spec::Smoothness;
use crate::spline::surface::Surface;
use std::sync::Arc;

/// Any heavier penalty gives the same fit, and might overflow.
const HEAVIEST: f64 = 1e100;

fn weight(lambda: f64, unit: f64) -> f64 {
    match lambda.is_finite() {
        true => (lambda * unit).min(HEAVIEST),
        false => lambda,
    }
}

pub struct SurfaceLaw {
    pub surface: Arc<Surface>,
    pub levels: usize,
    /// Those that were given, direction by direction: for all levels together, or for each.
    pub lambdas: Vec<Option<f64>>,
}

impl SurfaceLaw {
    fn sets(&self) -> std::slice::Chunks<'_, Option<f64>> {
        self.lambdas.chunks(self.surface.units.len())
    }

    /// `1 / scale^2`, if a given `lambda` settles it.
    fn anchor(&self, set: &[Option<f64>]) -> Option<f64> {
        let given = set.iter().zip(&self.surface.units);
        let least = given
            .filter_map(|(lambda, &unit)| Some(weight((*lambda)?, unit)))
            .reduce(f64::min);
        least.filter(|least| least.is_finite() || set.iter().all(Option::is_some))
    }

    /// Of each scale.
    pub fn smoothness(&self) -> Vec<Smoothness> {
        let one = |set| {
            self.anchor(set)
                .map_or(Smoothness::Estimated, Smoothness::Lambda)
        };
        self.sets().map(one).collect()
    }
}

impl Law for SurfaceLaw {
    fn shapes(&self) -> Vec<ShapeParameter> {
        let mut shapes = Vec::new();
        for (scale, set) in self.sets().enumerate() {
            for (&given, &unit) in set.iter().zip(&self.surface.units) {
                let ratio = given
                    .zip(self.anchor(set))
                    .map(|(lambda, anchor)| weight(lambda, unit) / anchor);
                // An infinite lambda has no columns left to weigh.
                let start = ratio.filter(|ratio| ratio.is_finite()).map_or(0.0, f64::ln);
                shapes.push(ShapeParameter {
                    scale,
                    start,
                    role: Role::Weight { unit, given },
                });
            }
        }
        shapes
    }

    fn pattern(&self, first: usize, cliques: &mut Cliques) {
        for level in 0..self.levels {
            let first = first + level * self.surface.map.ncols();
            for root in &self.surface.roots {
                (0..root.nrows())
                    .for_each(|row| cliques.push(root.columns(row).iter().map(|j| first + j)));
            }
        }
    }

    fn root(&self, shapes: &[f64]) -> Result<Root> {
        let (surface, size) = (Arc::clone(&self.surface), self.surface.map.ncols());
        let (count, each) = (self.levels * size, self.levels / self.sets().len());
        let (mut rows, mut slopes, mut spectra) = (SparseRows::new(count), Vec::new(), Vec::new());
        for (set, logs) in shapes.chunks(surface.roots.len()).enumerate() {
            let weights: Vec<f64> = logs.iter().map(|log| log.exp()).collect();
            let (spectrum, shares) = surface.spectrum(&weights);
            for ((root, weight), share) in surface.roots.iter().zip(weights).zip(shares) {
                let mut own = SparseRows::new(count);
                (set * each..(set + 1) * each)
                    .for_each(|level| own.append(root, level * size, weight.sqrt()));
                rows.append(&own, 0, 1.0);
                slopes.push(Slope {
                    change: scale(&own, 0.5),
                    rows: own,
                    share: each as f64 * share,
                });
            }
            spectra.push(spectrum);
        }
        let determinant: f64 = spectra.iter().map(|own| surface.log_determinant(own)).sum();
        let solver = move |effects: &mut [f64], transposed| {
            for (level, effects) in effects.chunks_mut(size).enumerate() {
                surface.solve(&spectra[level / each], effects, transposed);
            }
        };
        Ok(Root::new(
            rows,
            each as f64 * determinant,
            slopes,
            Box::new(solver),
        ))
    }
}
