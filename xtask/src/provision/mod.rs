//! Fetches other people's software from package registries. Nothing lands in the repository.

pub mod conda;
pub mod debian;
pub mod pypi;
