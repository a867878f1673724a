//! Transitions without noise, in closed form for one or two states.

use super::flow::{finite, Flow};
use crate::error::Result;
use nalgebra::DMatrix;

/// `exp(M g)` for each gap in turn, by columns.
pub fn exponentials(
    m: &DMatrix<f64>,
    gaps: impl ExactSizeIterator<Item = f64> + Clone,
) -> Result<Vec<f64>> {
    let mut all = Vec::with_capacity(gaps.len() * m.len());
    match *m.as_slice() {
        [a] => all.extend(gaps.map(|gap| (a * gap).exp())),
        // With real roots `slow` and `fast`, it is exp(fast g) I + share (M - fast I). In a system of
        // compartments no term of that is negative, so nothing cancels.
        [a, c, b, d] if b * c >= 0.0 && a + d <= 0.0 => {
            let half = 0.5 * (a - d);
            let root = (half * half + b * c).sqrt();
            let (larger, fast) = (root + half.abs(), 0.5 * (a + d) - root);
            let smaller = if larger > 0.0 { b * c / larger } else { 0.0 };
            let slow = if fast < 0.0 {
                (a * d - b * c) / fast
            } else {
                0.0
            };
            let [first, second] = if half > 0.0 {
                [larger, smaller]
            } else {
                [smaller, larger]
            };
            for gap in gaps {
                let (lasting, apart) = ((slow * gap).exp(), 2.0 * root * gap);
                let left = (-apart).exp();
                let gone = if apart.abs() < 0.25 {
                    -(-apart).exp_m1()
                } else {
                    1.0 - left
                };
                let share = lasting
                    * if apart == 0.0 {
                        gap
                    } else {
                        gone * gap / apart
                    };
                let own = lasting * left;
                all.extend_from_slice(&[
                    own + share * first,
                    share * c,
                    share * b,
                    own + share * second,
                ]);
            }
        }
        _ => {
            let reach = gaps.clone().fold(0.0, f64::max);
            return Flow::summed(m, &[], reach)?.transitions(&gaps.collect::<Vec<_>>());
        }
    }
    finite(all)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::transition;
    use approx::assert_relative_eq;
    use nalgebra::DVector;

    #[test]
    fn the_closed_form_agrees_with_the_series_in_every_entry() {
        let systems = [
            [-1.5, 1.5, 0.0, -0.3],
            [-0.3, 0.3, 0.0, -1.5],
            [-0.7, 0.7, 0.0, -0.7],
            [-0.7, 0.7, 0.0, -0.7 - 1e-9],
            [-1e7, 1e7, 0.0, -0.1],
            [-2.0, 1.5, 0.4, -0.4],
            [-1.0, 1.0, 2.0, -2.0],
            [-0.2, 0.0, 1.0, 0.0],
            [0.0, 0.0, 1.0, 0.0],
            [0.0, -4.0, 1.0, 0.0],
        ];
        for (entries, gap) in systems
            .iter()
            .flat_map(|m| [1e-6, 0.1, 30.0].map(|gap| (m, gap)))
        {
            let m = DMatrix::from_column_slice(2, 2, entries);
            let series = transition(&m, &DVector::zeros(2), gap).unwrap().matrix;
            let found = exponentials(&m, [gap].into_iter()).unwrap();
            assert_relative_eq!(
                &found[..],
                series.as_slice(),
                epsilon = 1e-300,
                max_relative = 1e-11
            );
        }
    }
}
