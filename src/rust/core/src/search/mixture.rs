//! The spread of a mixture about a centre `c`: the sum of `w (V + (m - c)(m - c)')` over its members.

/// Adds one member to `total`. Like `spread`, that is a covariance matrix or only its diagonal.
pub fn add_member(
    total: &mut [f64],
    centre: &[f64],
    weight: f64,
    (mean, spread): (&[f64], &[f64]),
) {
    let (count, shift) = (centre.len(), |i: usize| mean[i] - centre[i]);
    let diagonal = spread.len() == count;
    for (k, (total, own)) in total.iter_mut().zip(spread).enumerate() {
        let (i, j) = if diagonal {
            (k, k)
        } else {
            (k % count, k / count)
        };
        *total += weight * (own + shift(i) * shift(j));
    }
}

#[cfg(test)]
mod tests {
    use super::add_member;

    #[test]
    fn two_points_have_the_covariance_of_a_coin() {
        let (mut whole, mut diagonal) = ([0.0; 4], [0.0; 2]);
        for (weight, mean) in [(0.75, [0.0, 0.0]), (0.25, [4.0, -8.0])] {
            add_member(
                &mut whole,
                &[1.0, -2.0],
                weight,
                (&mean, &[1.0, 0.0, 0.0, 1.0]),
            );
            add_member(&mut diagonal, &[1.0, -2.0], weight, (&mean, &[1.0, 1.0]));
        }
        assert_eq!((whole, diagonal), ([4.0, -6.0, -6.0, 13.0], [4.0, 13.0]));
    }
}
