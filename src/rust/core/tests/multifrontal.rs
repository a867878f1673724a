//! The multifrontal factor and its selected inverse against dense algebra, on random patterns.

use approx::assert_relative_eq;
use mixspline_core::linalg::multifrontal::{Accumulator, Cliques, Nodes, Structure, Triangular};
use mixspline_core::linalg::panel::Panel;
use mixspline_core::linalg::sparse::SparseRows;
use mixspline_core::linalg::vector::dot;
use mixspline_core::numeric::random::{normals, seeded};
use nalgebra::{DMatrix, DVector};
use rand::Rng;

/// Rows of `[A y]` with `reach` entries near or far from the diagonal, over a ridge.
fn random_rows(seed: u64, size: usize, reach: usize) -> SparseRows {
    let (mut generator, mut entries) = (seeded(seed), Vec::new());
    let spread = [4, 20, size][seed as usize % 3];
    for row in 0..3 * size {
        let first = generator.random_range(0..size);
        let values = normals(&mut generator, reach + 2);
        for value in &values[2..] {
            entries.push((
                row,
                (first + generator.random_range(0..spread)) % size,
                *value,
            ));
        }
        entries.extend([(row, size - 1, values[0]), (row, size, values[1])]);
    }
    entries.extend((0..size).map(|j| (3 * size + j, j, 0.5)));
    SparseRows::from_entries(4 * size, size + 1, entries)
}

fn check(seed: u64, size: usize, reach: usize, square: bool) {
    let (rows, mut cliques) = (random_rows(seed, size, reach), Cliques::default());
    (0..rows.nrows()).for_each(|row| cliques.push(rows.columns(row).iter().copied()));
    let mut nodes = Nodes::single(size + 1);
    nodes.separable = seed % 2 == 1;
    let structure = Structure::analyse(&nodes, &cliques).unwrap();
    let local = &structure.distribute(&rows);
    let supplier = || |front: usize, target: &mut Accumulator| target.push_rows(&local[front]);
    let factor = Triangular::factor_branches(&structure, |_| square, supplier).unwrap();

    let dense = rows.to_dense();
    let (design, y) = (dense.columns(0, size), dense.column(size));
    let cholesky = design.tr_mul(&design).cholesky().unwrap();
    let (expected, inverse) = (cholesky.solve(&design.tr_mul(&y)), cholesky.inverse());
    let (log_determinant, rss) = factor.determinant_and_residual(&structure).unwrap();
    assert_relative_eq!(log_determinant, cholesky.ln_determinant(), epsilon = 1e-10);
    assert_relative_eq!(
        rss,
        (y - design * &expected).norm_squared(),
        max_relative = 1e-11
    );

    let mut solution = vec![0.0; size + 1];
    solution[size] = -1.0;
    factor.solve(&structure, &mut solution);
    assert_relative_eq!(&solution[..size], expected.as_slice(), epsilon = 1e-11);
    let mut image = normals(&mut seeded(seed), size + 1);
    let expected = &inverse * DVector::from_column_slice(&image[..size]);
    factor.solve_transposed(&structure, &mut image);
    factor.solve(&structure, &mut image);
    assert_relative_eq!(&image[..size], expected.as_slice(), epsilon = 1e-11);

    let (mut visited, inverse): (_, DMatrix<f64>) = (0, inverse.resize(size + 1, size + 1, 0.0));
    let visit = |front: usize, root: &Panel| {
        let columns = structure.fronts[front].columns.iter().enumerate();
        for (i, &row) in columns.clone() {
            for (j, &column) in columns.clone() {
                assert_relative_eq!(
                    dot(root.row(i), root.row(j)),
                    inverse[(row, column)],
                    epsilon = 1e-11
                );
            }
        }
        visited += 1;
    };
    factor.visit_inverse(&structure, visit).unwrap();
    assert_eq!(visited, structure.fronts.len());

    let products = &dense.tr_mul(&dense);
    let supply = |front: usize, panel: &mut Panel| {
        let front = &structure.fronts[front];
        for (i, &row) in front.columns[..front.pivots].iter().enumerate() {
            for (j, &column) in front.columns.iter().enumerate().skip(i) {
                panel.row_mut(i)[j] += products[(row, column)];
            }
        }
    };
    let squared = Triangular::cholesky(&structure, || supply)
        .unwrap()
        .unwrap();
    let (determinant, residual) = squared.determinant_and_residual(&structure).unwrap();
    assert_relative_eq!(determinant, log_determinant, epsilon = 1e-10);
    assert_relative_eq!(residual, rss, max_relative = 1e-11);
    let compare = |front: usize, covariance: &Panel| {
        let columns = structure.fronts[front].columns.iter().enumerate();
        for (i, &row) in columns.clone() {
            for (j, &column) in columns.clone() {
                assert_relative_eq!(
                    covariance.row(i)[j],
                    inverse[(row, column)],
                    epsilon = 1e-11
                );
            }
        }
        visited -= 1;
    };
    squared.visit_covariance(&structure, compare).unwrap();
    assert_eq!(visited, 0);
}

#[test]
fn narrow_fronts_match_dense_algebra() {
    for seed in 0..36 {
        check(seed, 3 + 2 * seed as usize, 1 + seed as usize % 4, false);
    }
}

#[test]
fn wide_fronts_match_dense_algebra() {
    for seed in 0..6 {
        check(seed, 330, 3, seed < 3);
    }
}
