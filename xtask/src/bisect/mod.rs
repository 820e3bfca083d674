//! The search for the commit that brought a failure. It reads the user's checkout, and works in clones of it.

mod checkout;
mod clone;
mod judge;
mod search;
mod shift;
mod tally;
mod today;
mod workspace;

pub use self::checkout::Checkout;
pub use self::judge::Judge;
pub use self::search::{Conclusion, search};
pub use self::today::Today;
