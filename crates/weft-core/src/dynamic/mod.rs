//! Process creation and management.
