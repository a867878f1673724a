//! First-order autoregression: the correlation of a row with the one before it is `phi^lag`.

pub struct Autoregression<'a> {
    /// The rows, series by series, in order of time.
    pub(super) order: Vec<u32>,
    /// The row before each in its series; the first row of a series names itself.
    pub(super) previous: Vec<u32>,
    /// For each row, the time since the one before; zero starts a series.
    pub(super) lag: &'a [f64],
    /// Whether lags are whole numbers, so that `phi` may be negative.
    pub(super) regular: bool,
}

impl<'a> Autoregression<'a> {
    pub fn new(order: Vec<u32>, lag: &'a [f64], regular: bool) -> Self {
        let mut previous: Vec<u32> = (0..order.len() as u32).collect();
        for pair in order.windows(2).filter(|pair| lag[pair[1] as usize] > 0.0) {
            previous[pair[1] as usize] = pair[0];
        }
        Self {
            order,
            previous,
            lag,
            regular,
        }
    }

    /// `phi` and its derivative: `tanh(x)` on a regular grid, otherwise `exp(-exp(-x))`.
    pub(super) fn phi(&self, x: f64) -> (f64, f64) {
        let (rho, _, slope) = self.correlation(x, 1.0);
        (rho, slope)
    }

    /// The parameter at which a typical lag has the correlation `rho`.
    pub(super) fn parameter_for(&self, rho: f64) -> f64 {
        if !self.regular {
            return -(-rho.abs().ln()).ln();
        }
        let lags = self.lag.iter().filter(|&&lag| lag > 0.0);
        let inverse = lags.clone().map(|lag| 1.0 / lag).sum::<f64>() / lags.count() as f64;
        rho.abs().powf(inverse).atanh().copysign(rho)
    }

    /// `rho`, `1 - rho^2`, and the derivative of `rho`.
    fn correlation(&self, x: f64, lag: f64) -> (f64, f64, f64) {
        if lag == 0.0 || x == f64::NEG_INFINITY {
            (0.0, 1.0, 0.0)
        } else if self.regular {
            let phi = x.tanh();
            let lower = phi.powf(lag - 1.0);
            let rho = lower * phi;
            (rho, 1.0 - rho * rho, lag * lower * (1.0 - phi * phi))
        } else {
            let decay = lag * (-x).exp();
            let rho = (-decay).exp();
            (rho, -(-2.0 * decay).exp_m1(), rho * decay)
        }
    }

    /// `correlation` for each row. Runs of equal lags share one evaluation.
    pub(super) fn by_row(&self, x: f64) -> impl Iterator<Item = (f64, f64, f64)> + '_ {
        let (start, mut last) = (self.correlation(x, 0.0), (0.0, (0.0, 1.0, 0.0)));
        self.lag.iter().map(move |&lag| {
            if lag == 0.0 {
                return start;
            }
            if lag != last.0 {
                last = (lag, self.correlation(x, lag));
            }
            last.1
        })
    }
}
