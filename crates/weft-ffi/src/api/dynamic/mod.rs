//! Process creation and connection.
