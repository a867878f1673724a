//! The equations factorised at one value of the parameters: all that a report of them needs.

use super::data::Whitened;
use super::derivatives::Derivatives;
use super::face::Face;
use super::response::Response;
use crate::error::Result;
use crate::family::Laplace;
use crate::linalg::multifrontal::Triangular;
use crate::linalg::vector::dot;
use crate::mixed::design::rows::Rows;
use crate::mixed::model::parameters::Parameters;
use crate::mixed::model::prior::Prior;
use crate::mixed::model::Model;
use crate::numeric::runtime;
use crate::numeric::simd::Element;
use nalgebra::DMatrix;
use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

#[derive(Clone)]
pub struct Evaluation<'a> {
    pub model: &'a Model<'a>,
    pub response: Rc<Response<'a>>,
    pub contrasts: f64,
    pub parameters: Parameters,
    pub data: Rc<Whitened<'a>>,
    pub prior: Arc<Prior>,
    pub factor: Rc<Triangular>,
    /// If that came from the normal equations, what they add to the deviance's rounding error.
    pub squaring_error: Option<f64>,
    /// The deviance's determinants, which grow with every variance.
    pub log_determinant: f64,
    /// The penalised sum of squares of the scaled response, which falls with every variance.
    pub rss: f64,
    pub deviance: f64,
    /// Under a family, the likelihood whose `deviance` this has. All else is the working model's.
    pub laplace: Option<Rc<Laplace>>,
    /// If a shape binds. The effects and `rss` are then the best that it allows.
    pub face: Option<Rc<Face>>,
    pub(super) solution: OnceCell<Vec<f64>>,
    pub(super) derivatives: OnceCell<Rc<Derivatives>>,
}

impl Evaluation<'_> {
    /// The REML log-likelihood, in the user's units and for the reported fixed effects.
    pub fn log_likelihood(&self) -> f64 {
        if self.laplace.is_some() {
            return -0.5 * self.deviance;
        }
        let constant = self.response.dispersion.constant(self.contrasts);
        let units = 2.0 * self.contrasts * self.response.scaling.spread.ln();
        -0.5 * (self.deviance + constant + units + self.model.fixed.log_determinant())
    }

    /// The residual variance of the scaled response.
    pub fn variance(&self) -> f64 {
        self.response
            .dispersion
            .variance(self.rss, self.contrasts.max(1.0))
    }

    /// The residual standard deviation, in the user's units.
    pub fn sigma(&self) -> f64 {
        self.response.scaling.spread * self.variance().sqrt()
    }

    /// Sets to zero a scale that is too small to matter, and keeps the factor.
    pub fn drop_negligible(&mut self, index: usize) {
        self.parameters.scales[index] = 0.0;
        if let Some(derivatives) = self.derivatives.get_mut().map(Rc::make_mut) {
            let traces = &mut derivatives.traces;
            traces.total_edf -= std::mem::take(&mut traces.edf[index]);
            derivatives.gradient[index] = 0.0;
            derivatives.crowd.retain(|scale| scale.index != index);
            if let Ok(place) = derivatives.joint.binary_search(&index) {
                derivatives.information.fill_row(place, 0.0);
                derivatives.information.fill_column(place, 0.0);
            }
        }
    }

    /// `(u, beta, -1)` for the scaled response.
    pub fn solve(&self) -> Vec<f64> {
        self.solution
            .get_or_init(|| self.factor.least_squares(&self.model.structure))
            .clone()
    }

    /// `(Lambda u, beta, -1)`.
    pub fn effects(&self) -> Vec<f64> {
        self.parameters.times(self.model, self.solve(), false)
    }

    /// `C^-1 Lambda' v`.
    pub fn regress<T: Element>(&self, cross: Vec<T>) -> Vec<T> {
        let mut solution = self.parameters.times(self.model, cross, true);
        self.factor
            .solve_transposed(&self.model.structure, &mut solution);
        self.factor.solve(&self.model.structure, &mut solution);
        solution
    }

    /// `R^-T Lambda' v` for each column `v` or, if `whole`, `C^-1 Lambda' v`. Eight share a pass.
    pub fn solve_columns(&self, mut matrix: DMatrix<f64>, whole: bool) -> Result<DMatrix<f64>> {
        let (model, parameters, factor) = (self.model, &self.parameters, &*self.factor);
        let size = model.ncols();
        runtime::map(
            matrix.as_mut_slice().chunks_mut(8 * size).collect(),
            |few: &mut [f64]| {
                let entry =
                    |j: usize| std::array::from_fn(|k| *few.get(k * size + j).unwrap_or(&0.0));
                let lanes: Vec<[f64; 8]> = (0..size).map(entry).collect();
                let mut lanes = parameters.times(model, lanes, true);
                factor.solve_transposed(&model.structure, &mut lanes);
                if whole {
                    factor.solve(&model.structure, &mut lanes);
                }
                for (k, column) in few.chunks_mut(size).enumerate() {
                    column
                        .iter_mut()
                        .zip(&lanes)
                        .for_each(|(out, all)| *out = all[k]);
                }
            },
        )?;
        Ok(matrix)
    }

    /// `A'A x`, by the route that the factor took.
    pub fn cross<T: Element>(&self, x: &[T]) -> Result<Vec<T>> {
        if self.squaring_error.is_some() {
            return self.data.products()?.shared_times(x);
        }
        let (rows, structure) = (self.data.rows()?, &self.model.structure);
        Ok(rows.transpose_times(structure, &rows.times(structure, x)))
    }

    /// `|A x|^2`.
    pub fn squares(&self, x: &[f64]) -> Result<f64> {
        if self.squaring_error.is_some() {
            return Ok(dot(x, &self.cross(x)?));
        }
        let image = self.data.rows()?.times(&self.model.structure, x);
        Ok(dot(&image, &image))
    }

    /// Differences of the deviance below this are rounding error.
    pub fn noise(&self) -> f64 {
        let size = self.log_determinant.abs() + self.contrasts * (10.0 + self.rss.ln().abs());
        let own = self
            .laplace
            .as_ref()
            .map_or(1e-14 * size, |laplace| laplace.noise);
        own + 10.0 * self.squaring_error.unwrap_or(0.0)
    }

    /// The raw coefficients of the fitted values, in the user's units.
    pub fn raw_coefficients(&self, effects: &[f64]) -> Vec<f64> {
        let (mut raw, response) = (self.model.map.times(effects), &self.response);
        raw.iter_mut()
            .zip(&response.shift)
            .for_each(|(raw, shift)| *raw = *raw * response.scaling.spread + shift);
        raw
    }

    pub fn write_fitted(&self, effects: &[f64], fitted: &mut [f64]) -> Result<()> {
        Rows::plain(self.model.design).times(&self.raw_coefficients(effects), fitted)
    }
}
