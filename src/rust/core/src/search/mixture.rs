//! The spread of a mixture about a centre `c`: the sum of `w (V + (m - c)(m - c)')` over its members.

/// Adds one member to `total`. Like `spread`, that has the diagonal blocks of a covariance matrix,
/// one after another: from the whole matrix down to its diagonal.
pub fn add_member(
    total: &mut [f64],
    centre: &[f64],
    weight: f64,
    (mean, spread): (&[f64], &[f64]),
) {
    let shifts: Vec<f64> = mean.iter().zip(centre).map(|(a, b)| a - b).collect();
    let block = (spread.len() / centre.len().max(1)).max(1);
    let columns = total.chunks_mut(block).zip(spread.chunks(block));
    for (j, (total, own)) in columns.enumerate() {
        for ((total, own), shift) in total.iter_mut().zip(own).zip(&shifts[j - j % block..]) {
            *total += weight * (own + shift * shifts[j]);
        }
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
