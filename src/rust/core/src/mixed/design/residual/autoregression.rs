//! First-order autoregression along one direction, or along both of a complete grid.
//!
//! Along a direction the correlation of a row with the one before it is `rho = phi^lag`, and on a
//! grid the two multiply. The inverse root of the correlation is then a product of steps
//! `(e_i - rho e_before) / sqrt(1 - rho^2)`, one for each direction. A row thus meets one other for
//! each set of directions, which is a *link*, numbered by its bits. Link zero is the row itself.

/// `rho`, `1 / sqrt(1 - rho^2)`, and the derivative of `rho`.
type Step = (f64, f64, f64);

struct Direction {
    /// For each row, the distance from the one before; zero if there is none.
    lag: Vec<f64>,
    /// Whether lags are whole numbers, so that `phi` may be negative.
    regular: bool,
}

impl Direction {
    /// `phi` is `tanh(x)` on a regular grid, otherwise `exp(-exp(-x))`.
    fn step(&self, x: f64, lag: f64) -> Step {
        if lag == 0.0 || x == f64::NEG_INFINITY {
            (0.0, 1.0, 0.0)
        } else if self.regular {
            let phi = x.tanh();
            let lower = phi.powf(lag - 1.0);
            let rho = lower * phi;
            (
                rho,
                (1.0 - rho * rho).sqrt().recip(),
                lag * lower * (1.0 - phi * phi),
            )
        } else {
            let decay = lag * (-x).exp();
            let rho = (-decay).exp();
            (rho, (-(-2.0 * decay).exp_m1()).sqrt().recip(), rho * decay)
        }
    }

    /// The parameter at which a typical lag has the correlation `rho`.
    fn parameter_for(&self, rho: f64) -> f64 {
        if !self.regular {
            return -(-rho.abs().ln()).ln();
        }
        let lags = self.lag.iter().filter(|&&lag| lag > 0.0);
        let inverse = lags.clone().map(|lag| 1.0 / lag).sum::<f64>() / lags.count() as f64;
        rho.abs().powf(inverse).atanh().copysign(rho)
    }

    /// The same for the median lag, at which a positive correlation is reported.
    fn parameter_at_median(&self, rho: f64) -> f64 {
        if rho == 1.0 {
            return f64::INFINITY;
        }
        if !self.regular {
            return self.parameter_for(rho);
        }
        let mut lags = Vec::from_iter(self.lag.iter().copied().filter(|&lag| lag > 0.0));
        let middle = (lags.len() - 1) / 2;
        let median = *lags.select_nth_unstable_by(middle, f64::total_cmp).1;
        rho.powf(median.recip()).atanh()
    }
}

/// Its parameters go set by set, and within a set by direction.
pub struct Autoregression {
    /// The rows, series by series, and fastest along the first direction.
    pub order: Vec<u32>,
    directions: Vec<Direction>,
    /// For each link but the first, the row that each row meets.
    pub sources: Vec<Vec<u32>>,
    /// For each row, which set of correlations it has; empty if there is one.
    sets: Vec<u32>,
    set_count: usize,
    /// The greatest correlation at the median lag that may be estimated.
    ceiling: f64,
}

impl Autoregression {
    pub fn new(order: Vec<u32>, lag: &[f64], regular: bool) -> Self {
        let mut previous: Vec<u32> = (0..order.len() as u32).collect();
        for pair in order.windows(2).filter(|pair| lag[pair[1] as usize] > 0.0) {
            previous[pair[1] as usize] = pair[0];
        }
        Self {
            order,
            directions: vec![Direction {
                lag: lag.to_vec(),
                regular,
            }],
            sources: vec![previous],
            sets: Vec::new(),
            set_count: 1,
            ceiling: 1.0,
        }
    }

    /// Adds the second direction, in which a row without a `previous` one names itself.
    pub fn across(mut self, previous: Vec<u32>, lag: &[f64], regular: bool) -> Self {
        let diagonal = previous
            .iter()
            .map(|&row| self.sources[0][row as usize])
            .collect();
        self.sources.extend([previous, diagonal]);
        self.directions.push(Direction {
            lag: lag.to_vec(),
            regular,
        });
        self
    }

    /// Gives sets of whole series their own correlations.
    pub fn in_sets(mut self, sets: Vec<u32>) -> Self {
        self.set_count = sets.iter().max().map_or(1, |&last| last as usize + 1);
        self.sets = sets;
        self
    }

    pub fn below(self, ceiling: f64) -> Self {
        Self { ceiling, ..self }
    }

    pub fn direction_count(&self) -> usize {
        self.directions.len()
    }

    pub fn parameter_count(&self) -> usize {
        self.set_count * self.directions.len()
    }

    fn by_parameter(&self) -> impl Iterator<Item = &Direction> {
        self.directions.iter().cycle().take(self.parameter_count())
    }

    /// The range of each parameter, which without a ceiling is far wider than data can tell apart.
    pub fn bounds(&self) -> Vec<(f64, f64)> {
        let bounds = |own: &Direction| {
            let (low, high) = if own.regular {
                (-12.0, 12.0)
            } else {
                (-30.0, 20.0)
            };
            (low, own.parameter_at_median(self.ceiling).min(high))
        };
        self.by_parameter().map(bounds).collect()
    }

    /// The nearest to `unbounded_for(rho)` that may be estimated.
    pub fn parameters_for(&self, rho: f64) -> Vec<f64> {
        let all = self.unbounded_for(rho).into_iter().zip(self.bounds());
        all.map(|(own, bounds)| own.min(bounds.1)).collect()
    }

    /// The parameters at which neighbours have about the correlation `rho`.
    pub fn unbounded_for(&self, rho: f64) -> Vec<f64> {
        let one: Vec<f64> = self
            .directions
            .iter()
            .map(|own| own.parameter_for(rho))
            .collect();
        one.repeat(self.set_count)
    }

    /// Each `phi`, with its derivative.
    pub fn phis(&self, parameters: &[f64]) -> Vec<(f64, f64)> {
        let steps = self
            .by_parameter()
            .zip(parameters)
            .map(|(own, &x)| own.step(x, 1.0));
        steps.map(|(phi, _, slope)| (phi, slope)).collect()
    }

    /// The parameters that may be on their way to a correlation of zero, which they cannot pass.
    pub fn fading(&self, parameters: &[f64]) -> Vec<usize> {
        let all = self.by_parameter().zip(parameters).enumerate();
        all.filter_map(|(i, (own, &x))| (!own.regular && x < -1.0).then_some(i))
            .collect()
    }

    pub fn starts_series(&self, row: usize) -> bool {
        self.directions.iter().all(|own| own.lag[row] == 0.0)
    }

    pub fn set_of(&self, row: usize) -> usize {
        self.sets.get(row).map_or(0, |&set| set as usize)
    }

    /// For each row. Runs of equal lags share one evaluation.
    pub fn steps<'a>(
        &'a self,
        parameters: &'a [f64],
        direction: usize,
    ) -> impl Iterator<Item = Step> + 'a {
        let (own, mut last) = (&self.directions[direction], ((0.0, 0), (0.0, 1.0, 0.0)));
        own.lag.iter().enumerate().map(move |(row, &lag)| {
            if lag == 0.0 {
                return (0.0, 1.0, 0.0);
            }
            let set = self.set_of(row);
            if (lag, set) != last.0 {
                let x = parameters[set * self.directions.len() + direction];
                last = ((lag, set), own.step(x, lag));
            }
            last.1
        })
    }

    /// For each link, its entries of the inverse root, or of that root's derivative by the
    /// parameter `moving`.
    pub fn coefficients(&self, parameters: &[f64], moving: Option<usize>) -> Vec<Vec<f64>> {
        let (mut links, count) = (Vec::<Vec<f64>>::new(), self.directions.len());
        for direction in 0..count {
            let set = moving
                .filter(|index| index % count == direction)
                .map(|index| index / count);
            let (mut own, mut carried) = (vec![0.0; self.order.len()], vec![0.0; self.order.len()]);
            let outs = own.iter_mut().zip(&mut carried).enumerate();
            for ((row, out), (rho, scale, slope)) in outs.zip(self.steps(parameters, direction)) {
                (*out.0, *out.1) = match set {
                    None => (scale, -rho * scale),
                    Some(set) if set == self.set_of(row) => {
                        (rho * slope * scale.powi(3), -slope * scale.powi(3))
                    }
                    Some(_) => (0.0, 0.0),
                };
            }
            let times = |factors: &[f64], link: &[f64]| -> Vec<f64> {
                link.iter().zip(factors).map(|(a, b)| a * b).collect()
            };
            links = match &links[..] {
                [] => vec![own, carried],
                _ => [own, carried]
                    .iter()
                    .flat_map(|factors| links.iter().map(|link| times(factors, link)))
                    .collect(),
            };
        }
        links
    }
}
