//! Typed, copy-free access to the elements of an R list.
//!
//! Every list is read as a [`Shape`], which names its fields; any other field is an error. A list
//! that can have one of several shapes says which in its `kind`.

use extendr_api::prelude::*;
use mixspline_core::error::{Error, Result};
use nalgebra::DMatrix;

type Names = &'static [&'static str];

pub struct Shape {
    name: &'static str,
    read: Names,
    kept: Names,
}

impl Shape {
    pub const fn new(name: &'static str, read: Names) -> Self {
        Self {
            name,
            read,
            kept: &[],
        }
    }

    /// Also allows fields that R keeps in the list for its own use.
    pub const fn keeping(self, kept: Names) -> Self {
        Self { kept, ..self }
    }
}

/// A named R list. `NULL` elements count as absent.
pub struct Fields {
    shape: Names,
    elements: Vec<(&'static str, Robj)>,
}

fn malformed(name: &str) -> Error {
    Error::input(format!(
        "The element `{name}` of this object is missing or has the wrong type."
    ))
}

pub fn unknown(kind: &str) -> Error {
    Error::input(format!("This object has the unknown kind `{kind}`."))
}

/// The tag of a list that has one of several shapes.
pub fn kind_of(list: &Robj) -> Result<String> {
    let mut elements = list.as_list().into_iter().flat_map(|list| list.iter());
    let tag = elements.find(|element| element.0 == "kind");
    tag.and_then(|tag| tag.1.as_str().map(String::from))
        .ok_or_else(|| malformed("kind"))
}

impl Fields {
    pub fn new(list: &Robj, shape: &Shape) -> Result<Self> {
        let list = list.as_list().ok_or_else(|| malformed(shape.name))?;
        let refuse = |fault: &str, name: &str| {
            Error::input(format!(
                "This {} has the {fault} element `{name}`.",
                shape.name
            ))
        };
        let mut elements: Vec<(&str, Robj)> = Vec::with_capacity(list.len());
        for (name, value) in list.iter() {
            if !shape.read.contains(&name) && !shape.kept.contains(&name) {
                return Err(refuse("unknown", name));
            }
            if elements.iter().any(|earlier| earlier.0 == name) {
                return Err(refuse("repeated", name));
            }
            elements.extend((!value.is_null()).then_some((name, value)));
        }
        Ok(Self {
            shape: shape.read,
            elements,
        })
    }

    fn find(&self, name: &str) -> Option<&Robj> {
        assert!(self.shape.contains(&name), "`{name}` is not in the shape");
        let element = self.elements.iter().find(|element| element.0 == name);
        element.map(|element| &element.1)
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    fn read<'a, T>(&'a self, name: &str, view: impl Fn(&'a Robj) -> Option<T>) -> Result<T> {
        self.find(name)
            .and_then(view)
            .ok_or_else(|| malformed(name))
    }

    /// `fields.optional("weights", Fields::reals)` is `None` if the element is absent.
    pub fn optional<'a, T>(
        &'a self,
        name: &str,
        getter: impl Fn(&'a Self, &str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.has(name).then(|| getter(self, name)).transpose()
    }

    pub fn reals(&self, name: &str) -> Result<&[f64]> {
        self.read(name, |value| value.as_real_slice())
    }

    pub fn integers(&self, name: &str) -> Result<&[i32]> {
        self.read(name, |value| value.as_integer_slice())
    }

    pub fn is_matrix(&self, name: &str) -> bool {
        self.read(name, Some).is_ok_and(|value| value.is_matrix())
    }

    /// One double or integer.
    pub fn real(&self, name: &str) -> Result<f64> {
        self.read(name, |value| {
            value.as_real().or(value.as_integer().map(f64::from))
        })
    }

    pub fn count(&self, name: &str) -> Result<usize> {
        Ok(self.real(name)? as usize)
    }

    /// A position, which R counts from one and the core from zero.
    pub fn index(&self, name: &str) -> Result<usize> {
        let index = self.count(name)?.checked_sub(1);
        index.ok_or_else(|| malformed(name))
    }

    /// Any number of those. There are none if the element is absent.
    pub fn indices(&self, name: &str) -> Result<Vec<usize>> {
        let values = self.optional(name, Self::integers)?.unwrap_or_default();
        Ok(values.iter().map(|&value| value as usize - 1).collect())
    }

    /// Integers, of which zero is false.
    pub fn flags(&self, name: &str) -> Result<Vec<bool>> {
        Ok(self.integers(name)?.iter().map(|&v| v != 0).collect())
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        self.read(name, |value| value.as_bool())
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        self.read(name, |value| value.as_str())
    }

    pub fn function(&self, name: &str) -> Result<Function> {
        self.read(name, |value| value.as_function())
    }

    pub fn matrix(&self, name: &str) -> Result<DMatrix<f64>> {
        self.read(name, |value| {
            let values = value.as_real_slice().filter(|_| value.is_matrix())?;
            Some(DMatrix::from_column_slice(
                value.nrows(),
                value.ncols(),
                values,
            ))
        })
    }

    /// The value that goes with the text in this field.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text(name)?;
        let chosen = choices.iter().find(|choice| choice.0 == text);
        chosen.map(|choice| choice.1).ok_or_else(|| unknown(text))
    }

    /// An element that has a reader of its own.
    pub fn element(&self, name: &str) -> Result<&Robj> {
        self.read(name, Some)
    }

    /// The same, if it is present.
    pub fn optional_with<T>(
        &self,
        name: &str,
        reader: impl FnOnce(&Robj) -> Result<T>,
    ) -> Result<Option<T>> {
        self.find(name).map(reader).transpose()
    }

    /// A list of vectors, each read by `view`.
    pub fn each<'a, T>(
        &'a self,
        name: &str,
        view: impl Fn(&Robj) -> Option<&'a [T]>,
    ) -> Result<Vec<&'a [T]>> {
        let list = self.read(name, |value| value.as_list())?;
        list.values()
            .map(|value| view(&value).ok_or_else(|| malformed(name)))
            .collect()
    }

    /// A list of lists, each read by `reader`.
    pub fn lists<T>(&self, name: &str, reader: impl Fn(&Robj) -> Result<T>) -> Result<Vec<T>> {
        let list = self.read(name, |value| value.as_list())?;
        list.values().map(|value| reader(&value)).collect()
    }
}
