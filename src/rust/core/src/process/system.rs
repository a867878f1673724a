//! The matrix `M(t, rates)` of equation (2) of Prvan and Osborne (2004).

use crate::error::{Error, Result};
use nalgebra::DMatrix;

/// Gives `M` at the rates, for each of the times.
pub type MatrixFunction<'a> = dyn Fn(&[f64], &[f64]) -> Result<Vec<DMatrix<f64>>> + 'a;

pub enum System<'a> {
    /// `constant + sum of rates[j] * slopes[j]`: reaction schemes and fixed matrices.
    Affine {
        constant: DMatrix<f64>,
        slopes: Vec<DMatrix<f64>>,
    },
    Function {
        matrices: Box<MatrixFunction<'a>>,
        varying: bool,
    },
}

impl System<'_> {
    pub fn is_varying(&self) -> bool {
        matches!(self, Self::Function { varying: true, .. })
    }

    /// The system with a further, constant state for each of `sources`, which flows into that one.
    pub fn with_sources<'b>(&'b self, sources: &'b [usize]) -> System<'b> {
        let widened = |m: DMatrix<f64>| {
            let (size, extra) = (m.nrows(), sources.len());
            let mut m = m.resize(size + extra, size + extra, 0.0);
            for (k, &into) in sources.iter().enumerate() {
                m[(into, size + k)] = 1.0;
            }
            m
        };
        let matrices = move |rates: &[f64], times: &[f64]| {
            Ok(self
                .matrices(rates, times)?
                .into_iter()
                .map(widened)
                .collect())
        };
        System::Function {
            matrices: Box::new(matrices),
            varying: self.is_varying(),
        }
    }

    /// `M` at each time. One that is not finite is a `Numerical` error, which a search steps
    /// back from.
    pub fn matrices(&self, rates: &[f64], times: &[f64]) -> Result<Vec<DMatrix<f64>>> {
        let all = match self {
            Self::Affine { .. } => vec![self.matrix(rates, 0.0)?; times.len()],
            Self::Function { matrices, .. } => matrices(rates, times)?,
        };
        match all.iter().position(|m| !m.iter().all(|v| v.is_finite())) {
            None => Ok(all),
            Some(at) if self.is_varying() => Err(Error::Numerical(format!(
                "The system matrix is not finite at time {}.",
                times[at]
            ))),
            Some(_) => Err(not_finite()),
        }
    }

    pub fn matrix(&self, rates: &[f64], time: f64) -> Result<DMatrix<f64>> {
        let Self::Affine { constant, slopes } = self else {
            return Ok(self.matrices(rates, &[time])?.swap_remove(0));
        };
        let mut sum = constant.clone();
        for (slope, rate) in slopes.iter().zip(rates) {
            for (entry, part) in sum.as_mut_slice().iter_mut().zip(slope.as_slice()) {
                *entry += rate * part;
            }
        }
        match sum.as_slice().iter().all(|entry| entry.is_finite()) {
            true => Ok(sum),
            false => Err(not_finite()),
        }
    }

    /// The mean of `|M|` between the times in `range`.
    pub fn typical(&self, rates: &[f64], range: [f64; 2]) -> Result<DMatrix<f64>> {
        let all = self.matrices(rates, &spread(range, 32))?;
        Ok(all.iter().map(DMatrix::abs).sum::<DMatrix<f64>>() / all.len() as f64)
    }

    /// The Taylor coefficients of `M` in powers of `t - time`. For a time-varying system they are
    /// those of the polynomial through Chebyshev points between `time` and `time + width`.
    pub fn taylor(&self, rates: &[f64], time: f64, width: f64) -> Result<Vec<DMatrix<f64>>> {
        const TERMS: usize = 7;
        if !self.is_varying() {
            return self.matrices(rates, &[time]);
        }
        let angle = std::f64::consts::FRAC_PI_2 / (TERMS - 1) as f64;
        let nodes: [f64; TERMS] = std::array::from_fn(|k| (k as f64 * angle).sin().powi(2));
        let mut terms = self.matrices(rates, &nodes.map(|node| time + width * node))?;
        let rounding = terms[0].abs().sup(&terms[TERMS - 1].abs()) * 1e-11;
        // Divided differences, then Newton's form expanded into powers.
        for order in 1..TERMS {
            for k in (order..TERMS).rev() {
                terms[k] = (&terms[k] - &terms[k - 1]) / (nodes[k] - nodes[k - order]);
            }
        }
        for term in &mut terms[1..] {
            term.zip_apply(&rounding, |v, least| *v *= f64::from(v.abs() > least));
        }
        for order in (1..TERMS - 1).rev() {
            for k in order..TERMS - 1 {
                terms[k] = &terms[k] - &terms[k + 1] * nodes[order];
            }
        }
        for (power, term) in terms.iter_mut().enumerate() {
            *term /= width.powi(power as i32);
        }
        Ok(terms)
    }
}

fn not_finite() -> Error {
    Error::Numerical("The system matrix is not finite.".into())
}

/// Times inside `range` that cover it evenly but follow no grid.
pub(super) fn spread(range: [f64; 2], count: usize) -> Vec<f64> {
    let fractions = (1..=count).map(|k| (k as f64 * std::f64::consts::SQRT_2).fract());
    let times = fractions.map(|fraction| range[0] + fraction * (range[1] - range[0]));
    times.collect()
}
