//! The structure of the residual covariance `R`, and its parameters.
//!
//! These are, in order, transforms of each `phi` and the log standard deviations of all strata but the
//! first. The rest of the solver sees only their bounds, and `R` only through a [`Whitening`].

mod autoregression;
mod band;
mod whitening;

pub use autoregression::Autoregression;
pub use band::Band;
pub use whitening::Whitening;

/// Sets of rows that each have a variance.
pub struct Strata<'a> {
    /// Counted from one, as R stores a factor.
    pub levels: &'a [i32],
    pub count: usize,
}

#[derive(Default)]
pub struct Residual<'a> {
    autoregression: Option<Autoregression>,
    strata: Option<Strata<'a>>,
}

/// A quantity that users see, with its derivative by each parameter that it depends on.
pub type Reported = (f64, Vec<(usize, f64)>);

impl<'a> Residual<'a> {
    pub fn new(autoregression: Option<Autoregression>, strata: Option<Strata<'a>>) -> Self {
        Self {
            autoregression,
            strata,
        }
    }

    pub fn autoregression(&self) -> Option<&Autoregression> {
        self.autoregression.as_ref()
    }

    pub fn is_correlated(&self) -> bool {
        self.autoregression.is_some()
    }

    /// How many of the parameters, the first, are correlations.
    pub fn correlation_count(&self) -> usize {
        self.autoregression
            .as_ref()
            .map_or(0, Autoregression::parameter_count)
    }

    /// Along how many directions the rows are correlated.
    pub fn direction_count(&self) -> usize {
        self.autoregression
            .as_ref()
            .map_or(0, Autoregression::direction_count)
    }

    /// For each link to another row, the row that each row meets.
    pub fn sources(&self) -> &[Vec<u32>] {
        self.autoregression.as_ref().map_or(&[], |ar| &ar.sources)
    }

    pub fn parameter_count(&self) -> usize {
        self.correlation_count() + self.strata.as_ref().map_or(0, |s| s.count - 1)
    }

    /// The range of each parameter, far wider than data can tell apart.
    pub fn bounds(&self) -> Vec<(f64, f64)> {
        let mut bounds = self
            .autoregression
            .as_ref()
            .map_or(Vec::new(), Autoregression::bounds);
        bounds.resize(self.parameter_count(), (-14.0, 14.0));
        bounds
    }

    /// Equal variances, and about this correlation between neighbours.
    pub fn with_correlation(&self, rho: f64) -> Vec<f64> {
        let mut parameters = self
            .autoregression
            .as_ref()
            .map_or(Vec::new(), |ar| ar.parameters_for(rho));
        parameters.resize(self.parameter_count(), 0.0);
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
            parameters[self.correlation_count()..].fill(change);
            all.push(parameters);
        }
        all
    }

    /// The parameters that may be on their way to minus infinity.
    pub fn fading(&self, parameters: &[f64]) -> Vec<usize> {
        self.autoregression
            .as_ref()
            .map_or(Vec::new(), |ar| ar.fading(parameters))
    }

    pub fn correlations(&self, parameters: &[f64]) -> Vec<Reported> {
        let phis = self
            .autoregression
            .iter()
            .flat_map(|ar| ar.phis(parameters));
        phis.enumerate()
            .map(|(i, (phi, slope))| (phi, vec![(i, slope)]))
            .collect()
    }

    /// The variance of each stratum over that of the first.
    pub fn variance_ratios(&self, parameters: &[f64]) -> Vec<Reported> {
        let own = parameters.iter().enumerate().skip(self.correlation_count());
        let ratios = own.map(|(i, x)| ((2.0 * x).exp(), vec![(i, 2.0 * (2.0 * x).exp())]));
        std::iter::once((1.0, Vec::new())).chain(ratios).collect()
    }

    /// For each row, which of the independent series it is in, if rows are correlated.
    pub fn series(&self) -> Option<Vec<u32>> {
        let ar = self.autoregression.as_ref()?;
        let (mut series, mut count) = (vec![0; ar.order.len()], 0);
        for &row in &ar.order {
            count += u32::from(ar.starts_series(row as usize));
            series[row as usize] = count;
        }
        Some(series)
    }

    /// The parameter of a row's variance; the first stratum has none.
    fn variance_parameter(&self, row: usize) -> Option<usize> {
        let level = self.strata.as_ref()?.levels[row] as usize;
        Some(level.checked_sub(2)? + self.correlation_count())
    }
}
