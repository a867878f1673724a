//! Roots and minima of a smooth function of one variable that may fail, after Brent (1973):
//! interpolate, and fall back on a step that is sure to shrink the bracket.

use crate::error::Result;

/// A root between two points at which `function` has opposite signs.
pub fn root(
    mut function: impl FnMut(f64) -> Result<f64>,
    from: f64,
    to: f64,
    tolerance: f64,
) -> Result<f64> {
    let (mut other, mut best) = ((from, function(from)?), (to, function(to)?));
    let (mut last, mut widths) = (other, [f64::INFINITY; 2]);
    loop {
        if other.1.abs() < best.1.abs() {
            (last, best, other) = (best, other, best);
        }
        let half = 0.5 * (other.0 - best.0);
        if half.abs() <= tolerance || best.1 == 0.0 {
            return Ok(best.0);
        }
        let secant = best.1 * (last.0 - best.0) / (best.1 - last.1);
        let usable = (0.0..1.0).contains(&(secant / half)) && secant.abs() < 0.5 * widths[0];
        let step = if usable { secant } else { half };
        widths = [widths[1], step.abs()];
        let x = best.0 + step.abs().max(tolerance).copysign(half);
        (last, best) = (best, (x, function(x)?));
        if (best.1 > 0.0) == (other.1 > 0.0) {
            other = last;
        }
    }
}

/// A local minimum between `low` and `high`.
pub fn minimum(
    mut function: impl FnMut(f64) -> Result<f64>,
    mut low: f64,
    mut high: f64,
    tolerance: f64,
) -> Result<f64> {
    const GOLDEN: f64 = 0.381_966_011_250_105;
    let middle = 0.5 * (low + high);
    // The three best points, best first, and the sizes of the last two steps.
    let (mut points, mut steps) = ([(middle, function(middle)?); 3], [0.0; 2]);
    while (points[0].0 - low).max(high - points[0].0) > 2.0 * tolerance {
        let [(x, value), second, third] = points;
        let (a, b) = (
            (x - second.0) * (value - third.1),
            (x - third.0) * (value - second.1),
        );
        let vertex = ((x - second.0) * a - (x - third.0) * b) / (2.0 * (b - a));
        let wider = if x - low > high - x {
            low - x
        } else {
            high - x
        };
        let usable = vertex.abs() < 0.5 * steps[0]
            && x + vertex > low + tolerance
            && x + vertex < high - tolerance;
        let step = if usable { vertex } else { GOLDEN * wider };
        steps = [steps[1], if usable { step.abs() } else { wider.abs() }];
        let next = x + if step.abs() < tolerance {
            tolerance.copysign(wider)
        } else {
            step
        };
        let found = (next, function(next)?);
        let edge = if found.1 < value { x } else { next };
        if (found.1 < value) == (next > x) {
            low = edge;
        } else {
            high = edge;
        }
        if found.1 < value {
            points = [found, points[0], second];
        } else if found.1 < second.1 || second.0 == x {
            points = [points[0], found, second];
        } else if found.1 < third.1 || third.0 == x || third.0 == second.0 {
            points[2] = found;
        }
    }
    Ok(points[0].0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_abs_diff_eq;

    #[test]
    fn finds_known_points_in_few_steps() {
        let mut calls = 0;
        let mut counted = |value: f64| {
            calls += 1;
            Ok(value)
        };
        let zero = root(|x| counted(x.exp() - 2.0), -3.0, 4.0, 1e-13).unwrap();
        assert_abs_diff_eq!(zero, 2_f64.ln(), epsilon = 1e-12);
        let lowest = minimum(|x| counted(x.exp() - 2.0 * x), -3.0, 4.0, 1e-8).unwrap();
        assert_abs_diff_eq!(lowest, 2_f64.ln(), epsilon = 1e-7);
        assert!(calls < 45, "{calls} calls");
    }
}
