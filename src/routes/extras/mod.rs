//! What Waypost adds to upstream's rules. Each part sits between the roster and the store and sees only
//! [`Edit`](super::store::Edit)s: the roster does not know of it, and a look-up does not pay for it.

mod deletions;
mod drains;
mod overlay;

pub(super) use deletions::Deletions;
pub use drains::{Drain, Drains};
pub(super) use overlay::Overlay;
pub use overlay::{COPY_LIFETIME, RouteCopy};
