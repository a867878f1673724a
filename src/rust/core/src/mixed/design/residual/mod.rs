//! The structure of the residual covariance `R`, and its parameters.
//!
//! These are, in order, a transform of `phi` and the log standard deviations of all strata but the
//! first. The rest of the solver sees only their bounds, and `R` only through a [`Whitening`].

mod autoregression;
mod whitening;

pub use autoregression::Autoregression;
pub use whitening::{Band, Whitening};

/// Sets of rows that each have a variance.
pub struct Strata<'a> {
    /// Counted from one, as R stores a factor.
    pub levels: &'a [i32],
    pub count: usize,
}

#[derive(Default)]
pub struct Residual<'a> {
    autoregression: Option<Autoregression<'a>>,
    strata: Option<Strata<'a>>,
}

/// A quantity that users see, with its derivative by each parameter that it depends on.
pub type Reported = (f64, Vec<(usize, f64)>);

impl<'a> Residual<'a> {
    pub fn new(autoregression: Option<Autoregression<'a>>, strata: Option<Strata<'a>>) -> Self {
        Self {
            autoregression,
            strata,
        }
    }

    pub fn is_correlated(&self) -> bool {
        self.autoregression.is_some()
    }

    pub fn parameter_count(&self) -> usize {
        usize::from(self.is_correlated()) + self.strata.as_ref().map_or(0, |s| s.count - 1)
    }

    /// The range of each parameter, far wider than data can tell apart.
    pub fn bounds(&self) -> Vec<(f64, f64)> {
        let mut bounds = vec![(-14.0, 14.0); self.parameter_count()];
        if let Some(ar) = &self.autoregression {
            bounds[0] = if ar.regular {
                (-12.0, 12.0)
            } else {
                (-30.0, 20.0)
            };
        }
        bounds
    }

    /// Equal variances, and about this correlation between neighbours.
    pub fn with_correlation(&self, rho: f64) -> Vec<f64> {
        let mut parameters = vec![0.0; self.parameter_count()];
        if let Some(ar) = &self.autoregression {
            parameters[0] = ar.parameter_for(rho);
        }
        parameters
    }

    pub fn start(&self) -> Vec<f64> {
        self.with_correlation(0.3)
    }

    /// Parameters far from the start, near which little data can have another maximum.
    pub fn distant(&self) -> Vec<Vec<f64>> {
        let correlations = [-0.5, 0.9].into_iter().filter(|_| self.is_correlated());
        let mut all: Vec<_> = correlations.map(|rho| self.with_correlation(rho)).collect();
        for change in [-1.2, 1.2].into_iter().filter(|_| self.strata.is_some()) {
            let mut parameters = self.start();
            parameters[self.is_correlated().into()..].fill(change);
            all.push(parameters);
        }
        all
    }

    /// The limit that `parameters` may be on their way to, if any.
    pub fn boundary(&self, parameters: &[f64]) -> Option<Vec<f64>> {
        let ar = self.autoregression.as_ref()?;
        (!ar.regular && parameters[0] < -1.0)
            .then(|| [&[f64::NEG_INFINITY], &parameters[1..]].concat())
    }

    pub fn correlation(&self, parameters: &[f64]) -> Option<Reported> {
        let (phi, slope) = self.autoregression.as_ref()?.phi(parameters[0]);
        Some((phi, vec![(0, slope)]))
    }

    /// The variance of each stratum over that of the first.
    pub fn variance_ratios(&self, parameters: &[f64]) -> Vec<Reported> {
        let own = parameters
            .iter()
            .enumerate()
            .skip(self.is_correlated().into());
        let ratios = own.map(|(i, x)| ((2.0 * x).exp(), vec![(i, 2.0 * (2.0 * x).exp())]));
        std::iter::once((1.0, Vec::new())).chain(ratios).collect()
    }

    /// For each row, which of the independent series it is in, if rows are correlated.
    pub fn series(&self) -> Option<Vec<u32>> {
        let ar = self.autoregression.as_ref()?;
        let (mut series, mut count) = (vec![0; ar.order.len()], 0);
        for &row in &ar.order {
            count += u32::from(ar.lag[row as usize] == 0.0);
            series[row as usize] = count;
        }
        Some(series)
    }

    /// The parameter of a row's variance; the first stratum has none.
    fn variance_parameter(&self, row: usize) -> Option<usize> {
        let level = self.strata.as_ref()?.levels[row] as usize;
        Some(level.checked_sub(2)? + usize::from(self.is_correlated()))
    }
}
