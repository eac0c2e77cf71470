//! What a process records about itself as it runs, for [`watch`](super::watch) to show the launcher.

mod calls;
mod held_sends;
mod listings;
mod profile;
mod state;

pub use self::calls::{CallName, current_call, enter_call, latest_call, leave_call, note_call};
pub use self::held_sends::HeldSends;
pub use self::listings::{Listing, Listings};
pub use self::state::{ExternalWait, Observer};
