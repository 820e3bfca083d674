//! A test's `compare`: which outputs must equal those of the same case on another target.

use xtask_base::{Result, Spanned};

use crate::syntax::{Context, Fields, Kind, List, Node, Part, Placeholder, Read, Template, Value, When, check_names};

#[derive(Debug)]
pub struct Compare {
    /// Globs from `%{tmp}`, or that start with `%{collate}`.
    pub files: List<Template>,
    pub against: Spanned<String>,
    pub rtol: Option<When<Margin>>,
    pub atol: Option<When<Margin>>,
    pub ulp: Option<When<u64>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Margin(pub f64);

impl std::str::FromStr for Margin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Margin, Self::Err> {
        text.parse()
            .ok()
            .filter(|margin: &f64| margin.is_finite() && *margin >= 0.0)
            .map(Margin)
            .ok_or("a number of at least 0, such as 1e-5")
    }
}

impl Read for Margin {
    fn read(node: &Node, _: &mut Context<'_>) -> Result<Self> {
        node.scalar()?.parse().map_err(|wanted| node.expected(wanted))
    }
}

impl Read for Compare {
    fn read(node: &Node, context: &mut Context<'_>) -> Result<Self> {
        let mut fields = Fields::of(node, context)?;
        let every_tensor = Node { value: Value::String("*.npy".to_owned()), span: node.span.clone() };
        let files: List<Template> = Read::read(fields.node("files").unwrap_or(&every_tensor), fields.context)?;
        let against: Option<Spanned<String>> = fields.optional("against")?;
        let (rtol, atol, ulp) = (fields.optional("rtol")?, fields.optional("atol")?, fields.optional("ulp")?);
        fields.finish()?;
        let against = fields.require("against", against)?;
        check_names("target", [&against], &context.names.targets)?;
        if files
            .all()
            .any(|glob| !matches!(glob.parts.first(), Some(Part::Placeholder(Placeholder { kind: Kind::Collate, .. }))))
        {
            context.mention(Placeholder::new(Kind::Tmp, ""), node.span.clone())?;
        }
        Ok(Compare { files, against, rtol, atol, ulp })
    }
}
