//! What can go wrong, in words meant for the user.

/// The message is shown as it stands; the variant becomes a subclass of the R condition.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The data or the arguments do not define a model.
    #[error("{0}")]
    Input(String),
    /// The problem is past a stated limit.
    #[error("{0}")]
    Limit(String),
    /// The computation cannot give a trustworthy answer.
    #[error("{0}")]
    Numerical(String),
    #[error("Interrupted.")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn input(message: impl Into<String>) -> Self {
        Self::Input(message.into())
    }

    pub fn range_of_x() -> Self {
        Self::Limit(
            "The range of x is too wide or too narrow for lambda to be held in its units. Rescale x."
                .into(),
        )
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Input(_) => "input",
            Self::Limit(_) => "limit",
            Self::Numerical(_) => "numerical",
            Self::Interrupted => "interrupted",
        }
    }
}
