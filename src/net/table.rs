//! A port's table of requests. A request that has no row is not served, and a row always says who may ask.

use super::Access;
use super::reply::Reply;

/// Defines `REQUESTS`, whose handlers have the given type, from rows of `NAME = code, access, handler;`.
/// A handler of several columns is a tuple.
macro_rules! requests {
    ($Handler:ty; $($name:ident = $code:literal, $access:expr, $($handler:expr),+;)+) => {
        pub static REQUESTS: $crate::net::table::Table<$Handler> = $crate::net::table::Table::new(&[$(
            $crate::net::table::Row { code: $code, name: stringify!($name), access: $access, handler: ($($handler),+) }
        ),+]);
    };
}
pub(crate) use requests;

pub struct Row<H> {
    pub code: i32,
    /// Upstream's name for the code.
    pub name: &'static str,
    pub access: Access,
    pub handler: H,
}

pub struct Table<H: 'static> {
    pub rows: &'static [Row<H>],
}

impl<H> Table<H> {
    /// Two rows with one code fail the build.
    pub const fn new(rows: &'static [Row<H>]) -> Self {
        let mut pair = 0;
        while pair < rows.len() * rows.len() {
            let (first, second) = (pair / rows.len(), pair % rows.len());
            assert!(first == second || rows[first].code != rows[second].code, "a request code has two rows");
            pair += 1;
        }
        Self { rows }
    }

    pub fn position(&self, code: i32) -> Option<usize> {
        self.rows.iter().position(|row| row.code == code)
    }

    /// The row of a request, or the reply if its code is unknown. The caller checks its access rule.
    pub fn row(&self, code: i32) -> Result<&'static Row<H>, Reply> {
        self.position(code).map(|position| &self.rows[position]).ok_or_else(|| Reply::unsupported(code))
    }
}
