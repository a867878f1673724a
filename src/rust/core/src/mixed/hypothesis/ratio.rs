//! The null distribution of the restricted likelihood ratio.
//!
//! For one variance, with `m` contrasts, the eigenvalues `mu` of [`super::ratio_spectrum`] padded with
//! zeros, and independent standard normals `w`, Crainiceanu and Ruppert (2004) show that it is
//!
//! ```text
//! max over t >= 0 of   m log( sum w^2 / sum w^2 / (1 + t mu) ) - sum log(1 + t mu).
//! ```
//!
//! Each draw is one product with a table over a grid of `t`.

use super::ratio_spectrum::BEYOND_PRECISION;
use crate::error::{Error, Result};
use crate::linalg::panel::Panel;
use crate::numeric::random::{Generator, Replication};
use rand::Rng;
use rand_distr::ChiSquared;

/// The spacing of the grid in `log t`; a parabola then finds the peak to about three digits.
const SPACING: f64 = 0.35;
/// The low bits that hold a step of the grid, which has a few hundred at most.
const STEPS: u64 = 0x3ff;
/// Eigenvalues within this ratio are drawn as one chi-squared variable.
const CLOSE: f64 = 1.01;

/// Groups of eigenvalues with whole multiplicities that add up to `contrasts`.
fn grouped(spectrum: &[(f64, f64)], contrasts: f64) -> Vec<(f64, f64)> {
    let (mut groups, mut taken, mut seen) = (Vec::new(), 0.0, 0.0);
    let (mut sum, mut weight) = (0.0, 0.0);
    for (index, &(value, multiplicity)) in spectrum.iter().enumerate() {
        sum += value * multiplicity;
        weight += multiplicity;
        seen += multiplicity;
        let count = f64::min(seen, contrasts).round() - taken;
        let next = spectrum.get(index + 1).map_or(0.0, |entry| entry.0);
        if count > 0.0 && next * CLOSE < sum / weight {
            groups.push((sum / weight, count));
            (taken, sum, weight) = (taken + count, 0.0, 0.0);
        }
    }
    groups.extend((taken < contrasts).then_some((0.0, contrasts - taken)));
    groups
}

/// A known dispersion is the limit of many contrasts, and this many are near enough.
pub const KNOWN_DISPERSION: f64 = 1e8;

/// Draws of the statistic for one variance. `spectrum` is (eigenvalue, multiplicity), descending.
pub fn simulate_ratio(
    spectrum: &[(f64, f64)],
    contrasts: f64,
    replication: Replication,
) -> Result<Vec<f64>> {
    let groups = grouped(spectrum, contrasts);
    let Some(smallest) = groups.iter().rfind(|group| group.0 > 0.0) else {
        return Ok(vec![0.0; replication.count]);
    };
    let size: f64 = groups.iter().map(|(mu, df)| df * mu * mu).sum();
    let (low, high) = (2e-3 / size.sqrt(), 1e5 / smallest.0);
    let steps = (high / low).ln() / SPACING;
    if !(1.0..STEPS as f64).contains(&steps) {
        return Err(Error::Numerical(BEYOND_PRECISION.into()));
    }
    let mut grid = Vec::new();
    for step in 0..steps as usize {
        let t = low * (SPACING * step as f64).exp();
        let determinant: f64 = groups.iter().map(|(mu, df)| df * (t * mu).ln_1p()).sum();
        grid.push((t, (determinant / contrasts).exp()));
        // The mean deviance grows with t, and no draw comes back from this far.
        let left: f64 = groups.iter().map(|(mu, df)| df / (1.0 + t * mu)).sum();
        if determinant + contrasts * (left / contrasts).ln() > 60.0 {
            break;
        }
    }
    let mut table = Panel::new(grid.len());
    for (mu, _) in &groups {
        let entries = table.push(0).iter_mut().zip(&grid);
        entries.for_each(|(entry, (t, growth))| *entry = growth / (1.0 + t * mu));
    }
    let laws = groups.iter().map(|group| {
        ChiSquared::new(group.1).map_err(|_| Error::Numerical(BEYOND_PRECISION.into()))
    });
    let (laws, table) = (&laws.collect::<Result<Vec<_>>>()?, &table);
    replication.in_parallel(1000, || {
        let (mut squares, mut sums) = (Vec::<f64>::new(), Vec::new());
        Ok(move |generator: &mut Generator| {
            squares.clear();
            squares.extend(laws.iter().map(|law| generator.sample(law)));
            table.combine(0, &squares, &mut sums);
            let total: f64 = squares.iter().sum();
            // Positive numbers are ordered as their bits are, and integers compare faster.
            let lowest = sums
                .iter()
                .zip(0..)
                .map(|(sum, step)| sum.to_bits() & !STEPS | step);
            let best = (lowest.min().unwrap_or(0) & STEPS) as usize;
            let least = sums[best];
            if least >= total {
                return Ok(0.0);
            }
            let peak = contrasts * (total / least).ln();
            let Some(&[before, _, after]) = sums.get(best.wrapping_sub(1)..best + 2) else {
                return Ok(peak);
            };
            let (left, right) = ((before / least).ln().abs(), (after / least).ln().abs());
            Ok(peak
                + contrasts * (left - right).powi(2) / (8.0 * (left + right) + f64::MIN_POSITIVE))
        })
    })
}
