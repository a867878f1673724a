//! Whether the size of the residuals depends on a variable, the mean or a factor.
//!
//! The sizes `|t|` are regressed on polynomials in the rank, or on the levels. The explained sum of
//! squares over their own variance is chi-squared whatever the tails (Koenker 1981).

use super::errors::Errors;
use super::{clear, Finding, Rows};
use crate::error::Result;
use crate::numeric::sort::extremes;
use crate::numeric::tails::{log_chi_squared, log_normal};
use std::borrow::Cow;

/// The degrees of the polynomials, and the share of the level that each has.
const DEGREES: [(usize, f64); 4] = [(1, 0.45), (2, 0.25), (4, 0.2), (8, 0.1)];
const RANKED_CELLS: usize = 64;
const EVEN_CELLS: usize = 256;
/// No residual counts for more standard deviations.
const LARGEST: f64 = 4.0;
const FEWEST_ROWS: f64 = 8.0;

/// What the variance may depend on.
#[derive(Clone, Copy)]
pub enum Spread {
    /// A variable, in any smooth way.
    Along(usize),
    /// A variable with which it can only grow.
    Growing(usize),
    Between(usize),
}

/// Rows gathered into cells, with the worth of each and the sum of its sizes.
struct Cells<'a> {
    spread: Spread,
    codes: Cow<'a, [i32]>,
    sums: Vec<(f64, f64)>,
}

fn codes<'a>(rows: &Rows<'a>, spread: Spread) -> Result<Cow<'a, [i32]>> {
    Ok(match spread {
        Spread::Between(group) => rows.study.groups[group].into(),
        Spread::Growing(variable) => {
            let values = rows.study.variables[variable];
            let (low, high) = extremes(values);
            let scale = (EVEN_CELLS as f64 - 0.013) / (high - low);
            values
                .iter()
                .map(|value| ((value - low) * scale) as i32)
                .collect()
        }
        Spread::Along(variable) => {
            let sorted = rows.sorted(variable)?;
            let (x, mut codes, mut code) = (&sorted.values, vec![0; sorted.order.len()], 0);
            let scale = RANKED_CELLS as f64 / x.len() as f64;
            for (place, &row) in sorted.order.iter().enumerate().skip(1) {
                if x[place] > x[place - 1] {
                    code = (place as f64 * scale) as i32;
                }
                codes[row as usize] = code;
            }
            codes.into()
        }
    })
}

impl Cells<'_> {
    fn occupied(&self) -> impl Iterator<Item = (f64, f64)> + '_ {
        self.sums.iter().copied().filter(|cell| cell.0 > 0.0)
    }

    /// The sizes' coefficients on the orthonormal polynomials in the rank, from the first degree on.
    fn trends(&self, most: usize) -> Vec<f64> {
        let cells: Vec<_> = self.occupied().collect();
        let (total, mut before) = (cells.iter().map(|cell| cell.0).sum::<f64>(), 0.0);
        let rank = |cell: &(f64, f64)| {
            before += cell.0;
            (before - 0.5 * cell.0) / total - 0.5
        };
        let ranks: Vec<f64> = cells.iter().map(rank).collect();
        let sum = |term: &dyn Fn(usize) -> f64| (0..cells.len()).map(term).sum::<f64>();
        let (mut current, mut previous) = (
            vec![total.sqrt().recip(); cells.len()],
            vec![0.0; cells.len()],
        );
        let (mut length, mut trends) = (0.0, Vec::new());
        for _ in 0..most.min(cells.len() - 1) {
            let centre = sum(&|i| cells[i].0 * ranks[i] * current[i] * current[i]);
            for (i, next) in previous.iter_mut().enumerate() {
                *next = (ranks[i] - centre) * current[i] - length * *next;
            }
            length = sum(&|i| cells[i].0 * previous[i] * previous[i]).sqrt();
            previous.iter_mut().for_each(|value| *value /= length);
            std::mem::swap(&mut current, &mut previous);
            trends.push(sum(&|i| cells[i].1 * current[i]));
        }
        trends
    }

    /// For sizes with this mean and variance.
    fn log_p(&self, mean: f64, variance: f64) -> Option<f64> {
        let count = self.occupied().count();
        (count > 1).then(|| match self.spread {
            Spread::Between(_) => {
                let squares = self
                    .occupied()
                    .map(|(worth, sum)| (sum - mean * worth).powi(2) / worth);
                log_chi_squared(squares.sum::<f64>() / variance, count as f64 - 1.0)
            }
            Spread::Growing(_) => log_normal(self.trends(1)[0] / variance.sqrt()),
            Spread::Along(_) => {
                let trends = self.trends(DEGREES[DEGREES.len() - 1].0);
                let test = |&(degree, share): &(usize, f64)| {
                    let own = &trends[..degree.min(trends.len())];
                    let squares: f64 = own.iter().map(|trend| trend * trend).sum();
                    log_chi_squared(squares / variance, own.len() as f64) - share.ln()
                };
                DEGREES.iter().map(test).fold(0.0, f64::min)
            }
        })
    }

    /// The mean size in and around each cell, drawn a little towards that of all.
    fn scales(&self, mean: f64) -> Vec<f64> {
        let total: f64 = self.occupied().map(|cell| cell.0).sum();
        let reach = match self.spread {
            Spread::Between(_) => 0.0,
            _ => 0.4 * total.powf(0.75),
        };
        let scale = |own: usize| {
            let (mut worth, mut sum) = (self.sums[own].0 + 0.5, self.sums[own].1 + 0.5 * mean);
            let mut add = |side: &mut dyn Iterator<Item = &(f64, f64)>| {
                let mut distance = 0.5 * self.sums[own].0;
                for cell in side.take_while(|_| reach > 0.0) {
                    let share = (1.0 - (distance + 0.5 * cell.0) / reach).max(0.0);
                    (worth, sum, distance) = (
                        worth + share * cell.0,
                        sum + share * cell.1,
                        distance + cell.0,
                    );
                }
            };
            add(&mut self.sums[..own].iter().rev());
            add(&mut self.sums[own + 1..].iter());
            sum / worth
        };
        (0..self.sums.len()).map(scale).collect()
    }
}

pub struct Sizes<'a> {
    cells: Vec<Cells<'a>>,
    mean: f64,
    variance: f64,
}

impl Sizes<'_> {
    /// Correlated errors make each row worth less, by their `redundancy`.
    pub fn finding(&self, redundancy: f64) -> Option<Finding> {
        Finding::among(
            self.cells
                .iter()
                .map(|cells| cells.log_p(self.mean, self.variance * redundancy)),
        )
    }

    /// The errors with any clear change in their size taken out.
    pub fn evened<'a, 'b>(&self, errors: &'b Errors<'a>) -> Cow<'b, Errors<'a>> {
        let Some(finding) = clear(self.finding(1.0)) else {
            return Cow::Borrowed(errors);
        };
        let cells = &self.cells[finding.alternative];
        let scales = cells.scales(self.mean);
        Cow::Owned(errors.rescaled(|row| scales[cells.codes[row] as usize]))
    }
}

pub fn test<'a>(rows: &Rows<'a>, errors: &Errors) -> Result<Sizes<'a>> {
    let mut cells = Vec::new();
    for &spread in &rows.study.variance {
        let codes = codes(rows, spread)?;
        let count = codes.iter().max().map_or(0, |&last| last as usize + 1);
        cells.push(Cells {
            spread,
            codes,
            sums: vec![(0.0, 0.0); count],
        });
    }
    let [mut total, mut sum, mut squares] = [0.0; 3];
    for (row, (t, worth)) in errors.standardised().enumerate() {
        let size = t.abs().min(LARGEST);
        (total, sum, squares) = (
            total + worth,
            sum + worth * size,
            squares + worth * size * size,
        );
        for own in &mut cells {
            let cell = &mut own.sums[own.codes[row] as usize];
            *cell = (cell.0 + worth, cell.1 + worth * size);
        }
    }
    let mean = sum / total;
    let variance = squares / total - mean * mean;
    if total < FEWEST_ROWS || variance < 1e-10 {
        cells.clear();
    }
    Ok(Sizes {
        cells,
        mean,
        variance,
    })
}
