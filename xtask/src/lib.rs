//! Builds, installs, tests and measures Weft.
