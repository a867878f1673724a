//! The entries of a symmetric n by n matrix between the rows that one whitened row combines.

use crate::error::Result;
use crate::mixed::design::columns::Design;
use crate::mixed::design::forms::CovarianceRoot;
use crate::mixed::design::layout::Layout;
use crate::mixed::design::rows::{Piece, Rows};

/// The pairs of links that share no direction. Any other pair is one of these, at an earlier row.
const PAIRS: [(usize, usize); 5] = [(0, 0), (0, 1), (0, 2), (0, 3), (1, 2)];

pub struct Band {
    /// For each of the pairs, its entry at each row.
    pub forms: Vec<Vec<f64>>,
}

impl Band {
    /// The pairs among so many links.
    pub fn pairs(links: usize) -> &'static [(usize, usize)] {
        &PAIRS[..links + links / 4]
    }

    /// Of `A S A'`, for the rows `A` of the data and a covariance `S` of the raw coefficients.
    pub fn of_rows(design: &Design, layout: &Layout, roots: &[CovarianceRoot]) -> Result<Self> {
        let rows = Self::linked_rows(design);
        let pairs = Self::pairs(rows.pieces.len());
        let mut forms = vec![vec![0.0; rows.len]; pairs.len()];
        let sides = pairs.iter().map(|&(a, b)| (a..a + 1, b..b + 1));
        let mut wanted: Vec<_> = sides.zip(forms.iter_mut().map(Vec::as_mut_slice)).collect();
        layout.bilinear_forms(&rows, roots, &mut wanted)?;
        Ok(Self { forms })
    }

    /// The rows of the data, with a piece for each link.
    pub fn linked_rows<'a>(design: &'a Design<'a>) -> Rows<'a> {
        Rows::new(design, design.spec.frame.nrows, linked_pieces(design))
    }

    /// The form of two links, and the link that leads to the row where it is held.
    pub(super) fn between(&self, one: usize, other: usize) -> (&[f64], usize) {
        let shared = one & other;
        let pair = (
            (one ^ shared).min(other ^ shared),
            (one ^ shared).max(other ^ shared),
        );
        let place = PAIRS.iter().take_while(|&&known| known != pair).count();
        (&self.forms[place], shared)
    }
}

pub(super) fn linked_pieces<'a>(design: &'a Design<'a>) -> Vec<Piece<'a>> {
    let spec = &design.spec;
    let others = spec.residual.sources().iter().map(|source| Piece {
        source: Some(source),
        ..Piece::plain(&spec.frame)
    });
    std::iter::once(Piece::plain(&spec.frame))
        .chain(others)
        .collect()
}
