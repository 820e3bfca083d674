//! What manifests and suites are written in: TOML with places, conditions, placeholders and commands.

mod condition;
mod names;
mod needle;
mod node;
mod read;
mod tables;
mod template;
mod words;

pub use self::condition::{Atom, Condition, Predicate, Truth};
pub use self::names::{ARCHITECTURES, NameSet, Names, check_known, check_names, respell};
pub use self::needle::{Needle, PatternTemplate};
pub use self::node::{Node, Value};
pub use self::read::{
    Context, Entry, Fields, Holds, List, Map, Mention, Read, When, bounded, choose, mentioned_variables,
};
pub use self::tables::{Named, refuse_cycles, tables};
pub use self::template::{Kind, Part, Placeholder, Template, Values, check_variable_names};
pub use self::words::Words;
