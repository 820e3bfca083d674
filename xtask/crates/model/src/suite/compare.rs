//! A test's `compare`: which outputs must be close to those of the same case on another target, or to stored ones.

use std::str::FromStr;

use xtask_base::{Result, Spanned};
use xtask_compare::parse_dtypes;

use crate::syntax::{Context, Fields, Kind, List, Node, Part, Placeholder, Read, Template, When, check_names};

#[derive(Debug)]
pub struct Compare {
    /// Globs from `%{tmp}`, or that start with `%{collate}`. None stands for every tensor file in `%{tmp}`.
    pub files: Option<List<Template>>,
    /// There is this or `golden`.
    pub against: Option<Spanned<String>>,
    pub golden: Option<Template>,
    pub dtype: List<Template>,
    pub rtol: Option<When<Margin>>,
    pub atol: Option<When<Margin>>,
    pub ulp: Option<When<u64>>,
    pub min_cosine: Option<When<Cosine>>,
    pub min_snr_db: Option<When<Number>>,
    pub max_mismatch: Option<When<Fraction>>,
    pub allow_all_nan: Option<When<bool>>,
}

/// A number within a range, as a key and as a flag.
macro_rules! ranged {
    ($name:ident, $range:expr, $wanted:literal) => {
        #[derive(Clone, Copy, Debug)]
        pub struct $name(pub f64);

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().ok().filter(|number| $range.contains(number)).map($name).ok_or($wanted)
            }
        }

        impl Read for $name {
            fn read(node: &Node, _: &mut Context<'_>) -> Result<Self> {
                node.scalar()?.parse().map_err(|wanted| node.expected(wanted))
            }
        }
    };
}

ranged!(Margin, 0.0..=f64::MAX, "a number of at least 0, such as 1e-5");
ranged!(Cosine, -1.0..=1.0, "a number from -1 to 1, such as 0.999");
ranged!(Fraction, 0.0..=1.0, "a fraction from 0 to 1, such as 0.001");
ranged!(Number, f64::MIN..=f64::MAX, "a number");

impl Read for Compare {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let mut fields = Fields::of(node, context)?;
        let compare = Compare {
            files: fields.optional("files")?,
            against: fields.optional("against")?,
            golden: fields.optional("golden")?,
            dtype: fields.or_default("dtype")?,
            rtol: fields.optional("rtol")?,
            atol: fields.optional("atol")?,
            ulp: fields.optional("ulp")?,
            min_cosine: fields.optional("min_cosine")?,
            min_snr_db: fields.optional("min_snr_db")?,
            max_mismatch: fields.optional("max_mismatch")?,
            allow_all_nan: fields.optional("allow_all_nan")?,
        };
        fields.finish()?;
        if let Some(files) = node.get("files").filter(|files| files.items().is_empty()) {
            return Err(files.span.error("there are no files, so nothing would be compared").help("name some"));
        }
        match (&compare.against, &compare.golden) {
            (Some(against), None) => check_names("target", [against], &context.names.targets)?,
            (None, Some(_)) => {}
            (Some(against), Some(_)) => {
                return Err(against.span.error("`against` and `golden` both name the reference").help("remove one"));
            }
            (None, None) => {
                let error = node.span.error("the key `against` is missing");
                return Err(error.help("name a target with `against`, or a folder of stored files with `golden`"));
            }
        }
        for dtype in compare.dtype.all() {
            if let [Part::Text(name)] = dtype.parts.as_slice() {
                parse_dtypes(std::slice::from_ref(name)).map_err(|error| error.at(&dtype.span))?;
            }
        }
        let is_collated = |glob: &Template| {
            matches!(glob.parts.first(), Some(Part::Placeholder(Placeholder { kind: Kind::Collate, .. })))
        };
        if !compare.files.as_ref().is_some_and(|files| files.all().all(is_collated)) {
            context.mention(Placeholder::new(Kind::Tmp, ""), node.span.clone())?;
        }
        Ok(compare)
    }
}
