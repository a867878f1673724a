//! Finds detail that a curve has too few knots to follow.
//!
//! Doubling the knots gains nothing while the signal is finer than both sets, so the likelihood
//! alone can stop too early. The Haar coefficients of the residuals along x show such a signal at
//! any scale, in one pass.

/// The finest scale examined, as a number of bins.
const MAX_BINS: usize = 1 << 14;
/// Standard deviations by which a scale's energy must exceed that of noise.
const CLEAR: f64 = 6.0;

/// The number of equal bins at which the residuals have most structure, or zero if they have none.
pub fn unfitted_detail(x: &[f64], residuals: &[f64], weights: Option<&[f64]>) -> usize {
    let (low, high) = x.iter().fold((f64::MAX, f64::MIN), |(low, high), &x| {
        (low.min(x), high.max(x))
    });
    let count = (x.len() / 2).next_power_of_two().min(MAX_BINS);
    // For each bin, its total weight and weighted sum.
    let (mut bins, mut squares) = (vec![(0.0, 0.0); count], 0.0);
    let density = count as f64 / (high - low);
    for (row, (x, residual)) in x.iter().zip(residuals).enumerate() {
        let weight = weights.map_or(1.0, |weights| weights[row]);
        let bin = &mut bins[(((x - low) * density) as usize).min(count - 1)];
        *bin = (bin.0 + weight, bin.1 + weight * residual);
        squares += weight * residual * residual;
    }
    let (variance, mut clearest) = (squares / x.len() as f64, (CLEAR, 0));
    while bins.len() > 1 {
        let (mut energy, mut contrasts) = (0.0, 0.0_f64);
        for pair in bins
            .chunks(2)
            .filter(|pair| pair[0].0 > 0.0 && pair[1].0 > 0.0)
        {
            let difference = pair[0].1 / pair[0].0 - pair[1].1 / pair[1].0;
            energy += difference * difference / (1.0 / pair[0].0 + 1.0 / pair[1].0);
            contrasts += 1.0;
        }
        let excess = (energy / variance - contrasts) / (2.0 * contrasts).sqrt();
        if excess > clearest.0 {
            clearest = (excess, bins.len());
        }
        bins = bins
            .chunks(2)
            .map(|pair| (pair[0].0 + pair[1].0, pair[0].1 + pair[1].1))
            .collect();
    }
    clearest.1
}
