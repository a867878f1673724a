//! The whitened data `A = [Z X y]` in the model's columns: as the cross-product `A'A`, or as a few
//! rows that have it. Each is made when it is first needed, by one pass over the rows.

use super::response::Response;
use crate::error::Result;
use crate::linalg::multifrontal::Triangular;
use crate::linalg::sparse::SparseRows;
use crate::mixed::design::residual::Whitening;
use crate::mixed::design::rows::Rows;
use crate::mixed::model::Model;
use std::cell::OnceCell;
use std::rc::Rc;

pub struct Whitened<'a> {
    model: &'a Model<'a>,
    response: Rc<Response<'a>>,
    pub(super) residual: Vec<f64>,
    pub whitening: Whitening<'a>,
    pub(super) log_determinant: f64,
    /// Whether the model has made the pass already.
    is_reference: bool,
    rows: OnceCell<Result<Triangular>>,
    products: OnceCell<Result<SparseRows>>,
    in_fronts: OnceCell<Result<SparseRows>>,
    squares: OnceCell<Result<Vec<f64>>>,
}

impl<'a> Whitened<'a> {
    pub fn new(
        model: &'a Model<'a>,
        response: &Rc<Response<'a>>,
        residual: &[f64],
        is_reference: bool,
    ) -> Rc<Self> {
        let whitening = Whitening::new(model.design, response.weights(), residual);
        Rc::new(Self {
            model,
            response: Rc::clone(response),
            residual: residual.to_vec(),
            log_determinant: whitening.log_determinant(),
            whitening,
            is_reference,
            rows: OnceCell::new(),
            products: OnceCell::new(),
            in_fronts: OnceCell::new(),
            squares: OnceCell::new(),
        })
    }

    fn raw_rows(&self) -> Rows<'_> {
        self.whitening.rows(
            self.model.design,
            (self.response.values(), self.response.scaling),
        )
    }

    pub fn rows(&self) -> Result<&Triangular> {
        let (model, column) = (self.model, &self.response.column);
        let rows = self.rows.get_or_init(|| match &model.compressed {
            Some(compressed) if self.is_reference => model.carry(compressed, column),
            _ => model.carry(
                &model.layout.compress(&self.raw_rows(), model.orthogonal)?,
                column,
            ),
        });
        rows.as_ref().map_err(Clone::clone)
    }

    pub fn products(&self) -> Result<&SparseRows> {
        let (model, column) = (self.model, &self.response.column);
        let products = self.products.get_or_init(|| match self.is_reference {
            true => model.carry_products(&model.products, column),
            false => model.carry_products(&model.layout.cross_products(&self.raw_rows())?, column),
        });
        products.as_ref().map_err(Clone::clone)
    }

    /// As `Structure::within_fronts` gives them.
    pub fn products_in_fronts(&self) -> Result<&SparseRows> {
        let within = || Ok(self.model.structure.within_fronts(self.products()?));
        self.in_fronts
            .get_or_init(within)
            .as_ref()
            .map_err(Clone::clone)
    }

    /// The sum of squares of each column.
    pub fn squares(&self) -> Result<&[f64]> {
        self.squares
            .get_or_init(|| self.sum_squares())
            .as_deref()
            .map_err(Clone::clone)
    }

    fn sum_squares(&self) -> Result<Vec<f64>> {
        if self.model.squares {
            return Ok(self.products()?.diagonal());
        }
        let mut squares = vec![0.0; self.model.ncols()];
        for (columns, row) in self.rows()?.all_rows(&self.model.structure) {
            columns
                .iter()
                .zip(row)
                .for_each(|(&j, value)| squares[j] += value * value);
        }
        Ok(squares)
    }
}
