//! How a row scatters about its mean `m`. With weight `w` its variance is `sigma^2 v / w`, where
//!
//! ```text
//! v = the ratio of its group,      or      v = |m|^(2 power) + constant^2 r^(2 power),
//! ```
//!
//! and `r` is the typical size of the response, so that `constant` has no units. If the response is
//! a logarithm, that is the variance about `log(m)`.

use super::observations::Observations;
use super::parameter::Parameter;
use super::problem::KineticModel;

/// What the user asks of a variance that is a power of the mean.
#[derive(Clone, Copy)]
pub struct PowerChoice {
    /// `None` if it is to be estimated.
    pub power: Option<f64>,
    pub constant: bool,
}

/// With the positions of its parameters.
#[derive(Clone, Default)]
pub struct Errors {
    pub logarithm: bool,
    /// For each group but the first, its standard deviation over that of the first.
    pub ratios: Vec<usize>,
    pub power: Option<usize>,
    pub constant: Option<usize>,
    reference: f64,
}

impl KineticModel {
    pub fn set_errors(&mut self, data: &Observations, logarithm: bool, power: Option<PowerChoice>) {
        let groups = data.groups.iter().max().copied().unwrap_or(0);
        let sizes = data.response.iter().map(|y| y.abs());
        self.errors = Errors {
            logarithm,
            ratios: (0..groups)
                .map(|_| self.add(Parameter::positive(1.0, [-30.0, 30.0])))
                .collect(),
            power: power.map(|given| {
                let estimated = Parameter::linear(1.0, 0.5, [0.0, 3.0]);
                self.add(given.power.map_or(estimated, Parameter::fixed))
            }),
            constant: (power.filter(|given| given.constant))
                .map(|_| self.add(Parameter::positive(0.3, [-12.0, 8.0]))),
            reference: sizes.sum::<f64>() / data.times.len() as f64,
        };
    }
}

impl Errors {
    /// Whether the working rows depend on the mean.
    pub fn follow_the_mean(&self) -> bool {
        self.logarithm || self.power.is_some()
    }

    pub fn are_plain(&self) -> bool {
        !self.follow_the_mean() && self.ratios.is_empty()
    }

    /// The value of `v` for a typical mean, but for the constant.
    pub fn unit(&self, values: &[f64]) -> f64 {
        self.power
            .map_or(1.0, |at| self.reference.powf(2.0 * values[at]))
    }

    /// A mean at which to begin.
    pub fn first_mean(&self, response: f64) -> f64 {
        match self.logarithm {
            true => response.exp(),
            false => response.hypot(0.1 * self.reference),
        }
    }

    pub fn variance(&self, values: &[f64], data: &Observations, row: usize, mean: f64) -> f64 {
        let Some(power) = self.power else {
            let group = data.groups.get(row).and_then(|group| group.checked_sub(1));
            return group.map_or(1.0, |group| values[self.ratios[group]].powi(2));
        };
        // Forcing can carry a mean through zero, where a row would have no error at all.
        let least = 1e-3 * data.response[row].abs() + 1e-12 * self.reference;
        let constant = self
            .constant
            .map_or(0.0, |at| values[at].powi(2) * self.unit(values));
        mean.abs().max(least).powf(2.0 * values[power]) + constant
    }

    /// Whether a row whose mean must be zero says nothing of the variance near zero. It would
    /// make the likelihood infinite or zero, so it takes the typical variance of its series.
    pub fn exempts(&self, response: f64) -> bool {
        self.power.is_some() && (response == 0.0 || self.constant.is_none())
    }

    /// The response on the scale of the mean, linearised about it, and the factor on its weight.
    pub fn working(&self, response: f64, mean: f64) -> (f64, f64) {
        match self.logarithm {
            true => (mean * (1.0 + response - mean.ln()), mean.powi(-2)),
            false => (response, 1.0),
        }
    }

    /// The data with weights that suit these errors roughly, whatever the parameters.
    pub fn stand_in(&self, data: &Observations) -> Observations {
        let mut plain = data.clone();
        if self.logarithm {
            plain.response.iter_mut().for_each(|y| *y = y.exp());
        }
        let sizes = self.group_sizes(data);
        for (row, weight) in plain.weights.iter_mut().enumerate() {
            *weight /= match self.follow_the_mean() {
                true => self.first_mean(data.response[row]).powi(2),
                false => data
                    .groups
                    .get(row)
                    .map_or(1.0, |&group| sizes[group].powi(2)),
            };
        }
        plain
    }

    /// The root mean square of each group's response, over that of the first.
    pub fn group_sizes(&self, data: &Observations) -> Vec<f64> {
        let mut sums = vec![(0.0, 0.0); self.ratios.len() + 1];
        for (&group, y) in data.groups.iter().zip(&data.response) {
            sums[group] = (sums[group].0 + y * y, sums[group].1 + 1.0);
        }
        let size = |(squares, count): (f64, f64)| (squares / count).sqrt();
        let ratios = sums.iter().map(|&sum| size(sum) / size(sums[0]));
        ratios
            .map(|ratio| {
                if ratio.is_normal() && !self.logarithm {
                    ratio
                } else {
                    1.0
                }
            })
            .collect()
    }
}
