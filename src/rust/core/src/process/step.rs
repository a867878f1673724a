//! A transition as independent equations.
//!
//! Over a gap, x' = T x + noise of covariance q Q. With Q = G D G' and G unit upper triangular,
//! that is the set of independent equations G^-1 x' - G^-1 T x = 0 with variances q D, some of
//! which may be zero.

use nalgebra::DMatrix;

/// One transition, factored. Holds G^-1, -G^-1 T and T by rows, then D and the diagonal of Q.
pub struct Step(Vec<f64>);

impl Step {
    pub fn new(matrix: &DMatrix<f64>, noise: &DMatrix<f64>) -> Self {
        let m = matrix.nrows();
        let mut values = vec![0.0; 3 * m * m + 2 * m];
        let (next, rest) = values.split_at_mut(m * m);
        let (previous, rest) = rest.split_at_mut(m * m);
        let (work, rest) = rest.split_at_mut(m * m);
        work.copy_from_slice(noise.as_slice());
        for i in 0..m {
            next[i * m + i] = 1.0;
            rest[m + i] = noise[(i, i)];
            for j in 0..m {
                previous[i * m + j] = -matrix[(i, j)];
            }
        }
        for j in (0..m).rev() {
            let pivot = work[j * m + j];
            // Anything smaller is the rounding error of a singular Q.
            if pivot <= 8.0 * f64::EPSILON * noise[(j, j)] + f64::MIN_POSITIVE {
                continue;
            }
            rest[j] = pivot;
            for i in 0..j {
                let factor = work[i * m + j] / pivot;
                for k in 0..m {
                    work[i * m + k] -= factor * work[j * m + k];
                    next[i * m + k] -= factor * next[j * m + k];
                    previous[i * m + k] -= factor * previous[j * m + k];
                }
            }
        }
        for (index, value) in work.iter_mut().enumerate() {
            *value = matrix[(index / m, index % m)];
        }
        Self(values)
    }

    /// G^-1 and -G^-1 T by rows, and D.
    #[inline(always)]
    pub(crate) fn equations(&self, m: usize) -> (&[f64], &[f64], &[f64]) {
        let values = &self.0[..3 * m * m + m];
        (
            &values[..m * m],
            &values[m * m..2 * m * m],
            &values[3 * m * m..],
        )
    }

    /// T by rows.
    #[inline(always)]
    pub(crate) fn matrix(&self, m: usize) -> &[f64] {
        &self.0[2 * m * m..][..m * m]
    }

    #[inline(always)]
    pub(crate) fn noise_diagonal(&self, m: usize) -> &[f64] {
        &self.0[3 * m * m + m..]
    }
}
