//! Proportions, whose weights are their numbers of trials. The log-likelihood of one trial is
//! `y log p + (1 - y) log q`, with `q = 1 - p`.

use super::stirling::saturated_count;
use super::{Curvature, Data, Datum, Family, Row, Scale, Shape};
use std::f64::consts::{FRAC_1_SQRT_2, TAU};

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Logit,
    Probit,
    Cloglog,
}

pub struct Binomial {
    pub link: Link,
    pub quasi: bool,
}

/// A function of `eta` and its first three derivatives.
type Expansion = [f64; 4];

/// Of the logarithm of the normal distribution function.
fn log_normal_tail(x: f64) -> Expansion {
    let log_density = -0.5 * (x * x + TAU.ln());
    let (value, hazard, excess) = if x > -30.0 {
        let outer = 0.5 * libm::erfc(x.abs() * FRAC_1_SQRT_2);
        let value = if x < 0.0 {
            outer.ln()
        } else {
            (-outer).ln_1p()
        };
        let hazard = (log_density - value).exp();
        (value, hazard, hazard + x)
    } else {
        // Laplace's continued fraction for Mills' ratio.
        let excess = (1..=8).rfold(0.0, |rest, k| f64::from(k) / (rest - x));
        (log_density - (excess - x).ln(), excess - x, excess)
    };
    let bend = -hazard * excess;
    [value, hazard, bend, -bend * excess - hazard * (1.0 + bend)]
}

impl Link {
    /// Of `log p` and of `log q`.
    #[inline]
    fn expansions(self, eta: f64) -> [Expansion; 2] {
        match self {
            Self::Logit => {
                let odds = (-eta.abs()).exp();
                let (larger, log_total) = ((1.0 + odds).recip(), odds.ln_1p());
                let (p, q) = if eta > 0.0 {
                    (larger, odds * larger)
                } else {
                    (odds * larger, larger)
                };
                let (bend, twist) = (-p * q, p * q * (p - q));
                [
                    [eta.min(0.0) - log_total, q, bend, twist],
                    [-eta.max(0.0) - log_total, -p, bend, twist],
                ]
            }
            Self::Probit => {
                let [value, slope, bend, twist] = log_normal_tail(-eta);
                [log_normal_tail(eta), [value, -slope, bend, -twist]]
            }
            Self::Cloglog => {
                let rate = eta.clamp(-600.0, 300.0).exp();
                let slope = rate / rate.exp_m1();
                let rest = 1.0 - rate - slope;
                let value = (-(-rate).exp_m1()).ln() + (eta + 600.0).min(0.0);
                let bend = slope * rest;
                [
                    [value, slope, bend, bend * rest - slope * (rate + bend)],
                    [-rate; 4],
                ]
            }
        }
    }

    /// Roughly the link, which is enough to start from.
    fn roughly(self, p: f64) -> f64 {
        match self {
            Self::Logit => (p / (1.0 - p)).ln(),
            Self::Probit => 1.9 * (0.33 * Self::Logit.roughly(p)).asinh(),
            Self::Cloglog => (-(-p).ln_1p()).ln(),
        }
    }
}

impl Family for Binomial {
    fn row(&self, Datum { y, weight }: Datum, eta: f64, _: Shape) -> Row {
        let [success, failure] = self.link.expansions(eta);
        let mixed = |order: usize| weight * (y * success[order] + (1.0 - y) * failure[order]);
        let best = match y > 0.0 && y < 1.0 {
            true => weight * (y * y.ln() + (1.0 - y) * (-y).ln_1p()),
            false => 0.0,
        };
        Row {
            deviance: 2.0 * (best - mixed(0)),
            score: mixed(1),
            weight: (-mixed(2)).max(0.0),
            slope: -mixed(3),
            information: -weight * success[1] * failure[1],
        }
    }

    fn saturated(&self, Datum { y, weight }: Datum, _: Shape) -> f64 {
        if y == 0.0 || y == 1.0 {
            return 0.0;
        }
        saturated_count(weight * y) + saturated_count(weight * (1.0 - y)) - saturated_count(weight)
    }

    /// Each row is given a few more trials, at the rate of all.
    fn start(&self, data: &Data) -> (Vec<f64>, Shape) {
        let rate = data
            .weighted_mean(|row| data.y[row])
            .clamp(1e-12, 1.0 - 1e-12);
        let added = 1.0 / rate.min(1.0 - rate);
        let start = |Datum { y, weight }| {
            self.link
                .roughly((weight * y + added * rate) / (weight + added))
        };
        (
            data.rows().map(|row| start(data.datum(row))).collect(),
            Shape::PLAIN,
        )
    }

    fn curvature(&self) -> Curvature {
        match self.link {
            Link::Logit => Curvature::Canonical,
            _ => Curvature::Observed,
        }
    }

    fn scale(&self) -> Scale {
        if self.quasi {
            Scale::Pearson
        } else {
            Scale::One
        }
    }

    fn edge(&self, y: f64) -> f64 {
        f64::from(y == 0.0) - f64::from(y == 1.0)
    }
}
