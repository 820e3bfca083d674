//! The variables that `-D` defines.

use crate::numeric::Block;
use crate::variables::{Declarations, Values, read_name};

impl Values {
    /// Takes one `-D`: `NAME=text`, or `#NAME=expression` with an optional format.
    pub fn define(&mut self, definition: &[u8], declarations: &mut Declarations) -> Result<(), String> {
        let equals = definition.iter().position(|byte| *byte == b'=').ok_or("write NAME=VALUE")?;
        let (mut name, value) = (&definition[..equals], &definition[equals + 1..]);
        if let Some(head) = name.strip_prefix(b"#") {
            let block = Block::parse(&[head, b":", value].concat(), None, declarations)?;
            let (name, expression) = block.defines.zip(block.expression).ok_or("write #NAME=EXPRESSION")?;
            self.numbers.insert(name, expression.evaluate(self)?);
        } else {
            let name = read_name(&mut name)
                .filter(|read| name.is_empty() && !read.starts_with('@'))
                .ok_or("that is not a variable's name")?;
            declarations.define_string(name)?;
            // As in FileCheck, the first definition stands.
            self.strings.entry(name.to_owned()).or_insert_with(|| value.to_owned());
        }
        Ok(())
    }
}
